import os

import pytest

from skewline.schema_registry.connect import create_wire_decoder
from skewline.settings.schema_registry import SchemaRegistrySettings
from tests.schema_registry.producers import RecordSerializer
from tests.schema_registry.server import RegistryServer


def create_decoder(url, **settings):
    settings = {f"schema_registry_{name}": value for name, value in settings.items()}
    return create_wire_decoder(SchemaRegistrySettings(schema_registry_url=url, **settings))


@pytest.fixture
def server():
    with RegistryServer() as running_server:
        yield running_server


@pytest.fixture(scope="module")
def registry_url():
    """TEST_SCHEMA_REGISTRY_URL selects a real registry, in which the tests create subjects."""
    if url := os.environ.get("TEST_SCHEMA_REGISTRY_URL"):
        yield url
        return
    with RegistryServer() as running_server:
        yield running_server.url


@pytest.fixture(scope="module")
def serializer(registry_url):
    return RecordSerializer(registry_url)


@pytest.fixture(scope="module")
def decoder(registry_url):
    return create_decoder(registry_url)
