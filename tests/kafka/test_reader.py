"""A reader's positions, on real Kafka."""

from contextlib import closing

import pytest
from confluent_kafka import Producer

from stream.kafka.transport import Partition, TopicLayout, read_to_end
from tests.broker.deployment import Deployment
from tests.waiting import wait_for


@pytest.fixture
def reading(kafka, tmp_path):
    """A reader, and a partition with records at 0 and 1, an aborted one at 3, and two markers."""
    with Deployment(kafka, tmp_path) as deployment:
        topic = deployment.topic("observations")
        deployment.broker.create({topic: TopicLayout(1, 0, {})})
        producer = Producer({"bootstrap.servers": kafka, "transactional.id": topic})
        producer.init_transactions(60)
        for values, finish in (
            ("ab", producer.commit_transaction),
            ("c", producer.abort_transaction),
        ):
            producer.begin_transaction()
            for value in values:
                producer.produce(topic, value)
            producer.flush(60)
            finish(60)
        producer.close()
        with closing(deployment.broker.reader(topic, strict=True)) as reader:
            partition = Partition(topic, 0)
            wait_for(lambda: reader.ends([partition]) == {partition: 5}, "the last marker")
            yield reader, partition


def test_a_reader_that_goes_back_forgets_where_it_was(reading):
    reader, partition = reading

    for _ in range(40):  # librdkafka forgets a moment later, on a thread of its own
        assert [record.value for record in read_to_end(reader, {partition: 0})] == [b"a", b"b"]
        assert reader.positions() == {partition: 5}
        reader.assign({partition: 1})
        assert reader.positions() == {partition: 1}


def test_a_position_passes_markers_and_aborted_records_after_a_pause(reading):
    reader, partition = reading
    assert len(list(read_to_end(reader, {partition: 0}))) == 2

    reader.assign({partition: 2})
    reader.pause([partition])
    assert (reader.poll(0.1), reader.positions()) == ([], {partition: 2})
    reader.pause([])

    wait_for(lambda: not reader.poll(0.1) and reader.positions() == {partition: 5}, "the end")
