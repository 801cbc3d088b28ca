"""Infers a layout from a uniform sample of events and from the labelled events."""

from collections.abc import Sequence

from skewline.events.masking import is_private_text
from skewline.features.currency_factors import scale_by_currency
from skewline.features.derivation_selection import find_rejected_derivations
from skewline.features.field_inferrer import AWAITING_LABELS_REASON, FieldInferrer, exclude_field
from skewline.features.field_roles import is_amount_name
from skewline.features.import_leakage import IMPORT_ONLY_REASON, ImportLeakageDetector
from skewline.features.observations import Observations
from skewline.messages.layout import MAX_LISTED_UNUSED_FIELDS, Field, Layout
from skewline.names import Path, resolve_name
from skewline.settings.learning import FieldSettings

MAX_FIELDS = 1200
MAX_COLUMNS = 2000
_AMOUNT_ATTRIBUTES = ("money_format", "sentinels", "currency_path", "currency_factors")


def infer_layout(
    sample: Sequence[bytes],
    settings: FieldSettings,
    *,
    frauds: Sequence[bytes] = (),
    genuine: Sequence[bytes] = (),
    imported: Sequence[bytes] = (),
    previous: Layout | None = None,
    reuses_measurements: bool = False,
) -> tuple[Field, ...]:
    """Events are ordered oldest first. Fields that are not in `previous` are new.

    `imported` holds those of `frauds` and `genuine` that came with their label, not from a scorer.
    `reuses_measurements` keeps those fields of `previous` on which labels have no effect.
    """
    previous = previous or Layout()
    reused_keys = [
        field.path[0]
        for field in previous.features
        if reuses_measurements and _is_plain_measurement(field, settings)
    ]
    observations = Observations(sample, frauds, genuine, reused_keys)
    reused_paths: set[Path] = {(key,) for key in observations.live.skipped_keys}
    reused_fields = {field.path: field for field in previous.features if field.path in reused_paths}
    leakage_detector = ImportLeakageDetector(
        observations.live.by_path, observations.live_paths, frauds, genuine, imported
    )
    inferrer = FieldInferrer(settings, observations, previous, leakage_detector)
    fields = _infer_fields(observations, inferrer, previous, reused_fields)
    fields |= _infer_amounts(fields, sample, inferrer)
    # Decoding is fastest when the fields are in the same order as in the events.
    # A currency that is derived from an amount's text is in no event, so it comes last.
    paths = dict.fromkeys([*observations.paths, *fields])
    return tuple(fields[path] for path in paths if path in fields)


def _is_plain_measurement(field: Field, settings: FieldSettings) -> bool:
    """Whole numbers can turn out to be codes, and an amount is inferred with its currency."""
    return (
        len(field.path) == 1
        and bool(field.centre % 1)
        and not (
            field.missing_rate or field.derivation or field.money_format or field.currency_path
        )
        and not (settings.amount and resolve_name(settings.amount, [field.path]))
        and not is_amount_name(field.path)
    )


def _list_recurring_paths(observations: Observations, previous: Layout) -> list[Path]:
    """The most frequent path comes first."""
    live, rejected_paths = observations.live, find_rejected_derivations(observations, previous)
    counts = {path: len(live.by_path.get(path, ())) for path in observations.paths}
    counts |= {(key,): live.event_count for key in live.skipped_keys}
    # A rare path is usually data used as a key, and the number of such paths is unbounded.
    recurring_paths = [
        path
        for path, count in counts.items()
        if count + len(observations.fraud_values.get(path, ())) > live.event_count // 500
        and path not in rejected_paths
    ]
    return sorted(recurring_paths, key=lambda path: -counts[path])


def _infer_fields(
    observations: Observations,
    inferrer: FieldInferrer,
    previous: Layout,
    reused_fields: dict[Path, Field],
) -> dict[Path, Field]:
    fields: dict[Path, Field] = {}
    feature_paths: set[Path] = set()
    value_paths: set[Path] = set()
    parent_paths: set[Path] = set()
    column_count = 0
    for path in _list_recurring_paths(observations, previous):
        is_full = len(feature_paths) >= MAX_FIELDS or column_count >= MAX_COLUMNS
        can_list_unused = len(fields) - len(feature_paths) < MAX_LISTED_UNUSED_FIELDS
        if is_full and not can_list_unused:
            break
        # A layout is published and logged, so it must not list such a key even as unused.
        if any(map(is_private_text, path)):
            continue
        field = reused_fields.get(path) or inferrer.infer_field(path)
        ancestor_paths = {path[:depth] for depth in range(1, len(path))}
        if field.kind != "unused":
            # The decoder reads a key in one way: as a value, as a source or as an object.
            if parent_paths & {path, field.source_path} or value_paths & {path, *ancestor_paths}:
                field = exclude_field(field, "sometimes an object")
            elif field.source_path in feature_paths:
                continue
            elif len(feature_paths) >= MAX_FIELDS or column_count + field.width > MAX_COLUMNS:
                field = exclude_field(field, "too many fields")
            else:
                column_count += field.width
                feature_paths.add(path)
                value_paths |= {path, field.source_path}
                parent_paths |= ancestor_paths
        if field.kind != "unused" or (can_list_unused and _is_listed(field, observations)):
            fields[path] = field
    return fields


def _is_listed(unused_field: Field, observations: Observations) -> bool:
    """A sum of product ids, say, is no field that a user would look for."""
    derivation = observations.live.derivations.get(unused_field.path)
    return (
        not derivation
        or derivation.function == "value"
        or unused_field.exclusion_reason in (AWAITING_LABELS_REASON, IMPORT_ONLY_REASON)
    )


def _overlaps_feature(field: Field, fields: dict[Path, Field]) -> bool:
    """Whether another feature is read from the key of `field`, or from above or below it."""
    return any(
        other.source_path[: len(field.path)] == field.path[: len(other.source_path)]
        for other in fields.values()
        if other.kind != "unused" and other is not field
    )


def _infer_amounts(
    fields: dict[Path, Field], sample: Sequence[bytes], inferrer: FieldInferrer
) -> dict[Path, Field]:
    """The aggregates read the --amount field even if it is not a numeric feature."""
    amount_field = fields.get(inferrer.amount_path or ())
    if not amount_field or amount_field.kind == "number" or _overlaps_feature(amount_field, fields):
        return scale_by_currency(fields, sample, inferrer)
    path = amount_field.path
    number_fields = {path: inferrer.infer_number_field(path)}
    changed_fields = number_fields | scale_by_currency(fields | number_fields, sample, inferrer)
    attributes = {name: getattr(changed_fields[path], name) for name in _AMOUNT_ATTRIBUTES}
    return changed_fields | {path: amount_field.model_copy(update=attributes)}
