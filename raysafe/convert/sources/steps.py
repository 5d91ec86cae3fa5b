"""From the listed files and the known sources to what an append has to do."""

import logging
from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum

from raysafe.advice import argument, cure
from raysafe.convert.sources.hashing import Likeness
from raysafe.convert.sources.old_places import Absent
from raysafe.convert.sources.recognition import Held, Matcher
from raysafe.errors import DataError
from raysafe.framing.ranges import packing_damage
from raysafe.messages import counted, listed, printable
from raysafe.options import Options
from raysafe.policies import OnBadFiles, OnChangedSource
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.unpack.codecs import codec_by_name, strip_codec_suffix
from raysafe.write.manifest import START_AFRESH, Manifest, Source
from raysafe.write.pipeline import Write

logger = logging.getLogger("raysafe")

_LISTED_FILES = 20


class Step(Enum):
    """What is done with a file."""

    LEAVE = "leave"  # All of its rows are in.
    ADD = "add"  # It is a new source.
    RESUME = "resume"  # Its new records are added.
    REDO = "redo"  # It still holds its source, but must be read from its start.
    REPLACE = "replace"  # Its rows take the place of others.
    HOLD = "hold"  # It is damaged, so its source stays as it is.


@dataclass(frozen=True)
class Item:
    """One listed file, with the source that it is taken for."""

    step: Step
    name: str  # The id of its name.
    file: File
    source_id: str
    earlier: Source | None = None

    @property
    def drops_rows(self) -> bool:
        return self.step in (Step.REDO, Step.REPLACE)

    @property
    def is_renamed(self) -> bool:
        return self.earlier is not None and self.earlier.name != self.name


@dataclass
class Agenda:
    """What a run has to do."""

    items: list[Item] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)  # Sources whose names others have now.
    forgotten: list[str] = field(default_factory=list)  # Sources without a file or a row.


def everything_new(files: dict[str, File]) -> Agenda:
    return Agenda([Item(Step.ADD, name, file, name) for name, file in files.items()])


def agenda_for(
    request: Request, write: Write, files: dict[str, File], on_changed: OnChangedSource
) -> Agenda:
    """Raises for changed sources under the policy "error". Nothing is changed here."""
    assert write.manifest is not None
    known, rows = write.manifest.sources, write.rows_by_source()
    matcher, files = Matcher(request, write, known), dict(files)
    held = matcher.match(files)
    taken = {each.source_id for each in held.values()}
    unmatched = {key: source for key, source in known.items() if key not in taken}
    by_name = {source.name: key for key, source in unmatched.items()}
    unfinished = _being_compressed(request, files, held)

    agenda, changed = Agenda(), []
    for name, file in files.items():
        before = None if name in matcher.rotated_in else by_name.get(name)
        if name in held:
            item = _of_held(name, file, held[name], known[held[name].source_id], request.options)
        elif name in unfinished:
            continue
        elif before is None or not rows[before] or on_changed is OnChangedSource.KEEP:
            item = Item(Step.ADD, name, file, _new_id(write.manifest, name))
        else:
            item = Item(Step.REPLACE, name, file, before, known[before])
            if not _is_unfinished_and_unhashed(known[before]):
                changed.append(item)
        agenda.items.append(replace(item, file=item.file._replace(source_id=item.source_id)))
        taken.add(item.source_id)
    _refuse_untraced(agenda.items)
    if changed and on_changed is OnChangedSource.ERROR:
        raise _changed_error(changed, rows)

    names = {item.name for item in agenda.items}
    for source_id, source in unmatched.items():
        if source_id in taken:
            continue
        if rows[source_id]:
            if source.name in names:
                agenda.displaced.append(source_id)
        elif source.name in names or _is_gone(source, matcher):
            agenda.forgotten.append(source_id)
    return agenda


def _is_gone(source: Source, matcher: Matcher) -> bool:
    """One without hashes has no folders by which to look for it."""
    return source.content is None or matcher.whereabouts.find(source) is Absent.GONE


def _of_held(name: str, file: File, held: Held, source: Source, options: Options) -> Item:
    likeness, skipped = held.match
    if likeness is Likeness.DAMAGED:
        step = Step.HOLD
    elif source.lacks_rows or _may_give_more(source, options):
        step = Step.REDO
    elif likeness is Likeness.SAME:
        step = Step.LEAVE
    elif skipped is None:
        step = Step.REDO
    else:
        step, file = Step.RESUME, file._replace(skipped=skipped)
    return Item(step, name, file, held.source_id, source)


def _may_give_more(source: Source, options: Options) -> bool:
    """Whether this run allows what an earlier one left out."""
    if source.max_row_bytes is not None and options.max_row_bytes > source.max_row_bytes:
        return True
    return source.on_bad_files is OnBadFiles.SKIP and options.on_bad_files is OnBadFiles.SALVAGE


def _is_unfinished_and_unhashed(source: Source) -> bool:
    """An earlier release left it so. Nothing can be compared, and its name is all that is known."""
    return source.stamp is None and source.content is None


def _new_id(manifest: Manifest, name: str) -> str:
    """The same when a failed run is tried again, so that it rewrites its files of bad lines."""
    source_id = id_of(f"{name} {manifest.serial}")
    while source_id in manifest.sources:
        source_id = id_of(source_id)
    return source_id


def _being_compressed(request: Request, files: dict[str, File], held: dict[str, Held]) -> set[str]:
    """The names of files such as a cut app.log.2.gz beside app.log.2, which must wait."""
    paths, found = {file.path for file in files.values()}, set()
    options = replace(request.options, growing=False)
    for name, file in files.items():
        if name not in held and codec_by_name(file.path) and strip_codec_suffix(file.path) in paths:
            damage = packing_damage(request.location.store, file, options)
            if damage is not None and damage.is_cut:
                found.add(name)
    if found:
        logger.warning(
            "Left out %s that seem to be still being compressed: %s",
            counted(len(found), "file"),
            listed((files[name].name for name in found), 3),
        )
    return found


def _changed_error(changed: list[Item], rows: Counter[str]) -> DataError:
    lines = ["These files no longer hold what was converted of them, so nothing was changed:"]
    for item in changed[:_LISTED_FILES]:
        lines.append(f"  {printable(item.file.name)}: {counted(rows[item.source_id], 'row')}")
    if len(changed) > _LISTED_FILES:
        lines.append(f"  and {len(changed) - _LISTED_FILES:,} more")
    at_stake = counted(sum(rows[item.source_id] for item in changed), "row")
    lines += [
        f"If they were corrected, delete their {at_stake} in the output and convert them again:",
        f"  {cure(on_changed_source='replace')}",
        "If they hold new data under an old name, as a log does, keep those rows and add theirs:",
        f"  {cure(on_changed_source='keep')}",
    ]
    return DataError("\n".join(lines))


def _refuse_untraced(items: list[Item]) -> None:
    """Converting such a source again would double some rows, or bring back deleted ones."""
    untraced = [each for each in items if each.earlier and each.earlier.untraced_rows]
    changed = [each.file.name for each in untraced if each.step is Step.REPLACE]
    redone = [each.file.name for each in untraced if each.step is Step.REDO]
    cause = (
        "cannot be replaced: another program has rewritten or deleted some of them, as optimize "
        "and delete do, so they can no longer be told from the others. Nothing was changed."
    )
    if changed:
        raise DataError(
            f"{listed(changed)} no longer hold what was converted, and the old rows {cause} "
            f"To add the new rows beside them, pass {cure(on_changed_source='keep')}, and delete "
            f"any old ones that are wrong yourself. {START_AFRESH}"
        )
    if redone:
        raise DataError(
            f"{listed(redone)} would have to be read from the start, and the old rows {cause} "
            f"Put the new records into a file of their own, and leave this one out with "
            f"{argument('exclude')}. {START_AFRESH}"
        )
