"""Finds the rows of a file whose entity or id `labels forget` has erased."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from skewline.admin.backfill.fingerprints import Mask
from skewline.admin.backfill.history import History
from skewline.admin.erasure.target import read_manifest
from skewline.admin.labels import load_saved_state, load_trainer_state
from skewline.aggregates.event_reader import EventColumnReader
from skewline.aggregates.hashing import EntityHasher
from skewline.bus.port import Bus
from skewline.datasets.table import Table
from skewline.events.redaction import EventRedactor
from skewline.messages.aggregates import HashArray
from skewline.messages.topics import Topics
from skewline.settings.aggregates import EntitySettings
from skewline.settings.commands import BackfillSettings
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState

_MAX_UTC_OFFSET_SECONDS = 14 * 3600
"""A local time without a zone is read as UTC, so a row can seem this much later than it was."""


def find_erased_rows(
    bus: Bus,
    table: Table,
    content_path: Path,
    history: History,
    settings: BackfillSettings,
    now: float,
) -> Mask:
    """Return a mask of the file's rows. An entity's rows from after its erasure are new data."""
    topics, secret_key = Topics(settings.name), settings.get_entity_hash_key()
    state = _load_state(bus, topics, settings, now)
    is_erased = np.zeros(len(history.events), bool)
    if settings.id and (erased_ids := [case.id for case in state.cases if case.forgotten]):
        id_hashes = EntityHasher(settings.id, secret_key).hash_values(erased_ids)
        is_erased |= np.isin(history.id_hashes, id_hashes[id_hashes != 0])
    records = state.erasures.records.values()
    erased_hashes = [int(record.entity_hash, 16) for record in records if record.entity_hash]
    if not erased_hashes:
        return is_erased
    # The command can omit the field of an erasure, and still add its rows to other fields.
    manifest = read_manifest(bus, topics)
    omitted_names = manifest.field_ids.keys() - settings.entity_names if manifest else ()
    names = [*settings.entity, *omitted_names]
    for hashes in _read_entity_hashes(table, content_path, names, secret_key):
        for row in np.flatnonzero(np.isin(hashes, np.array(erased_hashes, np.uint64))).tolist():
            earliest_time = history.events.times[row] - _MAX_UTC_OFFSET_SECONDS
            is_erased[row] |= state.is_entity_erased([f"{hashes[row]:016x}"], earliest_time)
    return is_erased


def _load_state(bus: Bus, topics: Topics, settings: BackfillSettings, now: float) -> TrainerState:
    """It includes the erasures that the trainer has not read, as if they were applied at `now`."""
    if not bus.get_partition_count(topics.labels):
        return load_saved_state(bus, topics, StepOutput(), case_ids=())
    redactor = EventRedactor(settings.redact)
    return load_trainer_state(bus, topics, redactor, now, StepOutput(), case_ids=())


def _read_entity_hashes(
    table: Table, content_path: Path, names: Sequence[str], secret_key: bytes | None
) -> HashArray:
    """Return a row for each name and key, since an erasure can predate the secret key."""
    reader = EventColumnReader(EntitySettings.model_construct(entity=tuple(names)))
    hashers = [(name, EntityHasher(name, key)) for name in names for key in {secret_key, None}]
    parts = []
    for chunk in Table(table.path, replace(table.columns, identifiers=tuple(names)), content_path):
        values_by_name = reader.read_values(chunk.plain_events) | chunk.identifiers
        parts.append([hasher.hash_values(values_by_name[name]) for name, hasher in hashers])
    return np.concatenate(parts, axis=1)
