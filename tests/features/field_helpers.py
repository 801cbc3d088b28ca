"""Builds layouts and features from events that are given as dictionaries."""

from skewline.features.decoder import Decoder
from skewline.features.layout_inference import infer_layout
from skewline.messages.layout import Layout
from skewline.settings.learning import FieldSettings
from tests.support.pipeline import encode_values


def build_events(**columns):
    lists = [column if type(column) is list else column.tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True)]


def build_layout(events, *, frauds=(), genuine=(), imported=(), previous=None, **settings):
    fields = infer_layout(
        encode_values(events),
        FieldSettings(**settings),
        frauds=encode_values(frauds),
        genuine=encode_values(genuine),
        imported=encode_values(imported),
        previous=previous,
    )
    return Layout.model_validate_json(Layout(fields=fields).encode())


def get_field(layout, name):
    return next(field for field in layout.fields if field.name == name)


def get_kinds(layout):
    return {field.name: field.exclusion_reason or field.kind for field in layout.fields}


def decode_events(layout, events):
    return Decoder(layout).decode(encode_values(events))
