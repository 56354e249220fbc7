"""Reads topics from their beginning to their present end, for the commands that inspect them."""

from collections.abc import Iterator, Mapping
from contextlib import closing

from stream.config.services import TopicSettings
from stream.kafka.transport import Broker, Record, Topic, partitions_of, read_to_end


def read_whole(
    broker: Broker, names: TopicSettings, topics: Mapping[str, Topic]
) -> Iterator[Record]:
    """Yield every record that these topics hold now."""
    if partitions := partitions_of(topics):
        with closing(broker.reader(names.group("command"))) as reader:
            yield from read_to_end(reader, reader.beginnings(partitions))
