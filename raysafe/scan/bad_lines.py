"""When bad lines stop a read, and the files that keep them."""

import base64
import contextlib
import hashlib
import json
import posixpath
import re
import tempfile
from collections.abc import Callable, Iterator
from typing import NamedTuple

from raysafe.advice import as_python, cure, option
from raysafe.decode.records import BadLine
from raysafe.errors import DataError
from raysafe.messages import counted, place
from raysafe.options import Options
from raysafe.policies import OnBadLines
from raysafe.stores.files import File
from raysafe.stores.retries import retried
from raysafe.stores.store import Store

FORMAT_VERSION = 1
_HELD_BYTES = 8 << 20
_FILE_NAME = re.compile(r"bad-[0-9a-f]{16}-\d{15}\.jsonl")


def refusal(bad: BadLine, options: Options, has_rows: bool) -> DataError:
    """The error for a line that may not be skipped, or for the first of too many.

    Without `has_rows`, skipping is not advised, since it would leave nothing.
    """
    where = f"{place(bad.file, bad.line, bad.offset)}: {bad.cause}."
    if options.on_bad_lines is OnBadLines.ERROR and not has_rows:
        return DataError(where)
    if options.on_bad_lines is OnBadLines.ERROR:
        return DataError(f"{where} Repair the line, or pass {cure(on_bad_lines='skip')}.")
    limit = counted(int(options.allowed_bad_lines), "bad line")
    return DataError(
        f"More than {limit}, the limit set by {option('max_bad_lines')}. One is {where}"
    )


def is_kept_lines_file(name: str) -> bool:
    return bool(_FILE_NAME.fullmatch(name))


class BadLinesFolder(NamedTuple):
    """The folder for bad lines. Each range has a file of its own, so a retry rewrites it."""

    store: Store
    folder: str

    def owns(self, path: str) -> bool:
        folder, name = posixpath.split(path)
        if not is_kept_lines_file(name):
            return False
        return self.store.real_path(folder) == self.store.real_path(self.folder)

    @contextlib.contextmanager
    def open(self, file: File, start: int) -> Iterator[Callable[[BadLine, bytes], object]]:
        """Nothing reaches the folder before the range ends, so a killed task leaves no trace."""
        name = file.path
        if file.stored.source_id is not None:
            name = file.stored.source_id + name.removeprefix(file.stored.path)
        source = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:16]
        path = posixpath.join(self.folder, f"bad-{source}-{start:015}.jsonl")
        with tempfile.SpooledTemporaryFile(_HELD_BYTES) as held:
            yield lambda bad, data: retried("write", path, lambda: held.write(_record(bad, data)))
            if held.tell():
                self.store.publish(held, path)


def _record(bad: BadLine, data: bytes) -> bytes:
    content: dict[str, str | None] = {"text": None, "base64": None}
    try:
        content["text"] = data[: bad.size].decode()
    except UnicodeDecodeError:
        content["base64"] = base64.b64encode(data[: bad.size]).decode()
    bad = bad._replace(cause=as_python(bad.cause))
    return json.dumps({"version": FORMAT_VERSION, **bad.to_dict(), **content}).encode() + b"\n"
