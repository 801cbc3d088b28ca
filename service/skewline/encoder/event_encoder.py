"""The scikit-learn transformer from raw events to the matrix that a scorer computes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from skewline.encoder.history import check_time_unit, compute_aggregates, read_event_columns
from skewline.encoder.inference import check_field_names, infer_aggregates, infer_fields
from skewline.encoder.serialization import serialize_records, serialize_table, unwrap_events
from skewline.features.aggregate_columns import AggregateBatch
from skewline.features.aggregate_encoder import encode_aggregates
from skewline.features.decoder import Decoder, Matrix
from skewline.learn.base import rollback_on_error
from skewline.learn.frames import is_frame, normalize_rows
from skewline.messages.layout import AggregateField, Field, Layout
from skewline.settings.learning import FieldSettings

Names = str | Sequence[str] | None


class EventEncoder(TransformerMixin, BaseEstimator):
    """Infers each field's type and encodes events as the service does, to a float32 matrix.

    `X` is a pandas or polars frame, a two-dimensional array, or a list of dicts or of JSON texts.
    The parameters are the service's options of the same names.

    Parameters
    ----------
    id : the field that identifies an event. It is not a feature.
    ignore : fields to exclude. Write a nested field as a.b; * matches any text.
    number, category : fields whose inferred type is overridden.
    time : the field, or fields, of the event's time. It adds the hour and the weekday.
    time_format : a strptime pattern for `time`, or a unit such as "hours".
    amount : the field of the event's amount.
    entity : fields whose history is aggregated, the payer first. It requires `time`. A row's
        aggregates cover the earlier rows of `X` and of `fit`; a row in both counts once.

    Attributes
    ----------
    layout_ : the inferred encoding. `layout_.group_names_by_kind()` lists each field under its
        type, or under the reason for its exclusion.
    n_features_in_, feature_names_in_ : as in scikit-learn, unless `fit` received a list of events.

    Examples
    --------
    >>> events = [{"price": n * 7 % 11 + 0.5, "card": {"type": "AB"[n % 2]}} for n in range(50)]
    >>> encoder = EventEncoder().fit(events)
    >>> encoder.get_feature_names_out().tolist()
    ['price', 'card.type=A', 'card.type=B', 'card.type=(other)']
    >>> encoder.transform([{"card": {"type": "C"}}]).tolist()
    [[0.0, 0.0, 0.0, 1.0]]
    """

    layout_: Layout

    def __init__(
        self,
        *,
        id: str | None = None,
        ignore: Names = None,
        number: Names = None,
        category: Names = None,
        time: Names = None,
        time_format: str | None = None,
        amount: str | None = None,
        entity: Names = None,
    ) -> None:
        self.id = id
        self.ignore = ignore
        self.number = number
        self.category = category
        self.time = time
        self.time_format = time_format
        self.amount = amount
        self.entity = entity

    def fit(self, X: Any, y: ArrayLike | None = None) -> Self:
        """Infer the layout. A binary `y` retains the rare categories that recur in frauds.

        The fraud class is 1 or True, or else the minority class.
        """
        self._fit_rows(X, y)
        return self

    def fit_transform(self, X: Any, y: ArrayLike | None = None) -> Matrix:
        """Return `fit(X, y).transform(X)`, but read the rows and compute their aggregates once."""
        return self._encode_events(*self._fit_rows(X, y))

    def transform(self, X: Any) -> Matrix:
        check_is_fitted(self)
        settings, aggregates = self._settings, None
        events = unwrap_events(self._serialize_rows(X, reset=False), settings.list_field_names())
        if self.layout_.aggregates:
            columns = read_event_columns(events, settings, self.layout_)
            aggregates = compute_aggregates(columns, self._history, settings)
        return self._encode_events(events, aggregates)

    def _fit_rows(self, X: Any, y: ArrayLike | None) -> tuple[list[bytes], AggregateBatch | None]:
        """Return the plain events and their aggregates."""
        with rollback_on_error(self):
            settings = self._settings = self._build_settings()
            raw_events = self._serialize_rows(X, reset=True)
            events = unwrap_events(raw_events, settings.list_field_names())
            layout = Layout(fields=infer_fields(events, y, settings))
            check_field_names(raw_events, settings, [field.name for field in layout.fields])
            self._history = aggregates = None
            if settings.time:
                columns = read_event_columns(events, settings, layout)
                check_time_unit(events[0], columns.times, settings)
                self._history = columns if settings.entity else None
                aggregates = compute_aggregates(columns, None, settings)
                layout = Layout(
                    fields=layout.fields, aggregates=infer_aggregates(aggregates, settings)
                )
            if not layout.width:
                raise ValueError(
                    f"no field of X is a feature: {layout.group_names_by_kind()}; "
                    "pass more rows, or name fields in number or category"
                )
            self.layout_ = layout
        return events, aggregates

    def _encode_events(self, events: list[bytes], aggregates: AggregateBatch | None) -> Matrix:
        layout = self.layout_
        features = Decoder(Layout(fields=layout.fields)).decode_json(events)
        if not (layout.aggregates and aggregates):
            return features
        return np.hstack(
            [features, encode_aggregates(layout.aggregates, aggregates.names, aggregates.values)]
        )

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[np.object_]:
        """Return a name for each output column. `input_features` does not affect them."""
        check_is_fitted(self)
        names = [name for field in self.layout_.inputs for name in _iter_column_names(field)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.categorical = True
        tags.input_tags.string = tags.input_tags.dict = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _build_settings(self) -> FieldSettings:
        options = {name: value for name, value in self.get_params().items() if value is not None}
        for name in options.keys() & {"ignore", "number", "category", "entity", "time"}:
            names = [options[name]] if isinstance(options[name], str) else list(options[name])
            options[name] = (",".join(names) or None) if name == "time" else names
        settings = FieldSettings(**options)
        if settings.entity and not settings.time:
            raise ValueError(
                f"entity={self.entity!r} requires time; set it to the field of each event's time"
            )
        return settings

    def _serialize_rows(self, X: Any, *, reset: bool) -> list[bytes]:
        if issparse(X) or isinstance(X, Mapping | str | bytes):
            raise TypeError(
                f"X has type {type(X).__name__}; pass a data frame or a list of events, "
                "not a sparse matrix or a single event"
            )
        rows = normalize_rows(X)
        if 0 in rows.shape:
            raise ValueError(f"X has shape {rows.shape}; pass at least one event with one field")
        if len(rows.shape) != 2:
            if reset:
                for name in ("n_features_in_", "feature_names_in_"):
                    self.__dict__.pop(name, None)
            return list(serialize_records(rows))
        if reset or hasattr(self, "n_features_in_"):
            validate_data(self, rows, reset=reset, skip_check_array=True)
        names = list(rows.columns) if is_frame(rows) else []
        if not names or not all(isinstance(name, str) for name in names):
            if not hasattr(self, "n_features_in_"):
                raise ValueError(
                    "X has no column names, but fit received a list of events; "
                    "pass events or a frame with their field names"
                )
            names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(rows.shape[1])])
        return list(serialize_table(rows, names))


def _iter_column_names(field: Field) -> Iterator[str]:
    if isinstance(field, AggregateField) and field.encoding == "cycle":
        yield from (f"cos({field.name})", f"sin({field.name})")
        return
    if field.kind == "category":
        yield from (f"{field.name}={value}" for value in [*field.category_frequencies, "(other)"])
    else:
        yield field.name
    if field.has_missing_indicator:
        yield f"{field.name}=(missing)"
