import pytest

from tests.features.test_layout_inference import build_layout, get_field_kinds

PRIVATE_TEXTS = [
    "ring@mail.example",
    "Ann <ann@mail.example>",
    "4111111111111111",
    "GB82WEST12345698765432",
]


@pytest.mark.parametrize("text", PRIVATE_TEXTS)
def test_private_text_is_neither_category_nor_field_name(text):
    events = [{"payer": ["shop", "app", text][n % 3], "seen": {text: n % 5}} for n in range(90)]
    layout = build_layout(events, frauds=[{"payer": text}] * 5)
    assert list(layout.features[0].category_frequencies) == ["app", "shop"]
    assert text not in layout.model_dump_json()


def test_field_of_addresses_is_excluded_even_if_declared_category():
    events = [{"payer": f"user{n % 3}@mail.example" if n % 9 else "none"} for n in range(90)]
    layout = build_layout(events, category=["payer"])
    assert get_field_kinds(layout) == {"payer": "e-mail addresses or account numbers"}
