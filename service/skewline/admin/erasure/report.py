"""The result of an erasure by field value, and its text. It never holds the value."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from skewline.admin.erasure.target import ErasureTarget
from skewline.bus.port import Bus
from skewline.messages.models import PIN_KEY
from skewline.messages.topics import Topics, compute_lifetime_hours, get_required_topic_config

PENDING_EXIT_CODE, INCOMPLETE_EXIT_CODE = 3, 4
_RETENTION_TOPIC_KINDS = ("candidates", "queries", "labels", "dead-letters")


@dataclass
class ErasureReport:
    target: ErasureTarget
    event_ids: set[str] = field(default_factory=set)
    ids_by_store: dict[str, set[str]] = field(default_factory=dict)
    has_aggregates: bool = False
    archived_event_count: int = 0
    undecided_row_count: int = 0
    deleted_model_keys: list[int | str] = field(default_factory=list)
    masked_event_count: int = 0
    partial_case_count: int = 0
    unreadable_case_count: int = 0
    unreadable_block_count: int = 0
    is_applied: bool = False
    """True once the trainer has committed the request and every `forget` label."""
    is_model_pending: bool = False
    is_snapshot_pending: bool = False

    @property
    def is_pending(self) -> bool:
        return not self.is_applied or self.is_model_pending or self.is_snapshot_pending

    @property
    def exit_code(self) -> int:
        if self.is_pending:
            return PENDING_EXIT_CODE
        return INCOMPLETE_EXIT_CODE if any(self._iter_search_failures()) else 0

    def format_lines(self, bus: Bus, topics: Topics) -> Iterator[str]:
        count = len(self.event_ids)
        events = f"{count:,} stored event{'' if count == 1 else 's'}"
        verb = "Erased" if self.is_applied else "Found"
        yield f"{verb} {events} with this {self.target.field_name}."
        yield from (f"  {line}" for line in self._iter_store_lines(bus, topics))
        yield "Not searched:"
        yield from (f"  {line}" for line in self._iter_search_failures())
        yield from (f"  {line}" for line in self._iter_search_limits())
        yield "The bytes leave the brokers' disks within:"
        yield from (f"  {line}" for line in self._iter_deadlines(bus, topics))
        yield self._format_status()

    def _iter_store_lines(self, bus: Bus, topics: Topics) -> Iterator[str]:
        yield from (f"{name}: {len(ids):,}" for name, ids in self.ids_by_store.items())
        if self.archived_event_count or not (self.target.entity_hashes or self.target.is_id_field):
            yield f"archived events: {self.archived_event_count:,}"
        if not self.is_applied or self.is_model_pending:
            yield "models: pending"
        else:
            version_count = sum(key != PIN_KEY for key in self.deleted_model_keys)
            pin_text = ", and the pin" if PIN_KEY in self.deleted_model_keys else ""
            yield f"models: {version_count:,} deleted{pin_text}"
        if self.target.entity_hashes:
            rows = "the entity's row, pairs and label aggregates" if self.has_aggregates else "none"
            yield f"aggregates: {rows}"
            if bus.get_partition_count(topics.archive):
                yield "archive: no row of the entity that was scored before the erasure can join"

    def _iter_search_failures(self) -> Iterator[str]:
        """Each one means that the trainer may still store an event of this customer."""
        target, name = self.target, self.target.field_name
        if self.masked_event_count:
            yield (
                f"{self.masked_event_count:,} events whose masked {name} may be this or another "
                "customer's; erase them by another field or by id"
            )
        if self.partial_case_count and not target.is_id_field:
            yield (
                f"{self.partial_case_count:,} cases that were joined from the archive, which does "
                f"not keep {name}; erase the customer's by id"
            )
        if self.undecided_row_count and not target.entity_hashes:
            yield (
                f"{self.undecided_row_count:,} archived events that lack {name}, which the model "
                "did not read, or have it masked, rounded or in part; erase the customer's "
                "payments by id, or a later chargeback can store one again"
            )
        if self.unreadable_block_count and not target.entity_hashes:
            yield f"{self.unreadable_block_count:,} unreadable records of the archive"
        if target.is_redacted and not target.entity_hashes and not target.is_id_field:
            yield f"events from which {name} was redacted; erase them by another field or by id"
        if target.entity_hashes and not target.is_aggregated:
            yield f"hashes under another key: no scorer aggregates {name}, so the key is unverified"
        if self.unreadable_case_count:
            yield f"{self.unreadable_case_count:,} unreadable records of cases"

    def _iter_search_limits(self) -> Iterator[str]:
        target, name = self.target, self.target.field_name
        if target.entity_hashes:
            if target.is_redacted:
                yield f"events from before {name} was an --entity, since it is redacted"
            yield f"archived events with neither {name} nor its hash, or under another secret key"
        elif not target.is_id_field:
            yield f"the aggregates, since {name} is no --entity"
            yield "candidates that a scorer has not published yet; run this again to find them"
        yield "scores, dead letters, your events topic, and exported files"

    def _iter_deadlines(self, bus: Bus, topics: Topics) -> Iterator[str]:
        yield "state, models: a day, by compaction, while a trainer runs"
        if self.target.is_aggregated:
            yield "snapshots: 4 days, by compaction, while a scorer runs"
        for kind in (*_RETENTION_TOPIC_KINDS, "changelog", "archive", "scores"):
            if bus.get_partition_count(topic := topics.get_topic_name(kind)):
                config = get_required_topic_config(kind) | dict(bus.get_topic_config(topic))
                yield f"{kind}: {_format_hours(compute_lifetime_hours(config))}"

    def _format_status(self) -> str:
        if not self.is_applied:
            return (
                "Not erased yet: no trainer confirmed the request within --timeout. It stays in "
                "the labels topic, and a trainer applies it when it runs."
            )
        if self.is_model_pending:
            return "Not finished: the trainer deletes the models after its next fit."
        if self.is_snapshot_pending:
            return (
                "Not finished: no scorer wrote a snapshot within --timeout. Scorers erase the "
                "aggregates when they run; repeat the command if none runs for a week."
            )
        if any(self._iter_search_failures()):
            return "Incomplete: some stored events could not be searched."
        return "Done. Events that are scored from now on are new data."


def _format_hours(hours: float) -> str:
    if math.isinf(hours):
        return "never, because the topic has retention.ms=-1"
    return f"{math.ceil(hours):,} hours" if hours < 48 else f"{math.ceil(hours / 24):,} days"
