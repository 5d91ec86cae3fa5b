"""Give a record to a mirror that has none, as commit b3ff6d4 wrote them.

That release took an input for done if the output had a file of its stem that was not older. Each
such file is first noted as *unclaimed*, and the first run that lists its input applies that rule.
"""

from collections.abc import Collection, Iterable, Mapping

from raysafe.errors import FileError, OptionError
from raysafe.messages import counted, listed, printable
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import Stamp
from raysafe.write.destinations.folder import is_part_file
from raysafe.write.mirror.names import stem_of
from raysafe.write.mirror.record import MirrorRecord, Origin, Standing

_SECOND_NS = 10**9


def unclaimed_record(files: Mapping[str, File], inputs: Iterable[str], output: str) -> MirrorRecord:
    """For the data files of an output without a record. `inputs` are the paths of a run's."""
    stems = {stem_of(path).rpartition("/")[2] for path in inputs}
    parts = [n for n in files if is_part_file(n) and stem_of(n).rpartition("/")[2] not in stems]
    if parts:
        raise FileError(
            f"{output} is no mirror: it holds {listed(parts, 3)}, whose rows may be those of this "
            "input. Name another folder."
        )
    record = MirrorRecord()
    for name, file in files.items():
        made = Stamp(0, file.mtime_ns, None)
        record.files[name] = Origin(id_of(stem_of(name)), "", made, standing=Standing.UNCLAIMED)
    return record


def is_adopted(unclaimed: Origin, stamp: Stamp) -> bool:
    """Whether an input is not newer than its output. A time in whole seconds may be early."""
    made_ns = unclaimed.stamp.mtime_ns
    if stamp.mtime_ns is None or made_ns is None:
        return True
    return stamp.mtime_ns <= made_ns + (_SECOND_NS if made_ns % _SECOND_NS == 0 else 0)


def require_unmoved(new: Iterable[str], unclaimed: Collection[str]) -> None:
    """Refuse a new input `en/a.jsonl` beside an output `a.parquet`, and the reverse."""
    stems = {stem_of(name): name for name in unclaimed}
    endings = {ending: name for stem, name in stems.items() for ending in _endings(stem)}
    for name in new if unclaimed else ():
        stem = stem_of(name)
        old = endings.get(stem) or next(filter(None, map(stems.get, _endings(stem))), None)
        if old is not None:
            raise OptionError(
                f"The mirror has {printable(old)}, which an earlier release may have made of "
                f"{printable(name)} below another top folder. Nothing was changed. Run once with "
                "the paths that the mirror was made of."
            )


def warning(count: int) -> str:
    return (
        f"Adopted {counted(count, 'file')} of a mirror without a record, since each has the name "
        "of an input that is not newer. From now on, the mirror records what they were made of."
    )


def _endings(stem: str) -> list[str]:
    parts = stem.split("/")
    return ["/".join(parts[at:]) for at in range(len(parts))]
