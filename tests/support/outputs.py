"""An input and an output on any store, conversions between them, and simulated kills."""

import contextlib
import json
import posixpath
import uuid
from unittest import mock

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

import raysafe
from raysafe.convert.migrations.versions import load_manifest
from raysafe.convert.run import convert
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.options import Options, checked
from raysafe.policies import OnChangedSource, OnKnownText, OnMixedTypes, Policies
from raysafe.stores.paths import resolve
from raysafe.stores.store import Store
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.parquet import Parquet
from raysafe.write.mode import Mode
from raysafe.write.outputs import OutputKind
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction
from tests.support.reading import jsonl

STORES = ["local", "s3", "s3fs", "azure", "adlfs", "gcs"]


class Site:
    """A folder of its own on one store. `plain` is a pyarrow filesystem on the same store."""

    def __init__(self, top, filesystem, plain):
        self.top, self.filesystem, self.plain = str(top), filesystem, plain

    def another(self):
        return Site(f"{self.top}-{uuid.uuid4().hex[:8]}", self.filesystem, self.plain)

    def location(self, name):
        return resolve(f"{self.top}/{name}", self.filesystem)

    def put(self, name, content):
        if isinstance(self.plain, fs.LocalFileSystem):
            self.plain.create_dir(posixpath.dirname(f"{self.top}/{name}"))
        with self.plain.open_output_stream(f"{self.top}/{name}", None) as out:
            out.write(content if isinstance(content, bytes) else jsonl(content))

    def get(self, name):
        with self.plain.open_input_stream(f"{self.top}/{name}", None) as stream:
            return stream.read()

    def move(self, name, new):
        self.plain.move(f"{self.top}/{name}", f"{self.top}/{new}")

    def delete(self, name):
        self.plain.delete_file(f"{self.top}/{name}")

    def names(self, folder="lake"):
        infos = self.plain.get_file_info(fs.FileSelector(f"{self.top}/{folder}", True, True))
        return sorted(i.path.removeprefix(f"{self.top}/{folder}/") for i in infos if i.is_file)

    def parts(self, folder="lake"):
        return [n for n in self.names(folder) if posixpath.basename(n).startswith("part-")]

    def snapshot(self, folder="lake"):
        return {name: self.get(f"{folder}/{name}") for name in self.names(folder)}

    def rows(self, folder="lake"):
        """By id, without the partition columns. All files must have one schema."""
        rows, schemas = [], []
        for name in self.parts(folder):
            data = self.get(f"{folder}/{name}")
            if name.endswith(".jsonl"):
                rows += map(json.loads, data.splitlines())
            else:
                table = pq.ParquetFile(pa.BufferReader(data)).read()
                schemas.append(table.schema)
                rows += raysafe.decode_json(table)
        assert all(schema == schemas[0] for schema in schemas)
        return sorted(rows, key=lambda row: row.get("id") or 0)

    def ids(self, folder="lake"):
        return [row["id"] for row in self.rows(folder)]

    def convert(self, out="lake", options=None, to="parquet", **target):
        request = Request(self.location("logs"), checked(Options(**options or {})))
        return convert(request, Target(self.location(out), OutputKind(to), **target))

    def append(self, out="lake", options=None, changed="error", known="error", **target):
        target["policies"] = Policies(OnChangedSource(changed), OnKnownText(known))
        return self.convert(out, options, appends=True, **target)

    def write(self, tasks, to=None, mode=Mode.APPEND, partition_by=(), mixed="error"):
        """As the writers of datasets do, without Ray. Each task is a list of tables."""
        store, (path,), _ = self.location("lake")
        with Folder(store, path, to or Parquet()) as folder:
            manifest = None if mode is Mode.OVERWRITE else load_manifest(folder)
            stored = StoredFiles(folder, to or Parquet(), mode, map, manifest)
            write = Transaction(stored, partition_by, on_mixed_types=OnMixedTypes(mixed))
            write.commit([file for tables in tasks for file in write.stager.stage(tables)])
        write.warn()


class Killed(BaseException):
    pass


@contextlib.contextmanager
def failing_at(step, error=Killed):
    """That many changes to a store succeed. After a kill, no later one does."""
    left = [step]

    def guarded(real):
        def call(*arguments):
            left[0] -= 1
            if left[0] == -1 or (left[0] < 0 and error is Killed):
                raise error("injected")
            return real(*arguments)

        return call

    with contextlib.ExitStack() as stack:
        for name in ("move", "upload", "delete", "delete_folder"):
            stack.enter_context(mock.patch.object(Store, name, guarded(getattr(Store, name))))
        stack.enter_context(contextlib.suppress(error))
        yield lambda: left[0] < 0
