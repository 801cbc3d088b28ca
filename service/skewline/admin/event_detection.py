"""Decides whether an imported row is an event, or only annotates a label."""

import re
from collections.abc import Collection, Iterable

from skewline.admin.models import load_model_registry
from skewline.bus.port import Bus, BusError
from skewline.errors import SkewlineError
from skewline.messages.topics import Topics
from skewline.names import Path, list_unwrapped_names, normalize_name
from skewline.step_output import StepOutput

_ANNOTATION_PATTERN = re.compile(
    r"(^|_)(reasons?|notes?|comments?|remarks?|memo|description|explanation|justification|rationale"
    r"|(review|annotat|investigat|label|verif|confirm|report|resol|disput|escalat)[a-z]*"
    r"|analyst|assignee|author|decision|decided|verdict|outcome|disposition|chargeback|case|ticket"
    r"|date|datetime|time|timestamp|created|updated|modified|closed)(_|\d*$)"
    r"|_(at|on|by)$"
    r"|^(source|event|forget|status|result|confidence|tags?|row|index|score|flagged|stage|model"
    r"|by|who|when|why|ts|user|agent|team|queue|priority|details?|evidence|fraud_type)$"
)
_MAX_COMMON_FIELD_MISSING_RATE = 0.5
_MIN_COVERAGE = 1 / 3


def is_annotation(path: Path) -> bool:
    """
    >>> is_annotation(("reviewedBy",)), is_annotation(("Reason Code",)), is_annotation(("amount",))
    (True, True, False)
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", ".".join(path))
    return bool(_ANNOTATION_PATTERN.search(words.lower().strip("_")))


def _normalize_field(path: Path) -> str:
    name = ".".join(path)
    return normalize_name([name, *list_unwrapped_names(name)][-1])


def load_live_fields(bus: Bus, topics: Topics) -> list[Path]:
    """Return the features that most live events have, or nothing if no model is readable."""
    try:
        model = load_model_registry(bus, topics, StepOutput()).latest_model
    except SkewlineError, BusError:
        return []
    features = model.record.layout.features if model else ()
    common_features = [
        field for field in features if field.missing_rate < _MAX_COMMON_FIELD_MISSING_RATE
    ]
    paths = list(dict.fromkeys(field.source_path for field in common_features or features))
    # An earlier release's layout also has the fields of Debezium's envelope, which no row has.
    return [
        path for path in paths if path[:2] == ("payload", "after") or path[0] == "after"
    ] or paths


class EventDetector:
    def __init__(self, live_fields: Iterable[Path]) -> None:
        self.live_names = {_normalize_field(path) for path in live_fields}

    def is_event(self, paths: Collection[Path]) -> bool:
        """`paths` are the row's fields, without its id and its label."""
        if not self.live_names:
            return not all(map(is_annotation, paths))
        live_paths = [path for path in paths if _normalize_field(path) in self.live_names]
        coverage = len(live_paths) / len(self.live_names)
        # A live event may have a `reason` or a `date` too, so these names are weak evidence.
        return coverage > 0.5 or (
            coverage >= _MIN_COVERAGE and not all(map(is_annotation, live_paths))
        )
