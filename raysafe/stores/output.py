"""Write files so that a repeated or interrupted attempt leaves no partial one in sight."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import IO

from raysafe.errors import RaySafeError
from raysafe.stores.local import LocalStore
from raysafe.stores.retries import file_error
from raysafe.stores.store import Store


def put(store: Store, path: str, data: bytes) -> None:
    store.publish(io.BytesIO(data), path)


@contextlib.contextmanager
def writing(store: Store, path: str) -> Iterator[IO[bytes]]:
    """A local file whose content is at `path` once the block has ended well.

    No reader may look at `path`, since it can be seen in part. A remote file waits on the local
    disk, so that a failed upload can be tried again. It has no name there: no other user can
    open it, and a kill leaves nothing behind.
    """
    with write_errors(path):
        if isinstance(store, LocalStore):
            with open(store.root + path, "w+b") as file:
                yield file
        else:
            with tempfile.TemporaryFile() as file:
                yield file
                store.upload(file, path)


@contextlib.contextmanager
def write_errors(path: str) -> Iterator[None]:
    """Turn the system's errors, such as a full disk, into a `FileError`."""
    try:
        yield
    except RaySafeError:
        raise
    except OSError as error:
        raise file_error("write", path, error) from None
