from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from skewline.bus.connect import connect
from skewline.bus.provision import ensure_topic
from skewline.settings.connection import ConnectionSettings
from tests.broker import Broker, describe_missing_tools
from tests.conftest import CLIENTS
from tests.support.payments import PaymentGenerator
from tests.support.processes import ServiceProcess
from tests.support.requirements import skip_if_missing
from tests.support.topics import wait_until, write_records


def test_broker_outage_fails_readiness_limits_warnings_and_does_not_block_shutdown(tmp_path):
    """Runs one deployment per client, so that they share the broker and its outage."""
    skip_if_missing(describe_missing_tools())
    payments = PaymentGenerator()

    def send_events():
        with closing(connect(ConnectionSettings(brokers=broker.address))) as bus:
            ensure_topic(bus, "events", 1, {})
            write_records(bus, "events", payments(1000))

    def start_service(client):
        options = ["--brokers", broker.address, "--client", client, "--name", client]
        options += ["--events", "events", "--review-port", 0]
        return exit_stack.enter_context(ServiceProcess(tmp_path / f"{client}.log", *options))

    def check_each_service(check):
        """Run `check` concurrently, so that neither client's timeouts delay the other's check."""
        with ThreadPoolExecutor() as executor:
            futures = {client: executor.submit(check, services[client]) for client in CLIENTS}
        for client, future in futures.items():
            if error := future.exception():
                error.add_note(f"client={client}, log:\n{services[client].log}")
                raise error

    with Broker(tmp_path) as broker, ExitStack() as exit_stack:
        send_events()
        services = {client: start_service(client) for client in CLIENTS}
        check_each_service(wait_for_first_scores)
        broker.kill()
        check_each_service(check_outage_is_reported)
        broker.start()
        check_each_service(lambda service: wait_until(service.is_ready))
        send_events()
        check_each_service(check_scoring_resumes)
        broker.kill()
        check_each_service(ServiceProcess.stop)


def wait_for_first_scores(service):
    wait_until(lambda: service.is_ready() and service.get_metric("events_scored_total") == 1000)


def check_outage_is_reported(service):
    wait_until(lambda: "Kafka is unreachable" in service.log)
    wait_until(lambda: service.get_metric("broker_up") == 0)
    assert (service.get_status("/healthz"), service.get_status("/readyz")) == (200, 503)


def check_scoring_resumes(service):
    wait_until(lambda: service.get_metric("events_scored_total") == 2000)
    assert service.log.count("WARNING") < 12
