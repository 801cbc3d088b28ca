"""Aggregates across failures and scorers."""

from contextlib import closing

from skewline import metrics
from skewline.bus.memory import MemoryBus
from skewline.bus.provision import ensure_topic
from skewline.messages.candidates import CandidateBatch
from skewline.messages.records import ProducerBatch
from skewline.settings.aggregates import AggregateSettings
from tests.aggregates import reference
from tests.runtime.test_commit_stages import FailingBus
from tests.support.service import get_gauge, is_ready, run_service
from tests.support.topics import read_at_least, read_records, wait_until, write_records

SETTINGS = reference.SETTINGS | {"budget": "10%"}


def list_wrong_candidates(bus, name, events, first_index=0):
    """Return the ids whose aggregates as scored differ from the reference over `events`."""
    indices = {event["id"]: index for index, event in enumerate(events) if index >= first_index}
    candidates = [
        candidate
        for _, value in read_records(bus, f"{name}.candidates")
        for candidate in CandidateBatch.decode(value).candidates
        if candidate.id in indices
    ]
    assert len(candidates) >= 10
    return [
        candidate.id
        for candidate in candidates[:: 1 + len(candidates) // 40]
        if reference.find_mismatches(
            candidate.event.decode_aggregates(),
            reference.compute_aggregates(events[: (index := indices[candidate.id])], events[index]),
        )
    ]


def test_failure_after_any_transaction_stage_counts_each_event_once(name):
    bus = MemoryBus()
    ensure_topic(bus, name, 1, {})
    events, failing_bus = reference.generate_events(1350), FailingBus(bus)
    pending_failures, failing_bus.pending_failures = (
        failing_bus.pending_failures["scorer"],
        {"scorer": [], "trainer": []},
    )
    write_records(bus, name, events[:1000])
    with run_service(failing_bus, name, **SETTINGS):
        read_at_least(bus, f"{name}.scores", 1000)
        failing_bus.pending_failures["scorer"] += pending_failures
        for start in range(1000, 1350, 50):
            write_records(bus, name, events[start : start + 50])
            read_at_least(bus, f"{name}.scores", start + 50)
    assert failing_bus.pending_failures["scorer"] == []
    assert list_wrong_candidates(bus, name, events, 1000) == []
    settings = AggregateSettings(**reference.SETTINGS)
    store = reference.restore_store(bus, name, settings)
    assert reference.count_table_mismatches(store, settings, events, 10) == 0


def test_scorers_share_events_and_continue_past_an_open_transaction(kafka, name):
    ensure_topic(kafka, name, 2, {})
    events = reference.generate_events(1150)

    def send_events(start, stop, partition):
        write_records(kafka, name, events[start:stop], partitions=[partition] * (stop - start))
        read_at_least(kafka, f"{name}.scores", stop)

    def count_merged_events(*services):
        buffers = (service.monitor.get_metrics() for service in services)
        return sum(buffer.counters[metrics.CHANGELOG_EVENTS, ""] for buffer in buffers)

    with run_service(kafka, name, **SETTINGS) as first:
        send_events(0, 1000, 0)
        with run_service(kafka, name, **SETTINGS, role="scorer") as second:
            wait_until(lambda: is_ready(second))
            # The first events are either in a snapshot or merged from the changelog.
            snapshot_count = 1000 - count_merged_events(second)
            for start, partition in [(1000, 1), (1050, 0)]:
                send_events(start, start + 50, partition)
                wait_until(
                    lambda stop=start + 50 - snapshot_count: (
                        count_merged_events(first, second) >= stop
                    )
                )
            assert count_merged_events(first) == 50
            assert list_wrong_candidates(kafka, name, events, 1000) == []
            with closing(kafka.create_transactional_producer(f"{name}.stuck")) as producer:
                producer.begin()
                producer.send(ProducerBatch.from_record(f"{name}.changelog", "a", b""), [0])
                producer.flush()
                send_events(1100, 1150, 1)
                wait_until(lambda: get_gauge(second, metrics.CHANGELOG_LAG) > 0.5)
                assert count_merged_events(first, second) == 1100 - snapshot_count
                kafka.create_transactional_producer(f"{name}.stuck").close()
            wait_until(lambda: count_merged_events(first, second) == 1150 - snapshot_count)
            wait_until(lambda: get_gauge(second, metrics.CHANGELOG_LAG) == 0)
