"""The kinds of output that a conversion can write, each with its format and its destination.

The command lists these kinds before it has imported pyarrow, so the methods import what they need.
"""

from __future__ import annotations

import importlib.util
from contextlib import AbstractContextManager
from enum import Enum
from typing import TYPE_CHECKING

from raysafe.advice import cure, option
from raysafe.errors import OptionError

if TYPE_CHECKING:
    from raysafe.stores.store import Store
    from raysafe.write.destinations.destination import Destination
    from raysafe.write.formats.format import Format

RECORD = "_record"  # The column whose texts become the lines of a JSONL output.
NO_CODEC = "none"


class OutputKind(Enum):
    """What `--to` names."""

    PARQUET = "parquet"
    JSONL = "jsonl"
    DELTA = "delta"

    def file_format(self, compression: str | None) -> Format:
        """The format of the data files. Without a `compression`, it has its default one."""
        from raysafe.unpack.codecs import WRITABLE
        from raysafe.write.destinations.delta.format import DeltaParquet
        from raysafe.write.formats.jsonl import JsonLines
        from raysafe.write.formats.parquet import CODECS, Parquet

        codecs = (*WRITABLE, NO_CODEC) if self is OutputKind.JSONL else tuple(filter(None, CODECS))
        if compression not in (None, *codecs):
            allowed = ", ".join(codecs)
            raise OptionError(
                f"For {cure(to=self.value)}, {option('compression')} takes {allowed}."
            )
        if self is OutputKind.JSONL:
            return JsonLines(
                None if compression == NO_CODEC else compression,
                RECORD,
                follows_input=compression is None,
            )
        parquet = DeltaParquet if self is OutputKind.DELTA else Parquet
        return parquet() if compression is None else parquet(compression)

    def open(
        self, store: Store, path: str, file_format: Format
    ) -> AbstractContextManager[Destination]:
        if self is not OutputKind.DELTA:
            from raysafe.write.destinations.folder import Folder

            return Folder(store, path, file_format, marks_success=True)
        if importlib.util.find_spec("deltalake") is None:
            raise OptionError(
                f"{cure(to='delta')} needs the package deltalake, and Python 3.11 or later. "
                "Install it with: pip install 'raysafe[delta]'"
            )
        from raysafe.write.destinations.delta.table import DeltaDestination

        return DeltaDestination(store, path)
