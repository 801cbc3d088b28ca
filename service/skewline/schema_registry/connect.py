"""Selects the wire decoder. The registry's libraries are optional, and slow to import."""

from collections.abc import Callable

from skewline.errors import SkewlineError
from skewline.events.wire_format import WireDecoder
from skewline.settings.schema_registry import NO_REGISTRY, SchemaRegistrySettings


def create_wire_decoder(
    settings: SchemaRegistrySettings, on_request: Callable[[], None] = lambda: None
) -> WireDecoder:
    """Sends no request. The decoder calls `on_request` before each one."""
    if settings.schema_registry_url in (None, NO_REGISTRY):
        return WireDecoder(stops_on_binary=settings.schema_registry_url is None)
    try:
        from skewline.schema_registry.client import RegistryClient
        from skewline.schema_registry.decoder import RegistryDecoder
    except ModuleNotFoundError as error:
        raise SkewlineError(
            f"--schema-registry-url is set, but the module {error.name} is not installed; "
            "install skewline's `registry` extra"
        ) from None
    return RegistryDecoder(RegistryClient(settings, on_request))
