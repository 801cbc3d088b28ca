"""Selects, of all the fields that could be derived, those that are worth inferring."""

from skewline.events.redaction import EventRedactor
from skewline.features.derivations import get_address_path, get_argument_path, is_currency_path
from skewline.features.observations import Observations
from skewline.messages.layout import Derivation, Layout
from skewline.names import Path, PathIndex

_MIN_SINGLE_ITEM_FRACTION = 0.95


def find_rejected_derivations(observations: Observations, previous: Layout) -> set[Path]:
    """Return the derived paths that a layout neither uses nor lists."""
    live_values = observations.live.by_path
    derivations = {p: d for p, d in observations.live.derivations.items() if p in live_values}
    lengths_by_list = {
        get_argument_path(derivation): [n for n in live_values[path] if type(n) is int and n]
        for path, derivation in derivations.items()
        if derivation.function == "length"
    }
    multi_item_fractions = {
        path: 1 - lengths.count(1) / len(lengths) if lengths else 0.0
        for path, lengths in lengths_by_list.items()
    }
    # In `{"name": "cvv", "value": "123"}`, the name decides whether the value may be kept.
    argument_paths = list(dict.fromkeys(map(get_argument_path, derivations.values())))
    name_paths = EventRedactor([], is_stateless=True).select_storable_paths(argument_paths)

    def is_selected(path: Path, derivation: Derivation) -> bool:
        function, source_path, keys, item_keys = derivation
        if name_paths.get(get_argument_path(derivation), True):
            return False
        # The first item stands for a list only if that nearly always has one item.
        if any(
            multi_item_fractions.get((*source_path, *keys[:depth]), 0)
            > 1 - _MIN_SINGLE_ITEM_FRACTION
            for depth in range(len(keys))
        ):
            return False
        if function == "value":
            return True
        values = [*live_values[path], *observations.fraud_values.get(path, [])]
        is_optional = len(live_values[path]) < observations.live.event_count
        if not is_optional and values.count(values[0]) == len(values):
            return False
        if function == "domain":
            return 2 * len(live_values[path]) > len(
                live_values.get(get_address_path(derivation), ())
            )
        # The sum of a single item would repeat that item's field.
        return not item_keys or multi_item_fractions.get((*source_path, *keys), 0) > 0

    selected_paths = {
        path for path, derivation in derivations.items() if is_selected(path, derivation)
    }
    # A derivation that only labelled events have would be listed as a field of the event.
    label_only_paths = {
        p for p in observations.paths if p not in live_values and p[-1].endswith("()")
    }
    # An amount keeps its currency factors when a later sample has only one currency.
    previous_paths = PathIndex(field.path for field in previous.features)
    single_currency_paths = {
        path
        for path in filter(is_currency_path, live_values)
        if len({*map(str, live_values[path] + observations.fraud_values.get(path, []))}) < 2
        and not previous_paths.resolve(path)
    }
    return (derivations.keys() - selected_paths) | label_only_paths | single_currency_paths
