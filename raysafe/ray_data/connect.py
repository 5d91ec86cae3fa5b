"""Start or join Ray for the command line, with Ray's own chatter turned down."""

import contextlib
import logging
import socket
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

import ray

from raysafe.errors import OptionError
from raysafe.messages import printable

_CONNECT_SECONDS = 10
_init_args: dict[str, Any] = {}


def ensure_ray() -> None:
    """Start Ray when it is first needed, as Ray Data itself does."""
    if not ray.is_initialized():
        ray.init(**_init_args)


@contextlib.contextmanager
def quiet_ray(address: str | None) -> Iterator[None]:
    """Without an address, a local Ray starts only if the work needs one."""
    _init_args.update(address=address or "local", logging_level=logging.ERROR)
    was_running = ray.is_initialized()
    try:
        if address is None:
            _init_args["include_dashboard"] = False
        else:
            _connect(address)
        yield
    finally:
        _init_args.clear()
        if not was_running:
            ray.shutdown()


def _connect(address: str) -> None:
    """Ray would wait many minutes for a port that nobody listens on."""
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port is not None:
            socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
        ensure_ray()
    except (OSError, ValueError, RuntimeError) as error:
        raise OptionError(printable(f"Cannot reach a Ray cluster at {address}: {error}")) from None
