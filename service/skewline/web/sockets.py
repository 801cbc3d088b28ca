"""Creates listening TCP sockets."""

import socket

ALL_INTERFACES = "::"


def create_listener(host: str, port: int) -> socket.socket:
    """Listen on `host` and `port`. ALL_INTERFACES is dual-stack if supported, else IPv4 only."""
    if host == ALL_INTERFACES and not socket.has_dualstack_ipv6():
        host = "0.0.0.0"
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    listener = socket.create_server(
        (host, port), family=family, dualstack_ipv6=host == ALL_INTERFACES
    )
    # Accepted sockets inherit TCP_NODELAY. Without it, each response stalls for 40 ms between its
    # headers and its body.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
