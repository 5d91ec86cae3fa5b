"""Where and how a conversion writes."""

from collections.abc import Sequence
from dataclasses import dataclass

from raysafe.policies import OnChangedSource
from raysafe.stores.paths import Location
from raysafe.write.format import Format
from raysafe.write.jsonl import JsonLines
from raysafe.write.parquet import Parquet
from raysafe.write.pipeline import Mode

RECORD = "_record"
FORMATS: dict[str, Format] = {"parquet": Parquet(), "jsonl": JsonLines(column=RECORD)}


@dataclass(frozen=True)
class Target:
    """The output of a conversion."""

    location: Location
    to: str = "parquet"
    appends: bool = False  # It keeps a manifest, so that a later run adds only what is new.
    overwrites: bool = False
    partition_by: Sequence[str] = ()
    uses_cluster: bool = False  # Also for a small input.
    on_changed_source: OnChangedSource = OnChangedSource.ERROR

    @property
    def format(self) -> Format:
        return FORMATS[self.to]

    @property
    def mode(self) -> Mode:
        if self.overwrites:
            return Mode.OVERWRITE
        return Mode.APPEND if self.appends else Mode.ERROR
