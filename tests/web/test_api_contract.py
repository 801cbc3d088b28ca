"""Checks the review API against its own OpenAPI document, with generated requests."""

import httpx
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from skewline.bus.memory import MemoryBus
from tests.support.review_server import ReviewServerHarness

TOKEN = "0123456789abcdef"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


@pytest.fixture(scope="module")
def api_schema():
    review_server = ReviewServerHarness(MemoryBus(), "skewline")
    review_server.publish_queries({"a": 0.9, "b": 0.5}, event={"a": {"b": [1, None]}})
    address = review_server.start(review_tokens=f"day:{TOKEN}")
    config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
    yield schemathesis.openapi.from_url(f"{address}/openapi.json", config=config)
    review_server.stop()


def test_unsupported_method_returns_405(api_schema):
    for path, method in (("/api/labels", "GET"), ("/api/status", "POST")):
        response = httpx.request(
            method, api_schema.get_base_url().rstrip("/") + path, headers=HEADERS
        )
        assert (response.status_code, "allow" in response.headers) == (405, True)


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@settings(max_examples=settings.default.max_examples // 4, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_api_conforms_to_its_openapi_document(api_schema, mode, data):
    case = data.draw(api_schema.as_strategy(generation_mode=mode))
    case.call_and_validate(headers=HEADERS)
