# For `promtool test rules`. Each alert has a stack for which it fires, and others that look alike
# but are well. Samples are a minute apart.
rule_files: [../../deploy/prometheus/recording.yml, ../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m

tests:
  - name: a service is down when its last replica fails or leaves DNS
    interval: 1m
    input_series:
      - series: up{job="carousel", stack="gone", service="updater"}
        values: 1x5 stale
      - series: up{job="carousel", stack="failing", service="joiner"}
        values: 1x5 0x10
      - series: up{job="carousel", stack="scaled-down", service="ranker", instance="a"}
        values: 1x5 stale
      - series: up{job="carousel", stack="scaled-down", service="ranker", instance="b"}
        values: 1x15
      - series: up{job="carousel", stack="demo", service="traffic"}
        values: 1x5 stale
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 7m, exp_samples: [] }
      - expr: &firing count without (severity, alertstate) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="CarouselServiceDown", stack="gone", service="updater"}', value: 1 }
          - { labels: '{alertname="CarouselServiceDown", stack="failing", service="joiner"}', value: 1 }

  - name: a model is stale only if there was something to learn
    interval: 1m
    input_series:
      - { series: 'carousel_snapshot_timestamp_seconds{stack="stuck", instance="a"}', values: 0x30 }
      - { series: 'carousel_snapshot_timestamp_seconds{stack="stuck", instance="b"}', values: 0+60x30 }
      - { series: 'carousel_carousels_total{stack="stuck"}', values: 0+10x30 }
      - { series: 'carousel_snapshot_timestamp_seconds{stack="idle"}', values: 0x30 }
      - { series: 'carousel_carousels_total{stack="idle"}', values: 7x30 }
      - { series: 'carousel_snapshot_timestamp_seconds{stack="well"}', values: 0+60x30 }
      - { series: 'carousel_carousels_total{stack="well"}', values: 0+10x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 15m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="CarouselModelStale", stack="stuck"}', value: 1 }]

  - name: one refused batch alerts for half an hour
    interval: 1m
    input_series:
      - { series: 'carousel_refused_batches_total{stack="hit", model="default"}', values: 0x5 1x40 }
      - { series: 'carousel_refused_batches_total{stack="well", model="default"}', values: 0x45 }
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="CarouselBatchRefused", stack="hit", model="default"}', value: 1 }
      - { expr: *firing, eval_time: 40m, exp_samples: [] }

  - name: lag alerts when it grows, and a joiner's by its delay
    interval: 1m
    input_series:
      - { series: 'carousel_consumer_lag_records{stack="slow", service="ranker"}', values: 0+300x30 }
      - { series: 'carousel_join_delay_seconds{stack="slow"}', values: 0+30x30 }
      - { series: 'carousel_consumer_lag_records{stack="catching-up", service="updater"}', values: 9000-100x30 }
      - { series: 'carousel_consumer_lag_records{stack="well", service="joiner"}', values: 9000+900x30 }
      - { series: 'carousel_join_delay_seconds{stack="well"}', values: 0+1x30 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CarouselLagGrowing", stack="slow", service="ranker"}', value: 1 }
          - { labels: '{alertname="CarouselLagGrowing", stack="slow", service="joiner"}', value: 1 }

  - name: clicks are silent when they stop or never begin, but not on a quiet night
    interval: 1m
    input_series:
      - { series: 'carousel_click_stall_seconds{stack="stopped"}', values: 0x50 0+60x20 }
      - { series: 'carousel_events_total{stack="never", input="impressions"}', values: 0+20x70 }
      - { series: 'carousel_events_total{stack="never", input="clicks"}', values: 0x70 }
      - { series: 'carousel_events_total{stack="night", input="impressions"}', values: 0+1x70 }
      - { series: 'carousel_events_total{stack="night", input="clicks"}', values: 0x70 }
      - { series: 'carousel_events_total{stack="well", input="impressions"}', values: 0+20x70 }
      - { series: 'carousel_events_total{stack="well", input="clicks"}', values: 0+1x70 }
    promql_expr_test:
      - { expr: *firing, eval_time: 40m, exp_samples: [] }
      - expr: *firing
        eval_time: 65m
        exp_samples:
          - { labels: '{alertname="CarouselClicksSilent", stack="stopped"}', value: 1 }
          - { labels: '{alertname="CarouselClicksSilent", stack="never"}', value: 1 }

  - name: CTR alerts when it halves, but not when traffic does or when it is thin
    interval: 1m
    input_series:
      - { series: 'carousel_carousels_total{stack="halved"}', values: 0+1000x240 }
      - { series: 'carousel_carousels_clicked_total{stack="halved"}', values: 0+100x180 18050+50x59 }
      - { series: 'carousel_carousels_total{stack="evening"}', values: 0+1000x180 180500+500x59 }
      - { series: 'carousel_carousels_clicked_total{stack="evening"}', values: 0+100x180 18050+50x59 }
      - { series: 'carousel_carousels_total{stack="thin"}', values: 0+20x240 }
      - { series: 'carousel_carousels_clicked_total{stack="thin"}', values: 0+2x180 361+1x59 }
    promql_expr_test:
      - { expr: *firing, eval_time: 180m, exp_samples: [] }
      - expr: *firing
        eval_time: 225m
        exp_samples: [{ labels: '{alertname="CarouselCtrDrop", stack="halved"}', value: 1 }]
      - expr: round(100 * stack:carousel_ctr:ratio_rate5m{stack!="thin"})
        eval_time: 225m
        exp_samples:
          - { labels: '{stack="halved"}', value: 5 }
          - { labels: '{stack="evening"}', value: 10 }

  - name: dead letters alert in a burst, but not as a trickle in heavy traffic
    interval: 1m
    input_series:
      - { series: 'carousel_dead_letters_total{stack="burst", reason="malformed"}', values: 0x10 500x10 }
      - { series: 'carousel_dead_letters_total{stack="burst", reason="late_click"}', values: 0+5x20 }
      - { series: 'carousel_requests_total{stack="burst", outcome="ok"}', values: 0+100x20 }
      - { series: 'carousel_dead_letters_total{stack="busy", reason="late_click"}', values: 0+100x20 }
      - { series: 'carousel_events_total{stack="busy", input="clicks"}', values: 0+100000x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - { labels: '{alertname="CarouselDeadLetterBurst", stack="burst", reason="malformed"}', value: 1 }

  - name: ids outside the catalogue alert only if there is one, and they are many
    interval: 1m
    input_series:
      - { series: 'carousel_outside_rows_total{stack="misspelt"}', values: 0+50x40 }
      - { series: 'carousel_rows_learned_total{stack="misspelt"}', values: 0+100x40 }
      - { series: 'carousel_model_items{stack="misspelt", state="active"}', values: 9x40 }
      - { series: 'carousel_outside_rows_total{stack="warming-up"}', values: 0+100x40 }
      - { series: 'carousel_rows_learned_total{stack="warming-up"}', values: 0+100x40 }
      - { series: 'carousel_model_items{stack="warming-up", state="active"}', values: 0x40 }
      - { series: 'carousel_outside_rows_total{stack="well"}', values: 0+1x40 }
      - { series: 'carousel_rows_learned_total{stack="well"}', values: 0+100x40 }
      - { series: 'carousel_model_items{stack="well", state="active"}', values: 9x40 }
    promql_expr_test:
      - { expr: *firing, eval_time: 25m, exp_samples: [] }
      - expr: *firing
        eval_time: 35m
        exp_samples: [{ labels: '{alertname="CarouselUnknownItems", stack="misspelt"}', value: 1 }]

  - name: interactions alert if most are outside the catalogue, but not in one load of old orders
    interval: 1m
    input_series:
      - { series: 'carousel_outside_interactions_total{stack="misspelt"}', values: 0+90x40 }
      - { series: 'carousel_interactions_total{stack="misspelt"}', values: 0+100x40 }
      - { series: 'carousel_model_items{stack="misspelt", state="active"}', values: 9x40 }
      - { series: 'carousel_outside_interactions_total{stack="loaded"}', values: 0 9000x39 }
      - { series: 'carousel_interactions_total{stack="loaded"}', values: 0 10000+10x39 }
      - { series: 'carousel_model_items{stack="loaded", state="active"}', values: 9x40 }
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{ labels: '{alertname="CarouselUnknownInteractions", stack="misspelt"}', value: 1 }]

  - name: interactions are missed only at an hour at which they came on both days before
    interval: 5m
    input_series:
      - { series: 'carousel_interactions_total{stack="stopped"}', values: 0+50x575 28800x30 }
      - { series: 'carousel_interactions_total{stack="well"}', values: 0+50x606 }
      - { series: 'carousel_interactions_total{stack="loaded"}', values: 0x300 9000x305 }
    promql_expr_test:
      - expr: *firing
        eval_time: 49h30m
        exp_samples: [{ labels: '{alertname="CarouselInteractionsSilent", stack="stopped"}', value: 1 }]

  - name: taste is stale only if it was ever built, and interactions have come since
    interval: 5m
    input_series:
      - { series: 'carousel_taste_timestamp_seconds{stack="stuck"}', values: 1x100 }
      - { series: 'carousel_interactions_total{stack="stuck"}', values: 0+50x100 }
      - { series: 'carousel_taste_timestamp_seconds{stack="idle"}', values: 1x100 }
      - { series: 'carousel_interactions_total{stack="idle"}', values: 5000x100 }
      - { series: 'carousel_taste_timestamp_seconds{stack="off"}', values: 0x100 }
      - { series: 'carousel_interactions_total{stack="off"}', values: 0+50x100 }
      - { series: 'carousel_taste_timestamp_seconds{stack="well"}', values: 1+300x100 }
      - { series: 'carousel_interactions_total{stack="well"}', values: 0+50x100 }
    promql_expr_test:
      - { expr: *firing, eval_time: 6h30m, exp_samples: [] }
      - expr: *firing
        eval_time: 8h
        exp_samples: [{ labels: '{alertname="CarouselTasteStale", stack="stuck"}', value: 1 }]

  - name: bad features alert if they last, and not while a new length is being accepted
    interval: 1m
    input_series:
      - { series: 'carousel_bad_features_total{stack="broken", service="ranker"}', values: 0+50x20 }
      - { series: 'carousel_requests_total{stack="broken"}', values: 0+100x20 }
      - { series: 'carousel_bad_features_total{stack="grown", service="ranker"}', values: 0 100 200x18 }
      - { series: 'carousel_requests_total{stack="grown"}', values: 0+100x20 }
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="CarouselBadFeatures", stack="broken"}', value: 1 }]

  - name: HTTP alerts on the ranker's own failures, but not on a trickle or on callers' mistakes
    interval: 1m
    input_series:
      - { series: 'carousel_http_requests_total{stack="outage", route="e", status="503"}', values: 0x10 50+50x10 }
      - { series: 'carousel_http_requests_total{stack="outage", route="r", status="200"}', values: 0+500x20 }
      - { series: 'carousel_http_requests_total{stack="busy", route="r", status="429"}', values: 0+50x20 }
      - { series: 'carousel_http_requests_total{stack="busy", route="r", status="200"}', values: 0+50000x20 }
      - { series: 'carousel_http_requests_total{stack="probed", route="r", status="401"}', values: 0+500x20 }
      - { series: 'carousel_http_requests_total{stack="quiet", route="e", status="503"}', values: 0+1x20 }
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="CarouselHttpFailing", stack="outage", status="503"}', value: 1 }
