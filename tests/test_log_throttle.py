from stream.log_throttle import LogThrottle


def test_each_kind_is_logged_at_once_and_then_every_ten_seconds_with_its_count():
    times = iter([0, 1, 2, 10, 11])
    throttle = LogThrottle(lambda: next(times))

    assert [throttle.due(kind) for kind in "aabaa"] == [1, 0, 1, 3, 0]
