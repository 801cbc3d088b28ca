"""Infers a layout from a data set, as the trainer does from its sample and its labels."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import check_consistent_length, column_or_1d

from skewline.datasets.columns import describe_nearest_names
from skewline.datasets.field_check import NameMatcher
from skewline.events.redaction import EventRedactor
from skewline.features.aggregate_columns import LABEL_STATISTICS, AggregateBatch
from skewline.features.aggregate_encoder import infer_aggregate_fields
from skewline.features.layout_inference import infer_layout
from skewline.features.observations import MAX_FRAUD_COUNT
from skewline.learn.predictors import IntArray
from skewline.messages.layout import AggregateField, Field
from skewline.settings.learning import FieldSettings
from skewline.trainer.state.uniform_sample import CAPACITY


def infer_fields(
    events: Sequence[bytes], y: ArrayLike | None, settings: FieldSettings
) -> tuple[Field, ...]:
    redactor, sample_rows = EventRedactor(settings.redact), _sample_rows(len(events))
    redactor.observe_events(events[row] for row in sample_rows)
    sample, frauds, genuine = (
        list(filter(None, (redactor.redact_json(events[row]) for row in rows)))
        for rows in (sample_rows, *_split_rows_by_class(events, y))
    )
    return infer_layout(sample, settings, frauds=frauds, genuine=genuine)


def infer_aggregates(
    aggregates: AggregateBatch, settings: FieldSettings
) -> tuple[AggregateField, ...]:
    """Label aggregates are omitted: they depend on when each label arrived, which is unknown."""
    rows = _sample_rows(len(aggregates.times)).tolist()
    fields = infer_aggregate_fields([aggregates.build_stored_event(i, b"") for i in rows], settings)
    return tuple(field for field in fields if field.path[0] not in LABEL_STATISTICS)


def check_field_names(events: list[bytes], settings: FieldSettings, names: list[str]) -> None:
    """Raise ValueError if an option matches no field. `names` are the suggested alternatives."""
    names_by_option = settings.model_dump(include={"ignore", "number", "category", "entity"})
    names_by_option["time"] = settings.time_names
    names_by_option |= {
        option: [name] for option in ("id", "amount") if (name := getattr(settings, option))
    }
    matcher = NameMatcher(names_by_option)
    matcher.match_events(events)
    for option, name in matcher.unmatched_names:
        raise ValueError(
            f"{option} names {name!r}, which is not a field of X; "
            + describe_nearest_names(name, names)
        )


def _sample_rows(row_count: int) -> IntArray:
    return np.sort(np.random.default_rng(0).permutation(row_count)[:CAPACITY])


def _split_rows_by_class(events: Sequence[bytes], y: ArrayLike | None) -> tuple[IntArray, IntArray]:
    """Return the last frauds and the last genuine rows. Both are empty unless `y` is binary."""
    no_rows = np.empty(0, np.intp)
    if y is None:
        return no_rows, no_rows
    check_consistent_length(events, y)
    classes, indices = np.unique(column_or_1d(y), return_inverse=True)
    if len(classes) != 2:
        return no_rows, no_rows
    is_fraud = indices == (1 if classes[1] == 1 else np.bincount(indices).argmin())
    return np.flatnonzero(is_fraud)[-MAX_FRAUD_COUNT:], np.flatnonzero(~is_fraud)[-MAX_FRAUD_COUNT:]
