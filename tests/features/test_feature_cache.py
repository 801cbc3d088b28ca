import json
from unittest.mock import patch

import numpy as np

from skewline.features.decoder import Decoder
from skewline.features.feature_cache import FeatureCache
from skewline.messages.layout import Field, Layout
from skewline.messages.stored_event import StoredEvent

EVENTS = [StoredEvent(json.dumps({"x": index}).encode()) for index in range(6)]


def create_decoder(centre):
    return Decoder(Layout(fields=(Field(name="x", path=("x",), kind="number", centre=centre),)))


def test_only_new_events_are_decoded_while_the_fields_are_equal():
    cache, decoder = FeatureCache(), create_decoder(0)
    cache.decode_features(create_decoder(0), EVENTS[:4])
    events = [EVENTS[5], EVENTS[2], EVENTS[0], EVENTS[2]]
    expected = decoder.decode_features(events)
    with patch.object(decoder, "decode_features", wraps=decoder.decode_features) as decode:
        np.testing.assert_array_equal(cache.decode_features(decoder, events), expected)
    decode.assert_called_once_with([EVENTS[5]])


def test_changed_fields_invalidate_every_row():
    cache, decoder = FeatureCache(), create_decoder(3)
    cache.decode_features(create_decoder(0), EVENTS)
    np.testing.assert_array_equal(
        cache.decode_features(decoder, EVENTS), decoder.decode_features(EVENTS)
    )
