"""`raysafe.Corpus`: JSON files as a table that Python can open without Ray."""

import copy
import operator
import os
import pickle
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, overload

import numpy as np
import pyarrow as pa
import xxhash

from raysafe.corpus.arguments import ReadOptions, request_for, require_known, shuffle_for
from raysafe.corpus.cursor import Cursor
from raysafe.corpus.indexing import write_index
from raysafe.corpus.numbered_rows import NumberedRows
from raysafe.corpus.reader import Reader, reader_of
from raysafe.corpus.request import Request
from raysafe.corpus.row_values import Row, RowMaker
from raysafe.corpus.scanning import scan_input
from raysafe.errors import OptionError, RowIndexError
from raysafe.messages import counted, listed, printable
from raysafe.options import FieldName, field_names, is_field_name, positive_int
from raysafe.read.packing import as_blocks
from raysafe.read.tables import ReadSpec
from raysafe.scan.report import Report
from raysafe.schema.letter_case import warn_about_case
from raysafe.stores.files import File
from raysafe.stores.paths import PathLike
from raysafe.tasks.machine import default_workers
from raysafe.tasks.pool import LocalWorkers
from raysafe.unpack.codecs import zstd

if TYPE_CHECKING:
    import polars
    from typing_extensions import Unpack

_BLOCK_BYTES = 128 << 20
_CASE_TRAP = "DuckDB gives one for the other. Choose one of each with columns=."
_MOST_THREADS = 8  # One thread reads and unpacks for all, so more would only hold memory.


class _Opened(NamedTuple):
    """What the scan has left. All shards of a corpus share it."""

    request: Request
    files: Sequence[File]  # As they were listed, which is how the scan cache knows them.
    rows: NumberedRows
    report: Report
    digest: bytes  # Of the files' bytes, as far as the scan or the index has told of them.


class Rows(NamedTuple):
    """What one process reads the rows of a corpus with."""

    numbered: NumberedRows
    spec: ReadSpec
    maker: RowMaker
    cursor: Cursor
    digest: bytes
    start: int = 0
    stop: int = 0


def rows_of(corpus: "Corpus") -> Rows:
    """For the stream, which reads them in an order of its own."""
    return corpus._reading()._replace(start=corpus._start, stop=corpus._stop)


class Corpus:
    """JSON files as one table with an exact schema, a length and numbered rows. It needs no Ray.

    The constructor lists the files, and scans those that no index or cache knows. Rows are read
    only when they are asked for. They are numbered from 0 through the files in order of name, as
    in the column `_row_id`. pyarrow, DuckDB, Polars and pandas take a corpus as an Arrow stream.

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        workers: The most processes that scan, and the most threads that decode. Default: as many
            as the CPUs and the memory allow.
        progress: Show a progress bar for a long scan, on a terminal or in a notebook.
        omit_nulls: A row is what `json.loads` gives for its record. With False, it is as a table
            has it: with None for each absent key, and with floats for integers among floats.
        **options: The options of `SafeJSONDatasource`, such as `index` or `on_bad_lines`.

    Raises:
        DataError: A line or a file is bad, and the options do not say to skip it.
        SchemaError: A column mixes kinds of value, and `on_mixed_types` does not say what to do.
        FileError: A path names nothing, or a file or the index cannot be read.
        OptionError: An option is wrong, or differs from those that the index was made under.

    Examples:
        >>> corpus = raysafe.Corpus("corpus/")
        >>> len(corpus), corpus[1]["text"]
        (2, 'second row')
    """

    def __init__(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        workers: int | None = None,
        progress: bool = True,
        omit_nulls: bool = True,
        **options: "Unpack[ReadOptions]",
    ) -> None:
        require_known("Corpus", options)
        self._workers = None if workers is None else positive_int("workers", workers)
        self._shuffle = shuffle_for(options.get("shuffle"))
        request = replace(request_for(paths, options), shows_progress=progress)
        files = request.list_files()
        with LocalWorkers(self._workers) as pool:
            running = replace(request, mapper=pool.map)
            reader = reader_of(scan_input(running, files, counts_rows=True, is_fine=True))
        rows = NumberedRows.of(reader.tasks, reader.plan)
        # The user's own functions have done their work, and might not survive pickling.
        request = replace(request, parse_partition=None, choose_files=list)
        self._opened = _Opened(request, files, rows, reader.report, _digest_of(reader))
        self._process, self._omits_nulls = os.getpid(), bool(omit_nulls)
        self._readers: dict[int, Rows] = {}  # By process, since a forked one shares no open file.
        self._start, self._stop = 0, len(rows)
        self._passes = 0

    @property
    def schema(self) -> pa.Schema:
        """The schema of every block."""
        return self._opened.rows.tasks.schemas.output

    @property
    def report(self) -> Report:
        """What the scan found. A shard has the report of its whole corpus."""
        return self._opened.report.in_python()

    def __len__(self) -> int:
        return self._stop - self._start

    def __iter__(self) -> Iterator[Row]:
        """Yield each row as a dict."""
        rows, number = self._reading(), self._passes
        self._passes += 1
        start, stop = self._start, self._stop
        for texts in rows.numbered.texts_between(rows.spec, start, stop, self._shuffle, number):
            yield from rows.maker.rows(texts)

    @overload
    def __getitem__(self, position: int) -> Row: ...

    @overload
    def __getitem__(self, position: slice) -> "Corpus": ...

    def __getitem__(self, position: int | slice) -> "Row | Corpus":
        """The row at a position, or the corpus of the rows in a slice."""
        if not isinstance(position, slice):
            self._refuse_a_loader()
            return self.take([position])[0]
        start, stop, step = position.indices(len(self))
        if step != 1:
            raise OptionError("A slice of a corpus has no step. Call take() for other rows.")
        part = copy.copy(self)
        part._start, part._stop = self._start + start, self._start + max(start, stop)
        return part

    def __getitems__(self, positions: Sequence[int]) -> list[Row]:
        """PyTorch's `DataLoader` asks for a whole batch by this name."""
        self._refuse_a_loader()
        return self.take(positions)

    def blocks(self, columns: Iterable[FieldName] | None = None) -> Iterator[pa.Table]:
        """Read the rows in order, as Arrow tables of bounded size.

        Args:
            columns: The columns, or fields inside them such as "meta.url". Default: all.

        Returns:
            The tables. Each has at most `max_block_bytes`, unless one row is larger.

        Raises:
            OptionError: There is no such column.
            FileError: A file has changed since it was scanned or indexed.

        Examples:
            >>> [table.to_pydict() for table in raysafe.Corpus("corpus/").blocks(["id"])]
            [{'id': [1, 2]}]
        """
        spec = self._read_spec(columns, self._threads())
        return as_blocks(self._tables(spec), spec.max_block_bytes)

    def take(self, positions: Iterable[int]) -> list[Row]:
        """Read some rows, and only the text near them.

        Args:
            positions: Any order and repeats are fine. A negative position counts from the end.

        Returns:
            One dict for each position.

        Raises:
            IndexError: A position lies outside the corpus.

        Examples:
            >>> [row["id"] for row in raysafe.Corpus("corpus/").take([1, 0])]
            [2, 1]
        """
        numbers = np.array([self._number_of(each) for each in positions], np.int64)
        if not len(numbers):
            return []
        rows = self._reading()
        if len(numbers) == 1:
            return rows.maker.rows(rows.cursor.read(numbers))
        distinct, order = np.unique(numbers, return_inverse=True)
        return rows.maker.rows(rows.cursor.read(distinct).at(order))

    def sample(self, count: int, seed: int | None = None) -> list[Row]:
        """Draw rows uniformly and without replacement, and read only the text near them.

        Args:
            count: How many rows. A corpus that has fewer gives all of its rows.
            seed: The same seed gives the same rows in the same order.

        Returns:
            The rows in random order, as dicts.

        Examples:
            >>> len(raysafe.Corpus("corpus/").sample(1, seed=0))
            1
        """
        count = min(positive_int("count", count, least=0), len(self))
        return self.take(np.random.default_rng(seed).choice(len(self), count, replace=False))

    def shard(self, rank: int, world_size: int) -> "Corpus":
        """One of several parts that share no row, cover all rows, and differ by one row at most.

        Args:
            rank: Which part, from 0.
            world_size: How many parts there are.

        Returns:
            A corpus of consecutive rows. Its positions count from 0.

        Raises:
            OptionError: `rank` is not below `world_size`.

        Examples:
            >>> [row["id"] for row in raysafe.Corpus("corpus/").shard(1, 2)]
            [2]
        """
        parts, rank = positive_int("world_size", world_size), positive_int("rank", rank, least=0)
        if rank >= parts:
            raise OptionError(f"rank must be below world_size, which is {parts}, not {rank}.")
        return self[len(self) * rank // parts : len(self) * (rank + 1) // parts]

    def save_index(self, path: PathLike) -> None:
        """Write what the scan found, so that `index=` opens these files anywhere without a scan.

        The index covers all files and columns, also if this corpus is a shard or has chosen some
        columns. Like the scan cache, it holds key names and pieces of the text. Files that no
        earlier index knew are read once more, for their checksums.

        Args:
            path: A path or URI. A file that is there must be an index.

        Raises:
            FileError: Something else is at `path`, or a file has changed since it was scanned.

        Examples:
            >>> raysafe.Corpus("corpus/").save_index("corpus.index")
            >>> len(raysafe.Corpus("corpus/", index="corpus.index"))
            2
        """
        self._reconnect()
        request, files = self._opened.request, self._opened.files
        with LocalWorkers(self._workers) as pool:
            write_index(replace(request, mapper=pool.map), files, path)

    def to_polars(self) -> "polars.LazyFrame":
        """A lazy frame that decodes only the columns that a query needs. DuckDB takes it too.

        Returns:
            The frame. It has JSON text as strings.

        Examples:
            >>> raysafe.Corpus("corpus/").to_polars().select("id").collect().rows()
            [(1,), (2,)]
        """
        from raysafe.corpus.polars_frame import lazy_frame

        warn_about_case(self.schema, _CASE_TRAP)
        return lazy_frame(self.schema, self.blocks)

    def __arrow_c_schema__(self) -> object:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Each call starts a new stream of all rows."""
        warn_about_case(self.schema, _CASE_TRAP)
        batches = (batch for block in self.blocks() for batch in block.to_batches())
        stream = pa.RecordBatchReader.from_batches(self.schema, batches)
        return stream.__arrow_c_stream__(requested_schema)

    def __repr__(self) -> str:
        rows, files = counted(len(self), "row"), counted(self._opened.report.files, "file")
        return f"<raysafe.Corpus: {rows} in {files}; columns: {listed(self.schema.names)}>"

    def __copy__(self) -> "Corpus":
        clone = object.__new__(type(self))
        clone.__dict__.update(self.__dict__)
        return clone

    def __getstate__(self) -> dict[str, Any]:
        """The ranges and the names of the files are most of a pickle, and they compress well."""
        packed = zstd.compress(pickle.dumps(self._opened))
        return self.__dict__ | {"_opened": packed, "_readers": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._opened, self._process = pickle.loads(zstd.decompress(state["_opened"])), os.getpid()

    def _reading(self) -> Rows:
        if (rows := self._readers.get(os.getpid())) is None:
            numbered, spec = self._rows(), self._read_spec(None, threads=1)
            maker, cursor = RowMaker(numbered, spec, self._omits_nulls), Cursor(numbered, spec)
            rows = Rows(numbered, spec, maker, cursor, self._opened.digest)
            self._readers[os.getpid()] = rows
        return rows

    def _refuse_a_loader(self) -> None:
        """A `DataLoader` never iterates. Only the caller's module tells it from a user."""
        if self._shuffle is None:
            return
        if sys._getframe(2).f_globals.get("__name__", "").startswith("torch.utils.data"):
            raise OptionError(
                "A DataLoader asks for rows by their positions, so the corpus's shuffle= would do "
                "nothing. Give the loader a raysafe.torch.Stream of the corpus."
            )

    def _rows(self) -> NumberedRows:
        self._reconnect()
        return self._opened.rows

    def _reconnect(self) -> None:
        """A forked process must not share its parent's connections, so it gets a new client."""
        request, rows = self._opened.request, self._opened.rows
        if self._process != os.getpid() and not request.location.store.is_local:
            store = pickle.loads(pickle.dumps(request.location.store))
            self._opened = self._opened._replace(
                request=replace(request, location=request.location._replace(store=store)),
                rows=replace(rows, tasks=replace(rows.tasks, store=store)),
            )
            self._process = os.getpid()

    def _read_spec(self, columns: Iterable[FieldName] | None, threads: int) -> ReadSpec:
        tasks = self._rows().tasks
        limit = tasks.options.max_block_bytes or _BLOCK_BYTES
        if columns is None:
            return replace(tasks.read_spec(self.schema, limit), threads=threads)
        names = field_names(columns) if isinstance(columns, Iterable) else []
        if not names or not all(map(is_field_name, names)):
            raise OptionError(f"columns must be a list of names, not {printable(repr(columns))}.")
        return replace(tasks.spec_of_columns(names, limit), threads=threads)

    def _threads(self) -> int:
        return min(self._workers or default_workers(), _MOST_THREADS)

    def _tables(self, spec: ReadSpec) -> Iterator[pa.Table]:
        self._passes += 1
        return self._rows().between(spec, self._start, self._stop, self._shuffle, self._passes - 1)

    def _number_of(self, position: int) -> int:
        at = operator.index(position)
        if not -len(self) <= at < len(self):
            raise RowIndexError(f"There is no row {at} among {counted(len(self), 'row')}.")
        return self._start + at % len(self)


def _digest_of(reader: Reader) -> bytes:
    pairs = zip(reader.plan.files, reader.digests(), strict=True)
    by_name = sorted(pairs, key=lambda pair: pair[0].name)
    return xxhash.xxh3_64_digest(" ".join(digest or "" for _, digest in by_name).encode())
