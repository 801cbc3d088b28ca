"""Contract tests, run on the in-memory bus and on both clients with a real broker."""

import re
import threading
import time
from contextlib import ExitStack, closing

import pytest

from skewline.bus.group_member import Assignment, TransactionalGroupMember
from skewline.bus.memory import MemoryBus
from skewline.bus.port import MAX_POLL_RECORDS, BusError
from skewline.bus.provision import ensure_topic, provision_topics
from skewline.bus.topic_reader import TopicReader
from skewline.errors import SkewlineError
from skewline.messages.records import ConsumerBatch, ProducerBatch
from tests.support.recreation import delete_records, delete_topic, recreate_topic
from tests.support.topics import read_records, wait_until, write_records


@pytest.fixture
def broker_address(bus, request):
    return None if isinstance(bus, MemoryBus) else request.getfixturevalue("broker").address


@pytest.fixture
def topics(bus, name):
    ensure_topic(bus, f"{name}.in", 2, {})
    ensure_topic(bus, f"{name}.out", 1, {})
    # The broker creates partitions in order, so this waits for those of both topics.
    TopicReader(bus, f"{name}.out").close()
    return f"{name}.in", f"{name}.out"


@pytest.fixture
def member_factory(bus, name, topics):
    with ExitStack() as exit_stack:

        def create_member(transactional_id="one", *, should_wait=True, **options):
            member = TransactionalGroupMember(bus, topics[0], name, **options)
            exit_stack.callback(lambda: member.is_closed or member.close())
            member.is_closed = False
            member.fence_producers(f"{name}.{transactional_id}")
            member.assignment = wait_for_assignment(member) if should_wait else None
            return member

        yield create_member


def close_member(member):
    member.close()
    member.is_closed = True


def wait_for_assignment(member):
    return wait_until(
        lambda: (
            isinstance(result := member.poll(0.1), Assignment)
            and result.is_rebalance_complete
            and result
        )
    )


def poll_records(member, record_count):
    """Polls at least `record_count` records. Returns their values and the next offsets."""
    values, offsets = [], {}

    def poll_batch():
        batch = member.poll(0.1)
        assert isinstance(batch, ConsumerBatch)
        values.extend(batch.values)
        offsets.update(batch.get_next_offsets())
        return len(values) >= record_count

    wait_until(poll_batch, poll_interval_seconds=0)
    return values, offsets


def build_output(topic, *values):
    return [ProducerBatch(topic, [None] * len(values), values)]


def read_values(bus, topic):
    return [value for _, value in read_records(bus, topic)]


def test_get_partition_count_returns_none_and_does_not_create_missing_topic(bus, name):
    assert bus.get_partition_count(name) is None
    assert bus.get_partition_count(name) is None


def test_create_topic_leaves_existing_topic_unchanged(bus, name):
    ensure_topic(bus, name, 3, {"cleanup.policy": "compact"})
    bus.create_topic(name, 1, {})
    assert bus.get_partition_count(name) == 3
    assert bus.get_topic_config(name)["cleanup.policy"] == "compact"


def test_round_trip_preserves_keys_offsets_and_tombstones(bus, topics):
    keys, values = [b"k", None, b"deleted"], [b"a", b"\xff", None]
    assert write_records(bus, topics[0], values, keys=keys, partitions=[1, 0, 1]) == [0, 0, 1]
    assert set(read_records(bus, topics[0])) == set(zip(keys, values, strict=True))


def test_reader_starts_at_start_offsets_and_polls_new_records(bus, topics):
    write_records(bus, topics[1], [b"0", b"1", b"2"])
    with closing(TopicReader(bus, topics[1], {0: 2})) as reader:
        assert [value for batch in reader.read_to_end() for value in batch.values] == [b"2"]
        write_records(bus, topics[1], [b"3"])
        new_batch = wait_until(lambda: reader.poll(0.1))
    assert (list(new_batch.offsets), list(new_batch.values)) == ([3], [b"3"])


def test_batch_has_per_record_timestamps_and_headers_after_rows_are_removed(bus, topics):
    with closing(bus.create_writer()) as writer:
        for value, headers in [(b"0", ()), (b"1", (("a", b"x"),)), (b"2", (("b", b"y"),))]:
            writer.write(ProducerBatch(topics[1], [None], [value], headers=headers))
            time.sleep(0.02)
    with closing(TopicReader(bus, topics[1])) as reader:
        batch = wait_until(lambda: reader.poll(0.1)).remove_rows([1])
    assert list(batch.values) == [b"0", b"2"]
    assert list(map(list, batch.headers)) == [[], [("b", b"y")]]
    assert time.time() - 60 < batch.timestamps[0] < batch.timestamps[1] - 0.03 < time.time()


def test_output_and_offsets_commit_atomically(bus, topics, member_factory):
    write_records(bus, topics[0], [b"a", b"b"], partitions=[0, 1])
    first_member = member_factory()
    values, offsets = poll_records(first_member, 2)
    first_member.commit(build_output(topics[1], *values), offsets)
    write_records(bus, topics[0], [b"polled, not committed"])
    poll_records(first_member, 1)
    close_member(first_member)
    assert poll_records(member_factory(), 1)[0] == [b"polled, not committed"]
    assert sorted(read_values(bus, topics[1])) == [b"a", b"b"]


def test_open_transaction_is_invisible_and_aborted_by_next_producer(
    bus, name, topics, member_factory
):
    with closing(bus.create_transactional_producer(f"{name}.one")) as crashed_producer:
        crashed_producer.begin()
        crashed_producer.send(build_output(topics[1], b"aborted")[0], [0])
        crashed_producer.flush()
        assert read_values(bus, topics[1]) == []
        member_factory().commit(build_output(topics[1], b"committed"), {})
        with pytest.raises(BusError):
            crashed_producer.commit()
    assert wait_until(lambda: read_values(bus, topics[1])) == [b"committed"]


def test_fenced_member_cannot_commit(bus, name, topics, member_factory):
    member = member_factory()
    bus.create_transactional_producer(f"{name}.one").close()
    with pytest.raises(BusError):
        member.commit(build_output(topics[1], b"zombie"), {0: 1})
    member.fence_producers(f"{name}.one")
    assert read_values(bus, topics[1]) == []


def test_rebalance_distributes_partitions_and_redelivers_uncommitted_records(
    bus, topics, member_factory
):
    write_records(bus, topics[0], [b"a", b"b"], partitions=[0, 1])
    first_member = member_factory()
    poll_records(first_member, 2)
    stale_metadata = first_member._group_metadata
    second_member, results_by_member = member_factory("two", should_wait=False), {}

    def rejoin_group(member):
        results_by_member[member] = (
            wait_for_assignment(member).partitions,
            poll_records(member, 1)[0],
        )

    threads = [
        threading.Thread(target=rejoin_group, args=(member,))
        for member in (first_member, second_member)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(results_by_member.values()) == [([0], [b"a"]), ([1], [b"b"])]
    first_member._group_metadata = stale_metadata
    with pytest.raises(BusError):
        first_member.commit(build_output(topics[1], b"stale generation"), {0: 1, 1: 1})


def test_records_fetched_during_assignment_are_delivered(bus, topics, member_factory):
    write_records(bus, topics[0], [b"a", b"b"], partitions=[0, 1])
    member = member_factory(should_wait=False)
    original_assign = member._consumer.assign

    def assign_and_sleep(offsets):
        original_assign(offsets)
        time.sleep(1)

    member._consumer.assign = assign_and_sleep
    wait_until(lambda: isinstance(member.poll(0), Assignment) and member.offsets)
    write_records(bus, topics[0], [b"c", b"d"], partitions=[0, 1])
    values = []
    wait_until(lambda: values.extend(member.poll(0.1).values) or {b"c", b"d"} <= set(values))
    assert sorted(values) == [b"a", b"b", b"c", b"d"]


def test_new_group_starts_at_timestamp_and_resumes_from_committed_offsets(
    bus, topics, member_factory
):
    write_records(bus, topics[0], [b"old", b"old"], partitions=[0, 1])
    time.sleep(0.05)
    start_timestamp = time.time()
    time.sleep(0.05)
    write_records(bus, topics[0], [b"new"])
    first_member = member_factory(start_timestamp=start_timestamp)
    assignment = first_member.assignment
    assert (assignment.is_new_group, assignment.skipped_offset_count) == (True, 2)
    first_member.commit([], {})
    close_member(first_member)
    write_records(bus, topics[0], [b"during downtime"], partitions=[1])
    restarted_member = member_factory(start_timestamp=time.time() + 1)
    assert sorted(poll_records(restarted_member, 2)[0]) == [b"during downtime", b"new"]
    assert not restarted_member.assignment.is_new_group


@pytest.mark.parametrize(("is_established", "expected_skipped_count"), [(True, 0), (False, 1)])
def test_established_group_reads_added_partition_from_log_start(
    bus, topics, member_factory, is_established, expected_skipped_count
):
    first_member = member_factory()
    first_member._offsets = {0: 0}
    first_member.commit([], {})
    close_member(first_member)
    write_records(bus, topics[0], [b"in added partition"], partitions=[1])
    assert (
        member_factory(
            start_timestamp=time.time() + 1, is_established=is_established
        ).assignment.skipped_offset_count
        == expected_skipped_count
    )


def test_lag_counts_unpolled_records(bus, topics, member_factory):
    record_count = MAX_POLL_RECORDS + 1000
    write_records(bus, topics[0], [b"x"] * record_count)
    member = member_factory()
    values, _ = poll_records(member, 1)
    assert member.get_lag() == record_count - len(values) > 0


def test_output_partition_wraps_modulo_partition_count(bus, topics, member_factory):
    member_factory().commit([ProducerBatch(topics[1], [b"k"], [b"v"], [1])], {})
    assert wait_until(lambda: read_records(bus, topics[1])) == [(b"k", b"v")]


def test_provisioning_sets_retention_and_max_record_size(bus, name):
    topics = provision_topics(
        bus, name, ["candidates", "models", "scores"], score_partition_count=3
    )
    assert bus.get_topic_config(topics.candidates)["retention.ms"] == str(3 * 3_600_000)
    assert bus.get_topic_config(topics.models)["cleanup.policy"] == "compact"
    assert bus.get_partition_count(topics.scores) == 3
    large_value = bytes(topics.get_max_payload_bytes(topics.models) - 1)
    write_records(bus, topics.models, [large_value], keys=[b"1"])
    assert read_values(bus, topics.models) == [large_value]


@pytest.mark.parametrize(
    ("kind", "partition_count", "expected_remedy"),
    [("state", 1, "cleanup.policy=compact"), ("labels", 2, "one partition")],
)
def test_provisioning_rejects_wrong_cleanup_policy_or_partition_count(
    bus, name, kind, partition_count, expected_remedy
):
    ensure_topic(bus, f"{name}.{kind}", partition_count, {})
    with pytest.raises(SkewlineError, match=expected_remedy):
        provision_topics(bus, name, [kind])


def test_topic_id_is_stable_and_unique(bus, topics):
    topic_id = bus.get_topic_id(topics[0])
    assert re.fullmatch(r"[A-Za-z0-9_-]{22}", topic_id)
    bus.create_topic(topics[0], 2, {})
    assert bus.get_topic_id(topics[0]) == topic_id != bus.get_topic_id(topics[1])


def test_topic_id_is_none_for_missing_deleted_or_invalid_topic(bus, broker_address, name):
    assert bus.get_topic_id("invalid name") is None
    assert bus.get_topic_id(name) is None
    assert bus.get_partition_count(name) is None
    ensure_topic(bus, name, 1, {})
    assert bus.get_topic_id(name) is not None
    delete_topic(bus, broker_address, name)
    assert bus.get_topic_id(name) is None
    with pytest.raises(BusError, match="does not exist"):
        TopicReader(bus, name)


def test_recreation_changes_topic_id_and_keeps_partition_count_and_config(
    bus, broker_address, name
):
    ensure_topic(bus, name, 3, {"cleanup.policy": "compact", "max.message.bytes": "2000000"})
    write_records(bus, name, [b"old"], keys=[b"key"])
    old_topic_id, expected_config = bus.get_topic_id(name), bus.get_topic_config(name)
    recreate_topic(bus, broker_address, name)
    assert bus.get_topic_id(name) not in (None, old_topic_id)
    assert bus.get_partition_count(name) == 3
    assert bus.get_topic_config(name) == expected_config
    assert read_records(bus, name) == []


def test_reader_keeps_topic_id_and_end_offsets_from_creation(bus, broker_address, topics):
    write_records(bus, topics[0], [b"a", b"b"])
    expected_topic_id = bus.get_topic_id(topics[0])
    with closing(TopicReader(bus, topics[0])) as reader:
        recreate_topic(bus, broker_address, topics[0])
        assert (reader.topic_id, reader.end_offsets) == (expected_topic_id, {0: 2, 1: 0})


def test_reader_gets_topic_id_before_watermarks(bus, broker_address, topics, monkeypatch):
    write_records(bus, topics[1], [b"old"])
    old_topic_id, create_consumer = bus.get_topic_id(topics[1]), bus.create_consumer

    def recreate_topic_and_create_consumer(topic):
        monkeypatch.undo()  # `recreate_topic` creates a consumer too.
        recreate_topic(bus, broker_address, topic)
        return create_consumer(topic)

    monkeypatch.setattr(bus, "create_consumer", recreate_topic_and_create_consumer)
    with closing(TopicReader(bus, topics[1])) as reader:
        assert (reader.topic_id, reader.end_offsets) == (old_topic_id, {0: 0})


def test_reader_positions_cover_all_partitions_and_advance_only_on_poll(bus, topics):
    write_records(bus, topics[0], [b"a", b"b", b"c"])
    with closing(TopicReader(bus, topics[0], {0: 1})) as reader:
        assert reader.get_positions() == {0: 1, 1: 0}
        list(reader.read_to_end())
        assert reader.get_positions() == reader.end_offsets == {0: 3, 1: 0}
        write_records(bus, topics[0], [b"d"], partitions=[1])
        assert reader.get_positions() == {0: 3, 1: 0}
        wait_until(lambda: reader.poll(0.1))
        assert (reader.get_positions(), reader.end_offsets) == ({0: 3, 1: 1}, {0: 3, 1: 0})


def test_topic_deletion_drops_only_its_committed_offsets(bus, broker_address, name, topics):
    def get_committed_offsets(topic):
        with closing(bus.create_consumer(topic, name)) as consumer:
            return consumer.get_committed_offsets([0])

    for topic in topics:
        write_records(bus, topic, [b"a"])
        with closing(TransactionalGroupMember(bus, topic, name)) as member:
            member.fence_producers(name)
            wait_for_assignment(member)
            member.commit([], {0: 1})
        assert get_committed_offsets(topic) == {0: 1}
    recreate_topic(bus, broker_address, topics[0])
    wait_until(lambda: get_committed_offsets(topics[0]) == {})
    assert get_committed_offsets(topics[1]) == {0: 1}


def test_record_deletion_advances_log_start_offsets_and_keeps_topic_id(bus, broker_address, topics):
    write_records(bus, topics[0], [b"a", b"b", b"c"], partitions=[0, 0, 1])
    expected_topic_id = bus.get_topic_id(topics[0])
    delete_records(bus, broker_address, topics[0])
    with closing(TopicReader(bus, topics[0])) as reader:
        assert reader.log_start_offsets == reader.end_offsets == {0: 2, 1: 1}
        assert reader.topic_id == expected_topic_id
    assert write_records(bus, topics[0], [b"d"]) == [2]
    assert read_values(bus, topics[0]) == [b"d"]


@pytest.mark.parametrize("position", [1, 3], ids=["before log start", "past end"])
def test_poll_at_out_of_range_position_raises_bus_error(bus, broker_address, topics, position):
    write_records(bus, topics[1], [b"a", b"b"])
    delete_records(bus, broker_address, topics[1])
    with closing(bus.create_consumer(topics[1])) as consumer:
        consumer.assign({0: position})
        with pytest.raises(BusError):
            wait_until(lambda: consumer.poll(0.1))
