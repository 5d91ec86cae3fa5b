"""Start Ray for the library, or join a cluster for the command, without Ray's own chatter."""

import contextlib
import logging
import signal
import socket
from collections.abc import Iterator
from urllib.parse import urlsplit

import ray

from raysafe.errors import OptionError
from raysafe.messages import printable

_CONNECT_SECONDS = 10


def ensure_ray() -> None:
    """Start Ray when it is first needed, as Ray Data itself does."""
    if not ray.is_initialized():
        ray.init()


@contextlib.contextmanager
def quiet_ray(address: str) -> Iterator[None]:
    """Join a cluster for one job. Ray sets a handler for SIGTERM, which is taken back after it."""
    was_running, handler = ray.is_initialized(), signal.getsignal(signal.SIGTERM)
    try:
        _connect(address)
        yield
    finally:
        if not was_running:
            ray.shutdown()
        if handler is not None and signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


def _connect(address: str) -> None:
    """Ray would wait many minutes for a port that nobody listens on."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port is not None:
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
        if not ray.is_initialized():
            ray.init(address, logging_level=logging.ERROR)
    except (OSError, ValueError, RuntimeError) as error:
        raise OptionError(printable(f"Cannot reach a Ray cluster at {address}: {error}")) from None
