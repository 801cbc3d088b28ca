"""`make kafka`: runs a broker on localhost until Ctrl-C, then deletes its data."""

import contextlib
import signal
import socket
import sys
import tempfile

from tests.broker import Broker, describe_missing_tools


def main(port):
    if error_message := describe_missing_tools():
        sys.exit(f"Error: {error_message}.")
    with socket.socket() as probe_socket:
        if probe_socket.connect_ex(("127.0.0.1", port)) == 0:
            sys.exit(f"Error: port {port} is in use; try `make kafka PORT={port + 1}`.")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        contextlib.suppress(KeyboardInterrupt),
        tempfile.TemporaryDirectory() as directory,
        Broker(directory, port) as broker,
    ):
        print(f"Kafka is listening on localhost:{port}. Ctrl-C stops it.", flush=True)
        broker.process.wait()


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 9092)
