"""The plan of an append: what it does with each file, by the manifest and the survey alone."""

from collections import Counter
from dataclasses import dataclass, field, replace
from enum import Enum

from raysafe.advice import argument, cure
from raysafe.convert.sources.comparing import Likeness
from raysafe.convert.sources.doubts import doubts_error
from raysafe.convert.sources.names import Input
from raysafe.convert.sources.pairing import HeldSource
from raysafe.convert.sources.recognition import Recogniser
from raysafe.convert.sources.survey import Survey
from raysafe.errors import DataError
from raysafe.messages import counted, indented, listed, printable
from raysafe.options import Options
from raysafe.policies import OnBadFiles, OnChangedSource, OnKnownText, Policies
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import Stamp
from raysafe.write.manifest.entries import START_AFRESH, Manifest, Source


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
    input: Input
    source_id: str
    earlier: Source | None = None
    new_parts: tuple[str, ...] = ()  # Further sources that the file has been found to hold.

    @property
    def file(self) -> File:
        return self.input.file

    @property
    def drops_rows(self) -> bool:
        return self.step in (Step.REDO, Step.REPLACE)

    @property
    def held_sources(self) -> tuple[str, ...]:
        """The ids under which the output has rows of this file."""
        return self.source_id, *(self.earlier.parts if self.earlier else ()), *self.new_parts

    @property
    def is_renamed(self) -> bool:
        return self.earlier is not None and self.earlier.name != self.input.name


@dataclass
class SourcePlan:
    """What a run has to do."""

    listing: str  # As in the survey.
    items: list[Item] = field(default_factory=list)
    displaced: list[str] = field(default_factory=list)  # Sources whose names others have now.
    forgotten: list[str] = field(default_factory=list)  # Sources without a file or a row.
    twins: dict[str, Stamp] = field(default_factory=dict)  # By name, files that add nothing.
    warnings: list[str] = field(default_factory=list)


def plan_sources(
    manifest: Manifest, rows: Counter[str], survey: Survey, options: Options, policies: Policies
) -> SourcePlan:
    """Raises where the user must decide. `rows` are those that the output has of each source."""
    known, on_changed = manifest.sources, policies.on_changed_source
    given = rows + Counter({key: sum(each.expired_rows.values()) for key, each in known.items()})
    found = Recogniser(survey, known, given, policies).recognise()
    if found.doubts and policies.on_known_text is OnKnownText.ERROR:
        new = [each.file.name for name, each in found.inputs.items() if name not in found.held]
        raise doubts_error(found.doubts, new)

    taken = {held.source_id for held in found.held.values()}
    by_name = {source.name: key for key, source in known.items() if key not in taken}
    source_plan = SourcePlan(survey.listing, twins=found.twins, warnings=found.warnings)
    for name, each in found.inputs.items():
        before = None if name in found.new_days else by_name.get(name)
        if name in found.held:
            held = found.held[name]
            item = _of_held(each, held, known[held.source_id], options)
        elif before is None or not given[before] or on_changed is OnChangedSource.KEEP:
            item = Item(Step.ADD, each, _new_id(manifest, name))
        else:
            item = Item(Step.REPLACE, each, before, known[before])
        file = item.file._replace(source_id=item.source_id)
        source_plan.items.append(replace(item, input=item.input._replace(file=file)))
        taken.add(item.source_id)
    _refuse_untraced(source_plan.items)
    changed = [item for item in source_plan.items if item.step is Step.REPLACE]
    if changed and on_changed is OnChangedSource.ERROR:
        raise _changed_error(changed, rows)

    for source_id, source in known.items():
        if source_id in taken:
            continue
        is_displaced = source.name in found.inputs
        # The rows of a deleted partition would come back with a file that is only left out today.
        is_missing = source.listing == survey.listing and source.name not in survey.inputs
        has_gone = is_displaced or is_missing or source.name is None
        if not given[source_id] or (has_gone and not rows[source_id]):
            source_plan.forgotten.append(source_id)
        elif is_displaced:
            source_plan.displaced.append(source_id)
            text = source.content
            if source.is_open and text and text.can_resume and text.rest_size:
                source_plan.warnings.append(
                    f"The earlier {printable(found.inputs[source.name or ''].file.name)} ended in "
                    "an unfinished line, and is no longer among the input."
                )
    return source_plan


def _of_held(each: Input, held: HeldSource, source: Source, options: Options) -> Item:
    likeness, skipped = held.match
    if likeness is Likeness.DAMAGED:
        step = Step.HOLD
    elif source.lacks_rows or _may_give_more(source, options):
        step = Step.REDO
    elif likeness is Likeness.SAME and not _has_unjudged_end(source, each.file, options):
        step = Step.LEAVE
    elif skipped is None:
        step = Step.REDO
    else:
        step, each = Step.RESUME, each._replace(file=each.file._replace(skipped=skipped))
    return Item(step, each, held.source_id, source, held.parts)


def _has_unjudged_end(source: Source, file: File, options: Options) -> bool:
    """Whether an end that was excused while the file could grow must now be read as it is.

    That is an unfinished last line, or the end of a document that no bracket is known to close.
    """
    if not source.is_open or source.content is None or file.may_grow(options.growing):
        return False
    if source.content.can_resume:
        return source.content.rest_size > 0
    return source.content.rest_size == 0 and not source.untraced_rows


def _may_give_more(source: Source, options: Options) -> bool:
    """Whether this run allows what an earlier one left out."""
    if source.max_row_bytes is not None and options.max_row_bytes > source.max_row_bytes:
        return True
    return source.on_bad_files is OnBadFiles.SKIP and options.on_bad_files is OnBadFiles.SALVAGE


def _new_id(manifest: Manifest, name: str) -> str:
    """The same when a failed run is tried again, so that it rewrites its files of bad lines."""
    source_id = id_of(f"{name} {manifest.serial}")
    while source_id in manifest.sources:
        source_id = id_of(source_id)
    return source_id


def _changed_error(changed: list[Item], rows: Counter[str]) -> DataError:
    lines = ["These files no longer hold what was converted of them, so nothing was changed:"]
    lines += indented(
        [f"{printable(item.file.name)}: {counted(rows[item.source_id], 'row')}" for item in changed]
    )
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
