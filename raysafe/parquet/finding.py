"""Which files of a folder are Parquet, and whether they may be read as plain files."""

import logging
import posixpath
import re
from collections.abc import Sequence

from pyarrow import fs

from raysafe.corpus.request import Request
from raysafe.errors import FileError, MissingFileError
from raysafe.messages import counted, listed, printable, redact
from raysafe.stores.files import File
from raysafe.stores.store import Store

logger = logging.getLogger("raysafe")

_SUFFIXES = (".parquet", ".parq", ".pq")
_BARE_NAME = re.compile(r"[^.]+(\.c\d{3})?")  # Spark ends the files of a Hive table so.
_MAGIC = b"PAR1"
# By the folder in which a kind of table keeps its log: its name, and the call that reads it.
_TABLES = {
    "_delta_log": ("a Delta", "deltalake.DeltaTable(path).to_pyarrow_dataset()"),
    ".hoodie": ("a Hudi", "ray.data.read_hudi"),
    "metadata": ("an Iceberg", "ray.data.read_iceberg"),
}


def parquet_files(request: Request) -> list[File]:
    """Hive's files have no suffix, so such a file counts if it starts as Parquet."""
    store, paths, _ = request.location
    found, named = request.stored_files(request.finder()), set(paths)
    _refuse_tables(store, [file for file in found if file.path not in named])

    def is_parquet(file: File) -> bool:
        name = posixpath.basename(file.name).lower()
        if file.path in named or name.endswith(_SUFFIXES) or request.options.file_extensions:
            return True
        if not _BARE_NAME.fullmatch(name):  # Such as a.parquet.tmp, which would double rows.
            return False
        return file.size > len(_MAGIC) and _first_bytes(store, file) == _MAGIC

    files, others = [], []
    for file, is_such in zip(found, store.each(is_parquet, found), strict=True):
        if is_such:
            files.append(file)
        else:
            others.append(file.name)
    if not files:
        seen = f" Left out: {listed(others)}." if others else ""
        raise MissingFileError(f"No Parquet files in {listed(map(redact, paths))}.{seen}")
    if others:
        logger.warning(
            "Left out %s of other types: %s.", counted(len(others), "file"), listed(others, 3)
        )
    return request.choose_files(files)


def _first_bytes(store: Store, file: File) -> bytes:
    return store.call("read", file.path, lambda: store.try_open(file).read(0, len(_MAGIC)))


def _refuse_tables(store: Store, files: Sequence[File]) -> None:
    """A table's folder also holds files that its log has removed."""
    folders: set[str] = set()
    for folder in {posixpath.dirname(file.path) for file in files}:
        folder = store.real_path(folder)
        while folder not in folders and folder.strip("/"):
            folders.add(folder)
            folder = posixpath.dirname(folder)
    logs = [posixpath.join(folder, name) for folder in sorted(folders) for name in _TABLES]
    for log, is_there in zip(logs, store.each(lambda log: _is_log(store, log), logs), strict=True):
        if is_there:
            folder, name = posixpath.split(log)
            kind, call = _TABLES[name]
            raise FileError(
                f"{printable(redact(folder))} is {kind} table, and only its log says which of its "
                f"files count. Read it with {call}."
            )


def _is_log(store: Store, path: str) -> bool:
    try:
        if store.find(path) != fs.FileType.Directory:
            return False
        if posixpath.basename(path) != "metadata":
            return True
        return any(".metadata.json" in file.path for file in store.list(path, False).files)
    except FileError:  # The right to read a folder includes none to those above it.
        return False
