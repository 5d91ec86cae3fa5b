"""Where and how a conversion writes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from raysafe.advice import cure
from raysafe.corpus.reader import Reader
from raysafe.policies import Policies
from raysafe.stores.paths import Location
from raysafe.tasks.mapping import Mapper, for_size
from raysafe.write.destinations.destination import Destination
from raysafe.write.formats.format import Format
from raysafe.write.mode import Mode, require_empty
from raysafe.write.outputs import OutputKind
from raysafe.write.staging import NO_LIMITS, FileLimits

_NOT_EMPTY = (
    f"Pass {cure(append=True)} to add what is new, or name another folder. Or pass "
    f"{cure(overwrite=True)} to replace its files, which loses every row that is not in this input."
)


@dataclass(frozen=True)
class Target:
    """The output of a conversion."""

    location: Location
    to: OutputKind = OutputKind.PARQUET
    appends: bool = False  # It keeps a manifest, so that a later run adds only what is new.
    overwrites: bool = False
    partition_by: Sequence[str] = ()
    uses_cluster: bool = False  # Even a small input is then read by tasks on the cluster.
    policies: Policies = field(default_factory=Policies)
    compression: str | None = None  # None: the format's default.
    limits: FileLimits = NO_LIMITS
    is_mirror: bool = False

    @property
    def format(self) -> Format:
        return self.to.file_format(self.compression)

    def open(self) -> AbstractContextManager[Destination]:
        store, (path,), _ = self.location
        return self.to.open(store, path, self.format)

    @property
    def mode(self) -> Mode:
        if self.overwrites:
            return Mode.OVERWRITE
        return Mode.APPEND if self.appends else Mode.ERROR

    def require_room(self, destination: Destination) -> None:
        if self.mode is Mode.ERROR:
            require_empty(destination, _NOT_EMPTY)

    def mapper_for(self, reader: Reader) -> Mapper:
        """The map function that reads and writes the reader's ranges."""
        mapper = reader.request.mapper
        return mapper if self.uses_cluster else for_size(mapper, reader.report.bytes)
