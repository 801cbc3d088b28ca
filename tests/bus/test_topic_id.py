from contextlib import closing

import pytest
from confluent_kafka.admin import AclBinding, AdminClient

from skewline.bus.connect import connect
from skewline.bus.port import BusError
from skewline.bus.provision import ensure_topic
from skewline.bus.topic_id import format_topic_id
from skewline.errors import SkewlineError
from skewline.settings.connection import ConnectionSettings
from tests.broker import Broker, describe_missing_tools, find_free_port
from tests.support.recreation import recreate_topic
from tests.support.requirements import skip_if_missing
from tests.support.topics import wait_until, write_records


@pytest.fixture(scope="module")
def acl_broker(tmp_path_factory):
    skip_if_missing(describe_missing_tools())
    properties = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        # A resource without any ACL stays accessible, which the tests need for their setup.
        "allow.everyone.if.no.acl.found": "true",
    }
    with Broker(tmp_path_factory.mktemp("acl"), properties=properties) as broker:
        yield broker


def allow_describe(broker, topic, principal):
    admin_client = AdminClient({"bootstrap.servers": broker.address})
    binding = AclBinding("TOPIC", topic, "LITERAL", principal, "*", "DESCRIBE", "ALLOW")
    admin_client.create_acls([binding])[binding].result(30)


def has_authorization_error(function, topic):
    try:
        function(topic)
    except SkewlineError as error:
        return "ACLs do not allow" in str(error)
    return False


def test_format_is_url_safe_and_zero_id_is_none():
    assert format_topic_id(b"\xff" * 15 + b"\xfb") == "_" * 20 + "-w"
    assert format_topic_id(bytes(16)) is None


def test_topic_id_matches_partition_metadata_file(kafka, broker, name):
    ensure_topic(kafka, name, 1, {})
    # An append makes the broker flush partition.metadata.
    write_records(kafka, name, [b"a"])
    metadata_file = broker.directory / "data" / f"{name}-0" / "partition.metadata"
    assert metadata_file.read_text().split()[-1] == kafka.get_topic_id(name)


def test_topic_id_is_current_after_recreation_by_another_client(kafka, broker, name):
    ensure_topic(kafka, name, 1, {})
    old_topic_id = kafka.get_topic_id(name)
    with closing(connect(ConnectionSettings(brokers=broker.address))) as other_bus:
        recreate_topic(other_bus, broker.address, name)
        assert kafka.get_topic_id(name) == other_bus.get_topic_id(name) != old_topic_id


def test_topic_id_requires_only_describe_acl(acl_broker, client, name):
    with closing(connect(ConnectionSettings(brokers=acl_broker.address, client=client))) as bus:
        ensure_topic(bus, name, 1, {})
        expected_topic_id = bus.get_topic_id(name)
        allow_describe(acl_broker, name, "User:other")
        wait_until(lambda: has_authorization_error(bus.get_topic_id, name))
        allow_describe(acl_broker, name, "User:ANONYMOUS")
        wait_until(lambda: not has_authorization_error(bus.get_topic_id, name))
        assert bus.get_topic_id(name) == expected_topic_id
        assert has_authorization_error(bus.get_topic_config, name)


def test_unreachable_broker_raises_bus_error(client):
    address = f"127.0.0.1:{find_free_port()}"
    with pytest.raises(BusError, match=f"no Kafka broker is reachable at {address}"):
        connect(ConnectionSettings(brokers=address, client=client)).get_topic_id("any")
