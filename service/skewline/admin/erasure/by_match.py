"""Erases everything that a deployment stores under one value of a field."""

import math
import secrets
import time
from collections.abc import Callable
from contextlib import closing
from itertools import batched

from skewline.admin.erasure import search
from skewline.admin.erasure.archived_rows import ArchivedRowSearch
from skewline.admin.erasure.matcher import EventMatcher, parse_match
from skewline.admin.erasure.report import ErasureReport
from skewline.admin.erasure.target import read_manifest, resolve_target
from skewline.admin.labels import require_topic, send_labels
from skewline.aggregates.entity_validator import EntityValidator
from skewline.bus.port import Bus
from skewline.bus.topic_reader import TopicReader
from skewline.drivers.model_reader import read_model_registry
from skewline.errors import SkewlineError
from skewline.messages.erasure import ErasureRequest
from skewline.messages.models import ModelRecord
from skewline.messages.public import Label
from skewline.messages.records import ProducerBatch
from skewline.messages.topics import Topics
from skewline.names import suggest_names
from skewline.settings.commands import ForgetSettings
from skewline.step_output import StepOutput
from skewline.trainer.state.trainer_state import TrainerState

_POLL_INTERVAL_SECONDS = 0.5
_MAX_ARCHIVED_EVENT_COUNT = 100_000
"""The trainer and the review role keep the hash of each erased row in memory."""
_MAX_ID_HASHES_PER_REQUEST = 10_000


def erase_matching_events(
    bus: Bus,
    settings: ForgetSettings,
    match: str,
    timeout_seconds: float,
    sleep: Callable[[float], object] = time.sleep,
) -> ErasureReport:
    """Raise `SkewlineError`, and send nothing, if the field or the hash key is wrong."""
    field_name, value = parse_match(match)
    topics = Topics(settings.name)
    require_topic(bus, topics.labels)
    require_topic(bus, topics.state)
    with closing(TopicReader(bus, topics.state)) as state_reader:
        erasure = _Erasure(bus, settings, state_reader, field_name, value)
        erasure.send_request()
        deadline = time.monotonic() + timeout_seconds
        while not erasure.check_progress() and time.monotonic() < deadline:
            sleep(_POLL_INTERVAL_SECONDS)
    return erasure.report


class _Erasure:
    def __init__(
        self,
        bus: Bus,
        settings: ForgetSettings,
        state_reader: TopicReader,
        field_name: str,
        value: str,
    ) -> None:
        self._bus, self._topics, self._state_reader = bus, Topics(settings.name), state_reader
        self._state = TrainerState(self._topics.state)
        self._refresh_state()
        self._target = resolve_target(bus, settings, self._state, field_name, value)
        self._matcher = EventMatcher(field_name, value, self._target.entity_hashes)
        self._archive = ArchivedRowSearch(bus, self._topics.archive, self._matcher)
        self._erasure_id = self._last_erasure_id = secrets.token_hex(8)
        self._has_repeated_search = self._has_repeated_archive_search = False
        self.report = ErasureReport(self._target)

    def send_request(self) -> None:
        bus, topics, target, report = self._bus, self._topics, self._target, self.report
        requests = self._search_archive(_MAX_ARCHIVED_EVENT_COUNT)
        ids_by_store = self._find_event_ids()
        self._initial_models = self._read_models()
        has_category = any(
            search.has_category_value(record, self._matcher)
            for record in self._initial_models.values()
        )
        self._validate_field()
        self._mark_imported_models()
        entity_hash = next(iter(target.entity_hashes), None)
        if entity_hash:
            manifest = read_manifest(bus, topics)
            report.has_aggregates = search.has_aggregates(bus, topics, manifest, entity_hash)
        self._forget_events(ids_by_store)
        request = ErasureRequest(
            erasure_id=self._erasure_id,
            entity_hash=entity_hash,
            replaces_models=bool(report.event_ids) or has_category or report.has_aggregates,
        )
        # Earlier rows may have the public key's hash, but that of a private value is never stored.
        validator = EntityValidator(target.field_name)
        if not target.is_redacted and not validator.find_error([self._matcher.value], 0):
            requests += [
                ErasureRequest(erasure_id=secrets.token_hex(8), entity_hash=public_hash)
                for public_hash in target.entity_hashes[1:]
            ]
        self._send_requests([*requests, request])

    def _search_archive(self, max_count: float = math.inf) -> list[ErasureRequest]:
        """Return the requests that erase the matching rows that no earlier call has read."""
        id_hashes: set[str] = set()
        for id_hash, scored_at in () if self._target.is_id_field else self._archive.iter_matches():
            if not self._state.is_entity_erased([id_hash], scored_at):
                id_hashes.add(id_hash)
            if len(id_hashes) > max_count:
                raise SkewlineError(
                    f"more than {max_count:,} archived events have this {self._target.field_name}, "
                    "so nothing was erased; match a field that identifies one customer"
                )
        self._matcher.archived_id_hashes |= id_hashes
        self.report.archived_event_count = len(self._matcher.archived_id_hashes)
        return [
            ErasureRequest(erasure_id=secrets.token_hex(8), id_hashes=chunk)
            for chunk in batched(sorted(id_hashes), _MAX_ID_HASHES_PER_REQUEST, strict=False)
        ]

    def _send_requests(self, requests: list[ErasureRequest]) -> None:
        with closing(self._bus.create_writer()) as writer:
            for request in requests:
                key = f"erasure/{request.erasure_id}"
                writer.write(ProducerBatch.from_record(self._topics.labels, key, request.encode()))
                self._last_erasure_id = request.erasure_id

    def _mark_imported_models(self) -> None:
        """An erasure spares a model that was fitted elsewhere, unless it lists the erased value."""
        for key, record in self._initial_models.items():
            if record.imported and search.has_category_value(record, self._matcher):
                imported = record.imported.model_copy(update={"is_foreign": False})
                record = record.model_copy(update={"imported": imported, "label_sequence": -1})
                self._initial_models[key], topic = record, self._topics.models
                with closing(self._bus.create_writer()) as writer:
                    writer.write(ProducerBatch.from_record(topic, str(key), record.encode()))

    def check_progress(self) -> bool:
        """Update the report, and return whether every role has applied the request."""
        report, state = self.report, self._state
        if not report.is_applied:
            self._refresh_state()
            if self._last_erasure_id not in state.erasures.records:
                return False
            if not self._has_repeated_archive_search:
                self._has_repeated_archive_search = True
                if requests := self._search_archive():
                    self._send_requests(requests)
                    return False
            if not self._has_repeated_search:
                # Scorers may have published candidates since the first search read their topic.
                self._has_repeated_search = True
                self._forget_events(self._find_event_ids())
            cases = map(state.cases.get, report.event_ids)
            report.is_applied = all(case and case.forgotten for case in cases)
            if not report.is_applied:
                return False
        models, min_sequence = self._read_models(), state.cases.last_forget_sequence
        report.is_model_pending = any(m.predates_erasure(min_sequence) for m in models.values())
        report.deleted_model_keys = [
            key
            for key, record in self._initial_models.items()
            if record.predates_erasure(min_sequence) and models.get(key) != record
        ]
        if self._target.is_aggregated:
            manifest = read_manifest(self._bus, self._topics)
            report.is_snapshot_pending = not (manifest and self._erasure_id in manifest.erasure_ids)
        return not report.is_pending

    def _refresh_state(self) -> None:
        self._state_reader.refresh_end_offsets()
        for batch in self._state_reader.read_to_end():
            self._state.restore(batch, StepOutput())

    def _read_models(self) -> dict[int | str, ModelRecord]:
        if not self._bus.get_partition_count(self._topics.models):
            return {}
        return search.list_model_records(read_model_registry(self._bus, self._topics, StepOutput()))

    def _find_event_ids(self) -> dict[str, set[str]]:
        is_id_field = self._target.is_id_field
        ids_by_store = search.find_event_ids(
            self._bus, self._topics, self._state, self._matcher, is_id_field=is_id_field
        )
        self.report.masked_event_count = len(self._matcher.masked_event_ids)
        self.report.partial_case_count = self._matcher.partial_case_count
        # The archive has only the first item of a list.
        self.report.undecided_row_count = (
            self._archive.unmatched_count
            if self._matcher.is_list_field
            else self._archive.undecided_count
        )
        self.report.unreadable_block_count = self._archive.unreadable_block_count
        self.report.unreadable_case_count = self._state.unreadable_case_count
        return ids_by_store

    def _forget_events(self, ids_by_store: dict[str, set[str]]) -> None:
        event_ids = set().union(*ids_by_store.values())
        if self._target.is_id_field:
            # The event may be only in the archive.
            event_ids.add(self._matcher.value)
        new_ids = sorted(event_ids - self.report.event_ids)
        labels = (Label(id=event_id, label=None, forget=True) for event_id in new_ids)
        send_labels(self._bus, self._topics.name, labels)
        self.report.event_ids.update(new_ids)
        for store_name, stored_ids in ids_by_store.items():
            self.report.ids_by_store.setdefault(store_name, set()).update(stored_ids)

    def _validate_field(self) -> None:
        target, matcher = self._target, self._matcher
        if target.entity_hashes or target.is_id_field or matcher.has_seen_field:
            return
        if target.is_redacted:
            raise SkewlineError(
                f"{target.field_name} is redacted and is no --entity, so no stored event can be "
                "searched by it, and nothing was erased; match another field, or pass event ids"
            )
        names = suggest_names(target.field_name, matcher.list_seen_names())
        remedy = f"did you mean {' or '.join(names)}?" if names else "check the name and --name"
        raise SkewlineError(
            f"no stored event has the field {target.field_name}, so nothing was erased; {remedy}"
        )
