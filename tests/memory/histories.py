"""The histories topic of a cluster in memory, as compaction would leave it."""

from stream.wire import histories


def in_topic(pipeline):
    """The packed histories, by key."""
    (log,) = pipeline.cluster.logs(pipeline.topic("histories"))
    last = {key.decode(): value for _, key, value, _ in log.entries[log.beginning :]}
    last.pop(histories.POSITION_KEY, None)
    return {key: histories.decode(value) for key, value in last.items() if value}
