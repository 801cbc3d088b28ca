"""Turns rows of an archive block into stored events."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from skewline.events.redaction import EventRedactor
from skewline.features.aggregate_columns import AggregateBatch
from skewline.features.values import MAX_TEXT_LENGTH
from skewline.messages.aggregates import HashArray
from skewline.messages.archive import ArchiveBlock, ModelSummary, unpack_schema
from skewline.messages.score_decoding import ReasonMessage
from skewline.messages.state import ArchivedScore
from skewline.messages.stored_event import StoredEvent

_decode_reasons = msgspec.msgpack.Decoder(list[list[ReasonMessage]]).decode


class ArchivedEvent(NamedTuple):
    event: StoredEvent
    """The fields that were read for scoring. One that the event lacked is null."""
    score: ArchivedScore
    scored_at: float
    id_hash: str
    model_summary: ModelSummary | None = None
    decision: str | None = None
    """The event's tier. None if it was not flagged, or if there were no tiers."""
    reasons: list[ReasonMessage] | None = None
    """None if the event was not flagged, or if its block is older than reasons."""

    def list_erasure_hashes(self) -> list[str]:
        """Return the hashes by which an erasure request can name this row."""
        return [self.id_hash, *(text for _, text in self.event.entity_hashes)]


def get_id_hashes(block: ArchiveBlock) -> HashArray:
    return np.frombuffer(block.id_hashes, "<u8")


def read_events(block: ArchiveBlock, rows: Sequence[int]) -> Iterator[ArchivedEvent]:
    schema, event_count = unpack_schema(block.schema), len(block.flags)
    numbers = np.frombuffer(block.numbers, "<f4").reshape(event_count, -1)
    category_indices = np.frombuffer(block.category_indices, "<u2").reshape(-1, event_count)
    aggregates = AggregateBatch(
        schema.aggregate_names,
        np.frombuffer(block.aggregates, "<f4").reshape(-1, event_count),
        schema.entity_names,
        np.frombuffer(block.entity_hashes, "<u8").reshape(-1, event_count),
        np.frombuffer(block.times, "<f8"),
    )
    flagged_rows = np.flatnonzero(np.frombuffer(block.flags, "u1") & 1).tolist()
    decisions = dict(zip(flagged_rows, block.decisions or (), strict=False))
    needs_reasons = block.reasons and not set(rows).isdisjoint(flagged_rows)
    reasons = dict(
        zip(flagged_rows, _decode_reasons(block.reasons) if needs_reasons else (), strict=False)
    )
    for row in rows:
        values: list[Any] = list(
            map(_restore_number, numbers[row], schema.number_offsets, strict=True)
        )
        values += map(
            list.__getitem__, block.category_values, category_indices[:, row].tolist(), strict=True
        )
        event: dict[str, Any] = {}
        for path, value in zip(schema.number_paths + schema.category_paths, values, strict=True):
            parent = event
            for key in path[:-1]:
                parent = parent.setdefault(key, {})
            parent[path[-1]] = value
        event_json = msgspec.json.encode(event)
        stored_event = (
            aggregates.build_stored_event(row, event_json)
            if schema.aggregate_names
            else StoredEvent(event_json)
        )
        score = ArchivedScore(
            event_time=block.scored_at if stored_event.time is None else stored_event.time,
            score=_restore_number(np.frombuffer(block.scores, "<f4")[row], 0) or 0.0,
            flagged=bool(block.flags[row] & 1),
            trained=block.trained,
            model=block.model,
        )
        yield ArchivedEvent(
            stored_event,
            score,
            block.scored_at,
            f"{get_id_hashes(block)[row]:016x}",
            block.model_summary,
            decisions.get(row),
            reasons.get(row),
        )


def redact_archived_event(archived: ArchivedEvent, redactor: EventRedactor) -> ArchivedEvent:
    """Apply rules that are newer than the block. A reason goes with the field that it names."""
    event = redactor.redact_stored_event(archived.event) or replace(archived.event, json=b"{}")
    if not archived.reasons:
        return archived._replace(event=event)
    values = flatten_event(event)
    changed_names = {
        name[:MAX_TEXT_LENGTH]
        for name, value in flatten_event(archived.event).items()
        if values.get(name, ...) != value
    }
    reasons = [reason for reason in archived.reasons if reason.field not in changed_names]
    return archived._replace(event=event, reasons=reasons)


def flatten_event(event: StoredEvent) -> dict[str, Any]:
    """Return the values by dotted name. Unlike `iter_leaves`, it keeps nulls."""
    return dict(_iter_named_values(msgspec.json.decode(event.json), ""))


def _iter_named_values(node: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if type(value) is dict:
            yield from _iter_named_values(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _restore_number(difference: np.float32, offset: float) -> float | None:
    """Return the shortest decimal that rounds to `difference`, which is usually the original."""
    number = float(str(difference)) + offset
    if not math.isfinite(number):
        return None
    return int(number) if number.is_integer() and abs(number) < 2**24 else number
