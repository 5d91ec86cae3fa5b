"""Where and how a conversion writes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from raysafe.errors import OptionError
from raysafe.policies import OnChangedSource
from raysafe.stores.paths import Location
from raysafe.unpack.codecs import WRITABLE
from raysafe.write.format import Format
from raysafe.write.jsonl import JsonLines
from raysafe.write.parquet import CODECS, Parquet
from raysafe.write.pipeline import Mode

RECORD = "_record"
NO_CODEC = "none"


class Kind(Enum):
    """What `--to` names."""

    PARQUET = "parquet"
    JSONL = "jsonl"


@dataclass(frozen=True)
class Target:
    """The output of a conversion."""

    location: Location
    to: Kind = Kind.PARQUET
    appends: bool = False  # It keeps a manifest, so that a later run adds only what is new.
    overwrites: bool = False
    partition_by: Sequence[str] = ()
    uses_cluster: bool = False  # Also for a small input.
    on_changed_source: OnChangedSource = OnChangedSource.ERROR
    compression: str | None = None  # None: the format's default.

    @property
    def format(self) -> Format:
        codecs = (*WRITABLE, NO_CODEC) if self.to is Kind.JSONL else tuple(filter(None, CODECS))
        if self.compression not in (None, *codecs):
            raise OptionError(f"For --to {self.to.value}, --compression takes {', '.join(codecs)}.")
        if self.to is Kind.JSONL:
            return JsonLines(None if self.compression == NO_CODEC else self.compression, RECORD)
        return Parquet() if self.compression is None else Parquet(self.compression)

    @property
    def mode(self) -> Mode:
        if self.overwrites:
            return Mode.OVERWRITE
        return Mode.APPEND if self.appends else Mode.ERROR
