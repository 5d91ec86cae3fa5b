"""The name that each input file has in a mirror, and what cannot be mirrored.

`web/a.json.gz` becomes `web/a.jsonl.gz` or `web/a.parquet`. What these share, `web/a`, is the
*stem*.
"""

import glob
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from raysafe.advice import cure, option
from raysafe.errors import OptionError
from raysafe.listing import is_hidden, may_hold_matches
from raysafe.messages import printable
from raysafe.options import JSON_EXTENSIONS
from raysafe.stores.paths import Location
from raysafe.stores.store import MAX_NAME_BYTES, Store
from raysafe.unpack.codecs import strip_codec_suffix
from raysafe.write.staging import FileLimits

_DATA_EXTENSIONS = (*JSON_EXTENSIONS, "parquet")
_SURROGATE = re.compile("[\ud800-\udfff]")  # Python's stand-in for a byte that is not UTF-8.


class InputPlace(NamedTuple):
    """Where an input lies, so that an output can be kept away from it."""

    store_kind: str
    real_paths: list[str]

    @classmethod
    def of(cls, location: Location) -> "InputPlace":
        store = location.store
        return cls(_kind_of(store), [store.real_path(path) for path in location.paths])

    def require_apart(self, store: Store, output: str) -> None:
        """A later run would read such an output as input, or an overwrite would delete input."""
        folder = store.real_path(output).strip("/")
        for path in self.real_paths if _kind_of(store) == self.store_kind else ():
            path = path.strip("/")
            is_nested = f"{folder}/".startswith(f"{path}/") or path.startswith(f"{folder}/")
            if is_nested or (glob.has_magic(path) and may_hold_matches(folder, path)):
                raise OptionError(
                    f"The output {printable(output)} lies inside the input, or holds it. A mirror "
                    "needs a folder of its own."
                )


def not_with_a_mirror(name: str) -> OptionError:
    return OptionError(
        f"{cure(mirror=True)} writes one whole file for each input file, so it does not go with "
        f"{option(name)}."
    )


def require_no_other_layout(partition_option: str, keys: Sequence[str], limits: FileLimits) -> None:
    if keys:
        raise not_with_a_mirror(partition_option)
    for name in ("max_rows_per_file", "max_bytes_per_file"):
        if getattr(limits, name) is not None:
            raise not_with_a_mirror(name)


def stem_of(name: str) -> str:
    name = strip_codec_suffix(name)
    stem, _, extension = name.rpartition(".")
    return stem if extension.lower() in _DATA_EXTENSIONS and stem else name


def require_own_names(names: Iterable[str]) -> None:
    """Refuse inputs that would share an output, or whose output would be out of place."""
    first_with: dict[str, str] = {}
    for name in names:
        if _SURROGATE.search(name):
            raise OptionError(
                f"The name {printable(name)} is not UTF-8, so no output can have it. Rename the "
                "input."
            )
        if {"", ".", ".."} & set(name.replace("\\", "/").split("/")):
            raise OptionError(f"The output for {printable(name)} would lie outside of its folder.")
        if is_hidden(name):
            raise OptionError(
                f'The output for {printable(name)} would be hidden, by a "." or a "_" before a '
                "name. Rename the input."
            )
        if (stem := stem_of(name)) in first_with:
            raise OptionError(
                f"The inputs {printable(first_with[stem])} and {printable(name)} would share one "
                "output file. Rename one of them, or leave it out."
            )
        first_with[stem] = name


def require_storable(store: Store, output: str, names: Collection[str]) -> None:
    """Refuse output names that a commit could not give to files."""
    folders = {parent for name in names for parent in map(str, PurePosixPath(name).parents)}
    for name in names:
        is_too_long = any(len(part.encode()) > MAX_NAME_BYTES for part in name.split("/"))
        if is_too_long or len(f"{output}/{name}".encode()) > store.max_path_bytes:
            raise OptionError(
                f"The output {printable(name)} would have too long a name: the limit is "
                f"{MAX_NAME_BYTES} bytes, and {store.max_path_bytes:,} for the whole path. Give "
                "the input a shorter one."
            )
        if name in folders:
            raise OptionError(
                f"The output {printable(name)} would be both a file and a folder. Rename one of "
                "the inputs."
            )


def format_suffix(name: str) -> str | None:
    """The suffix of its format, if a mirror can have a data file of this name."""
    suffix = strip_codec_suffix(name).rpartition(".")[2]
    return suffix if suffix in ("jsonl", "parquet") else None


def _kind_of(store: Store) -> str:
    return "local" if store.is_local else store.kind
