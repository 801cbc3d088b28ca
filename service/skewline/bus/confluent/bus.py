"""`port.Bus` for confluent-kafka."""

import struct
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

from skewline.bus import errors as bus_errors
from skewline.bus import port
from skewline.bus.broker_bus import BrokerBus
from skewline.bus.confluent.config import ClientConfigs
from skewline.bus.confluent.consumer import ConfluentConsumer
from skewline.bus.confluent.errors import diagnose_connection_error, translate_errors
from skewline.bus.confluent.producer import ConfluentProducer
from skewline.bus.topic_id import format_topic_id
from skewline.errors import SkewlineError
from skewline.messages.topics import Topics
from skewline.settings.connection import ConnectionSettings

_UNKNOWN_TOPIC_ERRORS = ("UNKNOWN_TOPIC_OR_PART", "TOPIC_EXCEPTION")
_CONNECTION_ERRORS = ("_TIMED_OUT", "_TRANSPORT")


class ConfluentBus(BrokerBus):
    def __init__(self, settings: ConnectionSettings) -> None:
        super().__init__(settings)
        self._configs = ClientConfigs(settings, self.timeouts, self._tokens)
        self._has_used_transactions = False
        # Creating a client validates the options, but it would also request a token.
        self._admin = None if self._tokens else self._create_admin_client()

    def get_broker_count(self) -> int:
        with self._use_admin_client("list the brokers") as client:
            # Without a topic, the response would describe every topic of the cluster.
            return len(self._list_topic(client, Topics(self._settings.name).models).brokers)

    def create_consumer(self, topic: str, group: str | None = None) -> port.Consumer:
        # librdkafka requires group.id even for a consumer that never joins or commits.
        group = group or f"{self._settings.name}.reader"
        client = self._create_client(Consumer, self._configs.build_consumer_config(group))
        return ConfluentConsumer(client, topic, group, self.timeouts)

    def create_transactional_producer(self, transactional_id: str) -> port.TransactionalProducer:
        producer = self._create_producer(transactional_id)
        try:
            producer.init_transactions(transactional_id)
        except bus_errors.CoordinatorTimeoutError:
            if not self._has_used_transactions:
                self._check_transaction_support(transactional_id)
            raise
        self._has_used_transactions = True
        return producer

    def create_writer(self) -> port.Writer:
        return self._create_producer(None)

    def close(self) -> None:
        self._admin = None

    def _check_transaction_support(self, transactional_id: str) -> None:
        """librdkafka retries a refused coordinator lookup silently, so ask the other client."""
        from skewline.bus.kafka_python.bus import KafkaPythonBus

        settings = self._settings.omit_client_options()
        try:
            KafkaPythonBus(settings).create_transactional_producer(transactional_id).close()
        except bus_errors.UnsupportedClusterError:
            raise
        except port.BusError, SkewlineError:
            # Without the client options, the connection itself can fail.
            return

    def _list_topic(self, client: Any, topic: str) -> Any:
        return client.list_topics(topic, self.timeouts.connect_seconds)

    def _request_replica_counts(self, topic: str) -> list[int] | None:
        with self._use_admin_client(f"describe the topic {topic}") as client:
            metadata = self._list_topic(client, topic).topics[topic]
        if metadata.error and metadata.error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
            raise bus_errors.AuthorizationError(f"describe the topic {topic}")
        return [len(partition.replicas) for partition in metadata.partitions.values()] or None

    def _request_topic_id(self, topic: str) -> str | None:
        with self._use_admin_client(f"describe the topic {topic}") as client:
            futures = client.describe_topics(
                TopicCollection([topic]), request_timeout=self.timeouts.connect_seconds
            )
            if (description := self._get_topic_result(futures[topic])) is None:
                return None
        # str(topic_id) is standard base64, whereas Kafka uses the URL-safe alphabet.
        high_bits = description.topic_id.get_most_significant_bits()
        low_bits = description.topic_id.get_least_significant_bits()
        return format_topic_id(struct.pack(">qq", high_bits, low_bits))

    def _request_topic_config(self, topic: str) -> Mapping[str, str | None] | None:
        with self._use_admin_client(f"describe the configuration of {topic}") as client:
            [future] = client.describe_configs(
                [ConfigResource("topic", topic)], request_timeout=self.timeouts.connect_seconds
            ).values()
            entries = self._get_topic_result(future)
        return None if entries is None else {name: entry.value for name, entry in entries.items()}

    def _request_creation(
        self,
        topic: str,
        partition_count: int,
        config: Mapping[str, str],
        replica_count: int,
        validate_only: bool,
    ) -> tuple[int, str | None]:
        new_topic = NewTopic(topic, partition_count, replica_count, config=dict(config))
        timeout_seconds = self.timeouts.request_seconds
        with self._use_admin_client(f"create the topic {topic}") as client:
            try:
                client.create_topics([new_topic], validate_only=validate_only)[topic].result(
                    timeout_seconds
                )
            except KafkaException as exception:
                # The client's own errors have codes below that of the broker's unknown error.
                if (error := exception.args[0]).code() < KafkaError.UNKNOWN:
                    raise
                return error.code(), error.str()
        return KafkaError.NO_ERROR, None

    def _get_topic_result(self, future: Any) -> Any:
        """Returns None if the broker does not know the topic."""
        try:
            return future.result(self.timeouts.request_seconds)
        except KafkaException as exception:
            if exception.args[0].name() not in _UNKNOWN_TOPIC_ERRORS:
                raise
            return None

    @contextmanager
    def _use_admin_client(self, action: str) -> Iterator[Any]:
        """Discards the client after a failure, since it would use the same broker again."""
        try:
            self._require_token()
            client, recent_errors = self._admin = self._admin or self._create_admin_client()
            with translate_errors(action):
                try:
                    yield client
                except KafkaException as exception:
                    if exception.args[0].name() not in _CONNECTION_ERRORS:
                        raise
                    client.poll(0)
                    self._require_token()
                    raise diagnose_connection_error(self._settings, list(recent_errors)) from None
                client.poll(0)
                recent_errors.clear()
        except bus_errors.AuthorizationError:
            raise
        except port.BusError, SkewlineError:
            self._admin = None
            raise

    def _create_admin_client(self) -> tuple[Any, deque[KafkaError]]:
        recent_errors: deque[KafkaError] = deque(maxlen=10)
        config = self._configs.build_config({"error_cb": recent_errors.append})
        return self._create_client(AdminClient, config), recent_errors

    def _create_producer(self, transactional_id: str | None) -> ConfluentProducer:
        client = self._create_client(
            Producer, self._configs.build_producer_config(transactional_id)
        )
        return ConfluentProducer(client, self.timeouts.request_seconds)

    def _create_client(self, client_class: Any, config: dict[str, Any]) -> Any:
        self._require_token()
        try:
            return client_class(config)
        except KafkaException as exception:
            if (error := exception.args[0]).code() == KafkaError.SASL_AUTHENTICATION_FAILED:
                raise port.BusError(f"could not get a token: {error.str()}") from None
            raise SkewlineError(
                f"a TLS file or client option is not valid: {error.str()}"
            ) from None
