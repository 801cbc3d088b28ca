"""Logs new fields, and reports the field names in the settings that no event has."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from skewline import metrics
from skewline.events.masking import is_private_text
from skewline.events.parsing import Event, InvalidEventError, iter_leaves, parse_event, parse_json
from skewline.events.redaction import MAX_STORED_EVENT_DEPTH, EventRedactor
from skewline.features.derivations import remove_function_suffix
from skewline.messages.candidates import INITIAL_SAMPLE_SIZE
from skewline.messages.layout import Layout
from skewline.names import FieldNames, Path, resolve_name, suggest_names
from skewline.settings.learning import FieldSettings
from skewline.step_output import StepOutput

MAX_LOGGED_FIELD_COUNT = 50
_PATTERN_OPTIONS = ("ignore", "redact", "number", "category")
_MAX_PATH_COUNT = 20_000
_MAX_NAME_LENGTH = 200
_REPORT_DELAY_SECONDS = 60.0
_PROBE_INTERVAL_SECONDS = 1.0


class FieldNameMonitor:
    def __init__(self, settings: FieldSettings, redactor: EventRedactor) -> None:
        self._redactor = redactor
        self._setting_names = [("id", settings.id)] if settings.id else []
        self._setting_names += [("time", name) for name in settings.event_time_names]
        self._setting_names += [("amount", settings.amount)] if settings.amount else []
        for option in ("entity", *_PATTERN_OPTIONS):
            self._setting_names += [(option, name) for name in getattr(settings, option)]
        self._logged_field_count, self._has_probed_event = 0, False
        self._known_leaf_paths: set[Path] = set()
        self._layout = Layout()
        self._last_probe_at = 0.0
        self.restart_name_check()

    def restart_name_check(self) -> None:
        self._unmatched_names = list(self._setting_names)
        self._raw_paths: set[Path] = set()
        self._masked_names: set[str] = set()
        self._event_count, self._is_reported = 0, False
        self._started_at: float | None = None

    def update(
        self,
        values: Sequence[bytes | None],
        probed_events: list[Event],
        layout: Layout,
        now: float,
        output: StepOutput,
    ) -> None:
        """`probed_events` are those of the raw `values` that the caller has already parsed."""
        if now - self._last_probe_at >= _PROBE_INTERVAL_SECONDS:
            self._last_probe_at = now
            probed_events = [*probed_events, *_parse_valid_events(values[-1:])]
        if self._logged_field_count < MAX_LOGGED_FIELD_COUNT:
            self._log_new_fields(probed_events, layout, output)
        if self._unmatched_names:
            initial_values = values[: max(0, INITIAL_SAMPLE_SIZE - self._event_count)]
            self._event_count += len(values)
            for events in (probed_events, _parse_valid_events(initial_values)):
                for event in events:
                    self._match_names(event, output)
            self._report_unmatched_names(now, output)

    def match_envelope_names(self, values: Sequence[bytes | None], output: StepOutput) -> None:
        """A name such as `source.*` can match only before unwrapping. Call it before `update`."""
        if self._unmatched_names:
            event_count = max(1, INITIAL_SAMPLE_SIZE - self._event_count)
            for event in _parse_valid_events(values[:event_count]):
                self._match_names(_copy_new_row(event), output)

    def _log_new_fields(self, events: list[Event], layout: Layout, output: StepOutput) -> None:
        known_paths = self._known_leaf_paths
        if layout is not self._layout and len(known_paths) < _MAX_PATH_COUNT:
            self._layout = layout
            known_paths.update(field.path for field in layout.fields)
        if layout.is_truncated and events and not self._has_probed_event:
            known_paths.update(path for path, _ in iter_leaves(events[0]))
        self._has_probed_event |= bool(events)
        for event in events if len(known_paths) < _MAX_PATH_COUNT else ():
            paths = [path for path, value in iter_leaves(event) if value != ""]
            if known_paths.issuperset(paths):
                continue
            # A path that redaction removes or changes is not logged.
            masked_paths = {path for path, _ in iter_leaves(self._redact_event(event))}
            for path in paths:
                if path in masked_paths and path not in known_paths:
                    self._log_new_field(path, output)
            known_paths.update(paths)

    def _log_new_field(self, path: Path, output: StepOutput) -> None:
        if self._logged_field_count < MAX_LOGGED_FIELD_COUNT and (name := _format_name(path)):
            self._logged_field_count += 1
            is_last = self._logged_field_count == MAX_LOGGED_FIELD_COUNT
            output.log_info(
                f"New field {name}. If it holds numbers or categories, it becomes a feature at the "
                "next layout inference once over 0.2% of sampled events have it and, if any fraud "
                "is labelled, a fraud label and a genuine label have it too."
                + (" Further new fields are not logged." if is_last else "")
            )

    def _match_names(self, event: Event, output: StepOutput) -> None:
        if not self._unmatched_names or not (paths := set(_iter_paths(event)) - self._raw_paths):
            return
        if len(self._raw_paths) < _MAX_PATH_COUNT:
            self._raw_paths |= paths
            if not self._is_reported:
                masked_paths = paths.intersection(_iter_paths(self._redact_event(event)))
                self._masked_names.update(filter(None, map(_format_name, masked_paths)))
        for option, name in list(self._unmatched_names):
            names = FieldNames([remove_function_suffix(name)], at_any_depth=option == "redact")
            is_pattern = option in _PATTERN_OPTIONS
            if any(map(names.__contains__, paths)) if is_pattern else resolve_name(name, paths):
                self._unmatched_names.remove((option, name))
                if self._is_reported:
                    output.log_info(f"--{option} {name} now matches a field.")

    def _report_unmatched_names(self, now: float, output: StepOutput) -> None:
        self._started_at = now if self._started_at is None else self._started_at
        if not self._is_reported and (
            self._event_count >= INITIAL_SAMPLE_SIZE
            or now - self._started_at >= _REPORT_DELAY_SECONDS
            or not self._unmatched_names
        ):
            self._is_reported = True
            for option, name in self._unmatched_names:
                suggestions = ", ".join(suggest_names(name, sorted(self._masked_names)))
                output.log_warning(
                    f"--{option} {name} matches no field of recent events, so it has no effect. "
                    + (f"Nearest names: {suggestions}." if suggestions else "Check its spelling.")
                )
        if self._is_reported:
            unmatched_names = (name for _, name in self._unmatched_names)
            output.metrics.set_gauge(metrics.UNMATCHED_FIELD, dict.fromkeys(unmatched_names, 1))

    def _redact_event(self, event: Event) -> Event:
        try:
            return parse_event(self._redactor.redact_event(event))
        except InvalidEventError:
            return {}


def _copy_new_row(event: Event) -> Event:
    """`before.email` is spelled correctly, although the scored inserts have only `after.email`."""
    for key in event.keys() & {"payload", "data"}:
        if type(event[key]) is dict and type(event[key].get("after")) is dict:
            return event | {key: _copy_new_row(event[key])}
    return event | {"before": event["after"]} if "after" in event else event


def _parse_valid_events(values: Sequence[bytes | None]) -> Iterator[Event]:
    for value in values:
        with suppress(InvalidEventError):
            yield parse_event(value)


def _format_name(path: Path) -> str | None:
    """Return None if the name must not be logged."""
    name = ".".join(path)
    is_loggable = len(name) <= _MAX_NAME_LENGTH and name.isprintable()
    return name if is_loggable and not is_private_text(name) else None


def _iter_paths(value: Any, path: Path = (), depth: int = 0) -> Iterator[Path]:
    """Include objects, nulls, and members in arrays and in JSON strings, as --redact does."""
    if depth > MAX_STORED_EVENT_DEPTH:
        return
    if type(value) is str and value.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            value = parse_json(value.encode())
    if type(value) is dict:
        for key, child in value.items():
            yield (*path, key)
            if type(child) in (dict, list, str):
                yield from _iter_paths(child, (*path, key), depth + 1)
    elif type(value) is list:
        for child in value:
            yield from _iter_paths(child, path, depth + 1)
