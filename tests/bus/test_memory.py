"""MemoryBus behaviour after a topic's deletion, where the real clients differ from each other."""

import pytest

from skewline.bus.group_member import TransactionalGroupMember
from skewline.bus.memory import MemoryBus
from skewline.bus.port import BusError
from skewline.bus.topic_reader import TopicReader
from tests.bus.test_contract import build_output, wait_for_assignment
from tests.support.topics import read_records, write_records


@pytest.fixture
def memory_bus():
    bus = MemoryBus()
    for topic in ("input", "output", "other"):
        bus.create_topic(topic, 2, {})
    return bus


def test_poll_of_deleted_topic_or_partition_raises_bus_error(memory_bus):
    reader = TopicReader(memory_bus, "input")
    member = TransactionalGroupMember(memory_bus, "input", "group")
    wait_for_assignment(member)
    memory_bus.delete_topic("input")
    for consumer in (reader, member):
        with pytest.raises(BusError, match="topic input does not exist"):
            consumer.poll(0)
    memory_bus.create_topic("input", 1, {})
    with pytest.raises(BusError, match="partition 1"):
        reader.poll(0)


def test_write_to_deleted_topic_raises_bus_error(memory_bus):
    memory_bus.delete_topic("output")
    with pytest.raises(BusError, match="topic output does not exist"):
        write_records(memory_bus, "output", [b"a"])


@pytest.mark.parametrize("deleted_topic", ["input", "output"])
def test_commit_with_deleted_topic_has_no_effect(memory_bus, deleted_topic):
    member = TransactionalGroupMember(memory_bus, "input", "group")
    member.fence_producers("id")
    wait_for_assignment(member)
    memory_bus.delete_topic(deleted_topic)
    with pytest.raises(BusError, match=f"topic {deleted_topic} does not exist"):
        member.commit(build_output("other", b"a") + build_output("output", b"b"), {0: 1})
    assert read_records(memory_bus, "other") == []
    assert memory_bus.create_consumer("input", "group").get_committed_offsets([0, 1]) == {}
