groups:
  - name: carousel-recording
    rules:
      - record: stack:carousel_carousels:rate5m
        expr: sum by (stack) (rate(carousel_carousels_total[5m]))
      - record: stack:carousel_carousels_clicked:rate5m
        expr: sum by (stack) (rate(carousel_carousels_clicked_total[5m]))
      - record: stack:carousel_ctr:ratio_rate5m
        expr: stack:carousel_carousels_clicked:rate5m / (stack:carousel_carousels:rate5m > 0)
      - record: stack:carousel_tail_share:ratio_rate5m
        expr: |
          sum by (stack) (rate(carousel_slots_served_total{class="tail"}[5m]))
          / (sum by (stack) (rate(carousel_slots_served_total[5m])) > 0)
      - record: stack:carousel_estimated_regret:mean5m
        expr: |
          sum by (stack) (rate(carousel_estimated_regret_total[5m]))
          / (sum by (stack) (rate(carousel_estimated_regret_samples_total[5m])) > 0)
      - record: stack:carousel_true_regret:mean5m
        expr: |
          sum by (stack) (rate(carousel_true_regret_total[5m]))
          / (sum by (stack) (rate(carousel_traffic_carousels_total[5m])) > 0)
      - record: stack:carousel_requests:rate5m
        expr: sum by (stack) (rate(carousel_requests_total[5m]))
      - record: stack:carousel_request_latency_seconds:p99_5m
        expr: |
          histogram_quantile(
            0.99, sum by (stack, le) (rate(carousel_request_latency_seconds_bucket[5m]))
          )
      - record: stack:carousel_snapshot_age_seconds:max
        expr: time() - min by (stack) (carousel_snapshot_timestamp_seconds)
      - record: stack_service:carousel_consumer_lag_records:sum
        expr: sum by (stack, service) (carousel_consumer_lag_records)
      - record: stack:carousel_join_delay_seconds:max
        expr: max by (stack) (carousel_join_delay_seconds)

  - name: carousel-daily
    interval: 1m
    rules:
      - record: stack:carousel_ctr:ratio_rate1d
        expr: |
          sum_over_time(stack:carousel_carousels_clicked:rate5m[1d])
          / (sum_over_time(stack:carousel_carousels:rate5m[1d]) > 0)
      - record: arm:carousel_carousels:increase1d
        expr: sum by (stack, surface, variant) (increase(carousel_carousels_total[1d])) > 0
      # With one clicked and one unclicked carousel added, a tiny arm proves nothing.
      - record: arm:carousel_ctr:ratio1d
        expr: |
          (sum by (stack, surface, variant) (increase(carousel_carousels_clicked_total[1d])) + 1)
          / (arm:carousel_carousels:increase1d + 2)
      - record: arm:carousel_ctr:variance1d
        expr: |
          arm:carousel_ctr:ratio1d * (1 - arm:carousel_ctr:ratio1d)
          / (arm:carousel_carousels:increase1d + 2)
      # An arm's lead over `default`, in standard errors, were all carousels independent.
      - record: arm:carousel_ctr_lead:z1d
        expr: |
          (
            arm:carousel_ctr:ratio1d{variant!="default"}
            - on (stack, surface) group_left () arm:carousel_ctr:ratio1d{variant="default"}
          ) / sqrt(
            arm:carousel_ctr:variance1d
            + on (stack, surface) group_left () arm:carousel_ctr:variance1d{variant="default"}
          )
