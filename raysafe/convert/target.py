"""Where and how a conversion writes."""

import importlib.util
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from enum import Enum

from raysafe.errors import OptionError
from raysafe.policies import OnChangedSource, OnKnownText
from raysafe.stores.paths import Location
from raysafe.unpack.codecs import WRITABLE
from raysafe.write.destinations.delta.format import DeltaParquet
from raysafe.write.destinations.destination import Destination
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.format import Format
from raysafe.write.formats.jsonl import JsonLines
from raysafe.write.formats.parquet import CODECS, Parquet
from raysafe.write.transaction import Mode

RECORD = "_record"
NO_CODEC = "none"


class OutputKind(Enum):
    """What `--to` names."""

    PARQUET = "parquet"
    JSONL = "jsonl"
    DELTA = "delta"


@dataclass(frozen=True)
class Target:
    """The output of a conversion."""

    location: Location
    to: OutputKind = OutputKind.PARQUET
    appends: bool = False  # It keeps a manifest, so that a later run adds only what is new.
    overwrites: bool = False
    partition_by: Sequence[str] = ()
    uses_cluster: bool = False  # Also for a small input.
    on_changed_source: OnChangedSource = OnChangedSource.ERROR
    on_known_text: OnKnownText = OnKnownText.ERROR
    compression: str | None = None  # None: the format's default.

    @property
    def format(self) -> Format:
        codecs = (
            (*WRITABLE, NO_CODEC) if self.to is OutputKind.JSONL else tuple(filter(None, CODECS))
        )
        if self.compression not in (None, *codecs):
            raise OptionError(f"For --to {self.to.value}, --compression takes {', '.join(codecs)}.")
        if self.to is OutputKind.JSONL:
            return JsonLines(None if self.compression == NO_CODEC else self.compression, RECORD)
        parquet = DeltaParquet if self.to is OutputKind.DELTA else Parquet
        return parquet() if self.compression is None else parquet(self.compression)

    def open(self) -> AbstractContextManager[Destination]:
        store, (path,), _ = self.location
        if self.to is not OutputKind.DELTA:
            return Folder(store, path, self.format, marks_success=True)
        if importlib.util.find_spec("deltalake") is None:
            raise OptionError(
                "--to delta needs the package deltalake, and Python 3.11 or later. Install it "
                "with: pip install 'raysafe[delta]'"
            )
        from raysafe.write.destinations.delta.table import DeltaDestination

        return DeltaDestination(store, path)

    @property
    def mode(self) -> Mode:
        if self.overwrites:
            return Mode.OVERWRITE
        return Mode.APPEND if self.appends else Mode.ERROR
