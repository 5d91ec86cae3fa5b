"""Write files so that a repeated or interrupted attempt leaves no partial one in sight."""

import contextlib
import io
import os
import tempfile
import uuid
from collections.abc import Iterator

from raysafe.errors import RaySafeError
from raysafe.io.local import LocalStore
from raysafe.io.retries import file_error
from raysafe.io.store import Store


def put(store: Store, path: str, data: bytes) -> None:
    store.publish(io.BytesIO(data), path)


@contextlib.contextmanager
def writing(store: Store, path: str, is_hidden: bool = False) -> Iterator[str]:
    """The name of a local file, which becomes `path` only if the block ends well.

    A remote file waits on the local disk, so that a failed upload can be tried again. `is_hidden`:
    no reader looks at `path`, so it may be seen in part.
    """
    is_local = isinstance(store, LocalStore)
    final = store.root + path if isinstance(store, LocalStore) else ""
    folder = os.path.dirname(final) if is_local else tempfile.gettempdir()
    local = os.path.join(folder, f".raysafe-{uuid.uuid4().hex}.tmp")
    try:
        yield local
        if is_local:
            os.replace(local, final)
        else:
            with open(local, "rb") as content:
                (store.upload if is_hidden else store.publish)(content, path)
    except OSError as error:
        raise (
            error if isinstance(error, RaySafeError) else file_error("write", path, error)
        ) from None
    finally:
        with contextlib.suppress(OSError):
            os.unlink(local)
