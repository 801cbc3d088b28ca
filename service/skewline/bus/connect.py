"""Selects the Kafka client and creates its adapter."""

from importlib.util import find_spec

from skewline.bus.port import Bus
from skewline.errors import SkewlineError
from skewline.settings.connection import ConnectionSettings


def resolve_client_name(settings: ConnectionSettings) -> str:
    is_confluent_installed = find_spec("confluent_kafka") is not None
    if settings.client == "confluent" and not is_confluent_installed:
        raise SkewlineError(
            "--client is confluent, but confluent-kafka is not installed; "
            "install skewline's `fast` extra"
        )
    return settings.client or ("confluent" if is_confluent_installed else "kafka-python")


def connect(settings: ConnectionSettings) -> Bus:
    """Sends no request until the first call on the returned bus."""
    if resolve_client_name(settings) == "confluent":
        from skewline.bus.confluent.bus import ConfluentBus

        return ConfluentBus(settings)
    from skewline.bus.kafka_python.bus import KafkaPythonBus

    return KafkaPythonBus(settings)
