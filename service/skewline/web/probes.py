"""Serves /metrics, /healthz and /readyz. No response contains event data."""

import socket
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler

from prometheus_client import CollectorRegistry, ProcessCollector, make_wsgi_app
from prometheus_client.exposition import ThreadingWSGIServer

from skewline.errors import SkewlineError
from skewline.runtime.monitor import Monitor
from skewline.web.exposition import MetricsCollector
from skewline.web.sockets import ALL_INTERFACES, create_listener


class _QuietHandler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, format: str, *args: Any) -> None:
        """Disable the access log, which would otherwise get one line per scrape."""


class _ProbeServer(ThreadingWSGIServer):
    def __init__(self, listener: socket.socket, app: Any) -> None:
        super().__init__(("", 0), _QuietHandler, bind_and_activate=False)
        self.socket.close()
        self.socket, self.server_name, self.server_port = listener, "", listener.getsockname()[1]
        self.setup_environ()
        self.set_app(app)


@contextmanager
def serve_probes(port: int, monitor: Monitor, name: str, roles: Collection[str]) -> Iterator[int]:
    """Yield the bound port, which the operating system assigns if `port` is 0."""
    registry = CollectorRegistry()
    registry.register(MetricsCollector(monitor, name, roles))
    ProcessCollector(registry=registry)
    metrics_app = make_wsgi_app(registry)
    probes = {"/healthz": monitor.get_liveness_error, "/readyz": monitor.get_readiness_error}

    def handle_request(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return metrics_app(environ, start_response)
        if path in probes:
            probe_error = probes[path]()
            status, body = (
                ("503 Service Unavailable", probe_error) if probe_error else ("200 OK", "ok")
            )
        else:
            status, body = "404 Not Found", "try /metrics, /healthz or /readyz"
        start_response(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{body}\n".encode()]

    try:
        server = _ProbeServer(create_listener(ALL_INTERFACES, port), handle_request)
    except OSError as error:
        raise SkewlineError(
            f"cannot listen on port {port} ({error.strerror}); choose another --port"
        ) from None
    threading.Thread(target=server.serve_forever, name="probes", daemon=True).start()
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()
