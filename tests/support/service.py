"""Runs the service's roles on threads of the test process."""

from contextlib import contextmanager

from skewline.runtime.service import Service
from skewline.settings.commands import RunSettings


@contextmanager
def run_service(bus, name, **settings):
    """Leaving the block raises the exception that stopped a role, if any."""
    defaults = {"brokers": "unused:1", "name": name, "events": name, "id": "id", "budget": "2%"}
    service = Service(bus, RunSettings(**defaults | settings))
    service.start()
    try:
        yield service
    finally:
        service.drain()


def is_ready(service):
    return service.monitor.get_readiness_error() is None


def get_gauge(service, metric, label=""):
    return service.monitor.get_metrics().gauges.get(metric, {}).get(label)
