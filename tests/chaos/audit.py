"""Counts violations of the delivery guarantees in the topics' contents."""

import json
from collections import Counter, defaultdict

from skewline.messages.candidates import CandidateBatch
from skewline.messages.state import Case
from tests.aggregates.reference import compute_aggregates, find_mismatches, probe_store


def is_skipped(value):
    """Only refunds and disputes have a type."""
    return value is None or b'"type"' in value


def count_violations(read_topic, name, labels, budget_fraction):
    """Return the non-zero violation counts by description.

    `read_topic(topic)` returns the committed (key, value, …) records. Event keys must be unique.
    """
    event_counts = Counter(record[0] for record in read_topic(name) if not is_skipped(record[1]))
    output_counts = Counter(
        record[0]
        for topic_kind in ("scores", "dead-letters")
        for record in read_topic(f"{name}.{topic_kind}")
    )
    query_counts = Counter(json.loads(record[1])["id"] for record in read_topic(f"{name}.queries"))
    compacted_state = {record[0]: record[1] for record in read_topic(f"{name}.state")}
    state_records = {key: json.loads(value) for key, value in compacted_state.items() if value}
    violation_counts = {
        "events with no score or dead letter": (event_counts - output_counts).total(),
        "events with duplicate outputs": (output_counts - event_counts).total(),
        "acknowledged labels not in the state": sum(
            state_records.get(f"case/{event_id}".encode(), {}).get("label") is not label
            for event_id, label in labels.items()
        ),
        "duplicate queries": query_counts.total() - len(query_counts),
        "queries over the budget": max(
            0, query_counts.total() - int(budget_fraction * event_counts.total())
        ),
    }
    return {description: count for description, count in violation_counts.items() if count}


def count_join_violations(read_topic, name, chargeback_ids):
    """Every chargeback must have its own event and score, and have been applied once."""
    amounts = {
        key.decode(): json.loads(value)["amount"]
        for key, value, *_ in read_topic(name)
        if key.decode() in chargeback_ids
    }
    scores = {
        key.decode(): json.loads(value)["score"] for key, value, *_ in read_topic(f"{name}.scores")
    }
    cases, join_counts = {}, Counter()
    for key, value, *_ in read_topic(f"{name}.state"):
        if value and (event_id := key.decode().removeprefix("case/")) in chargeback_ids:
            previous_case, cases[event_id] = cases.get(event_id), Case.decode(value)
            had_score = previous_case and previous_case.archived_score
            join_counts[event_id] += bool(cases[event_id].archived_score and not had_score)
    joined_cases = [
        case for case in cases.values() if case.final and case.event and case.archived_score
    ]
    dispute_counts = Counter(
        json.loads(value)["payment"]
        for key, value, *_ in read_topic(name)
        if key.startswith(b"dispute-")
    )
    labels = (json.loads(record[1]) for record in read_topic(f"{name}.labels"))
    label_counts = Counter(label["id"] for label in labels if label.get("source") == "chargeback")
    violation_counts = {
        "disputes with no label": (dispute_counts - label_counts).total(),
        "disputes with duplicate labels": (label_counts - dispute_counts).total(),
        "chargebacks not joined": len(chargeback_ids) - len(joined_cases),
        "chargebacks joined twice": sum(count > 1 for count in join_counts.values()),
        "chargebacks joined to another event or score": sum(
            json.loads(case.event.json)["amount"] != amounts[case.id]
            or abs(case.archived_score.score - scores.get(case.id, -1)) > 1e-6
            for case in joined_cases
        ),
    }
    return {text: count for text, count in violation_counts.items() if count}


def count_aggregate_violations(read_topic, name, restored_store, settings):
    """Compare the restored tables, and what running scorers gave the probes, with the reference.

    Return the non-zero violation counts, and the number of probes that became candidates.
    """
    values = (record[1] for record in read_topic(name))
    events = [
        json.loads(value) for value in values if not is_skipped(value) and value.startswith(b'{"')
    ]
    events_by_entity = defaultdict(dict)
    for event in events:
        for field in settings.entity:
            events_by_entity[field, event.get(field)][event["id"]] = event

    def is_wrong(aggregates, event, excluded_id=None):
        history = {}
        for field in settings.entity:
            history |= events_by_entity[field, event[field]] if event.get(field) is not None else {}
        history.pop(excluded_id, None)
        expected = compute_aggregates(list(history.values()), event, settings.entity)
        return bool(find_mismatches(aggregates, expected))

    last_events = list({event["card"]: event for event in events if "probe" not in event}.values())
    probes = {event["id"]: event for event in events if "probe" in event}
    scored_probes = [
        candidate
        for record in read_topic(f"{name}.candidates")
        for candidate in CandidateBatch.decode(record[1]).candidates
        if candidate.id in probes
    ]
    violation_counts = {
        "wrong rows after a restore": sum(
            map(
                is_wrong,
                probe_store(restored_store, settings, last_events),
                last_events,
                strict=True,
            )
        ),
        "wrong rows in running scorers": sum(
            is_wrong(candidate.event.decode_aggregates(), probes[candidate.id], candidate.id)
            for candidate in scored_probes
        ),
    }
    return {text: count for text, count in violation_counts.items() if count}, len(scored_probes)
