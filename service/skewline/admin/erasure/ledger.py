"""Removes an erased entity from the backfill ledger."""

import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing

import msgspec
import numpy as np

from skewline.admin.backfill.fingerprints import Fingerprints
from skewline.admin.backfill.ledger import decode_ledger_record
from skewline.bus.port import Bus, BusError
from skewline.bus.topic_reader import TopicReader
from skewline.messages.backfill import AMOUNT_COLUMN, LEDGER_KEY_PREFIX, LedgerRecord
from skewline.messages.records import ProducerBatch
from skewline.messages.topics import Topics
from skewline.settings.commands import ForgetSettings


def erase_ledger_entity(bus: Bus, settings: ForgetSettings, entity_hashes: Sequence[str]) -> int:
    """Return the number of ledger rows that had the entity. `entity_hashes` are an ErasureTarget's.

    The rows stay without the entity and the amount, so that a repeated backfill still skips them.
    """
    topic = Topics(settings.name).snapshots
    if not entity_hashes or not bus.get_partition_count(topic):
        return 0
    secret_keys, row_count = (settings.get_entity_hash_key(), None), 0
    with closing(bus.create_writer()) as writer:
        for key, record in _read_ledger(bus, topic).items():
            for entity_hash, secret_key in zip(entity_hashes, secret_keys, strict=False):
                if parts := _split_record(record, int(entity_hash, 16), secret_key):
                    erased_record, _ = parts
                    keys = [LEDGER_KEY_PREFIX + uuid.uuid4().hex.encode(), key]
                    values = [part.encode() if part else None for part in parts]
                    try:
                        writer.write(ProducerBatch(topic, keys, values))
                    except BusError as error:
                        raise BusError(
                            f"{error}. The erasure was sent, but the backfill ledger in {topic} "
                            "still has the entity; run the command again"
                        ) from None
                    row_count += len(erased_record.times) // 8
    return row_count


def _read_ledger(bus: Bus, topic: str) -> dict[bytes, LedgerRecord]:
    values_by_key = dict(_iter_ledger_values(bus, topic))
    return {
        key: decode_ledger_record(value, topic) for key, value in values_by_key.items() if value
    }


def _iter_ledger_values(bus: Bus, topic: str) -> Iterator[tuple[bytes, bytes | None]]:
    with closing(TopicReader(bus, topic)) as reader:
        for batch in reader.read_to_end():
            for key, value in zip(batch.keys, batch.values, strict=True):
                if key and key.startswith(LEDGER_KEY_PREFIX):
                    yield key, value


def _split_record(
    record: LedgerRecord, entity_hash: int, secret_key: bytes | None
) -> tuple[LedgerRecord, LedgerRecord | None] | None:
    """Return the records of the entity's rows and of the others, or None if no row has it."""
    events = Fingerprints.from_records([record])
    hashes = dict.fromkeys(events.columns, np.full(len(events.times), entity_hash, np.uint64))
    expected_columns = Fingerprints.from_hashes(events.times, hashes, secret_key).columns
    for field_id, column in events.columns.items():
        if not (is_erased := column == expected_columns[field_id]).any():
            continue
        erased_events = events.select_events(is_erased)
        for name in (field_id, AMOUNT_COLUMN):
            erased_events.columns.pop(name, None)
        erased_record = msgspec.structs.replace(
            record,
            erased_field_ids=(*record.erased_field_ids, field_id),
            **erased_events.pack_columns(),
        )
        if is_erased.all():
            return erased_record, None
        retained_columns = events.select_events(~is_erased).pack_columns()
        return erased_record, msgspec.structs.replace(record, **retained_columns)
    return None
