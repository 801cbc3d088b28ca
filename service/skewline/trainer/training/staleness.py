"""Conditions under which a new model cannot reuse the current layout or hidden layer."""

from skewline.features.aggregate_columns import list_aggregate_paths
from skewline.messages.candidates import INITIAL_SAMPLE_SIZE
from skewline.messages.layout import Layout
from skewline.messages.models import PLAIN_EVENTS_SETTING
from skewline.settings.learning import LearningSettings

_MODEL_SETTING_NAMES = {
    *("id", "ignore", "redact", "number", "category"),
    *("model", "elm_form", "kernel", "balance"),
}
_LAYOUT_GROWTH_FRACTION = 0.5
_LAYOUT_NEW_EVENT_LIMIT = 500
"""A quarter of a full uniform sample."""
_HIDDEN_LAYER_GROWTH_FRACTION = 0.1
_HIDDEN_LAYER_NEW_LABEL_LIMIT = 500


def get_model_settings(settings: LearningSettings) -> dict[str, str]:
    """Return the settings that define a model. A change to any of them forces a full refit."""
    names = _MODEL_SETTING_NAMES | ({"amount", "entity"} if settings.entity else set())
    names |= {"time", "time_format"} if settings.has_time_features else set()
    values = settings.model_dump(mode="json", include=names)
    return PLAIN_EVENTS_SETTING | {
        name: ",".join(value) if type(value) is list else str(value)
        for name, value in values.items()
        if value
    }


def is_layout_stale(layout: Layout, sampled_count: int, fraud_count: int) -> bool:
    """Return whether `sampled_count` or `fraud_count` has grown by 50% since inference.

    A layout is also stale after 500 new events, and when the initial sample is complete.
    """
    growth_count = int(_LAYOUT_GROWTH_FRACTION * layout.sampled_count)
    stale_sampled_count = layout.sampled_count + min(max(growth_count, 1), _LAYOUT_NEW_EVENT_LIMIT)
    if layout.sampled_count < INITIAL_SAMPLE_SIZE:
        stale_sampled_count = min(stale_sampled_count, INITIAL_SAMPLE_SIZE)
    stale_fraud_count = (1 + _LAYOUT_GROWTH_FRACTION) * layout.fraud_count + 1
    return sampled_count >= stale_sampled_count or fraud_count >= stale_fraud_count


def lacks_aggregates(layout: Layout, settings: LearningSettings) -> bool:
    """True until enough sampled events have been scored with the aggregates of `settings`."""
    return len(layout.aggregates) < len(list_aggregate_paths(settings))


def is_hidden_layer_stale(hidden_layer_label_count: int, label_count: int) -> bool:
    """Return whether `label_count` has decreased, or has grown by 10% or by 500."""
    new_label_count = label_count - hidden_layer_label_count
    growth_count = _HIDDEN_LAYER_GROWTH_FRACTION * hidden_layer_label_count
    return not 0 <= new_label_count < min(growth_count, _HIDDEN_LAYER_NEW_LABEL_LIMIT)
