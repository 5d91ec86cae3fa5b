"""`mirror=True` on Ray: find the read behind a dataset, and spill its rows by their ids."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa
from ray.data import Dataset

from raysafe.advice import cure
from raysafe.corpus.row_options import Settings
from raysafe.errors import FileError, OptionError
from raysafe.messages import listed
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.ray_data import context_notes, lineage
from raysafe.ray_data.context_notes import Read
from raysafe.ray_data.sink import StagingSink
from raysafe.tasks.mapping import Mapper
from raysafe.write.destinations.folder import Folder
from raysafe.write.formats.format import Format
from raysafe.write.mirror.inputs import MirrorInputs, option_ids
from raysafe.write.mirror.layout import MirrorLayout, NumberedRead
from raysafe.write.mirror.output import Mirror, plan_for
from raysafe.write.mirror.planning import MirrorPlan
from raysafe.write.mirror.spilling import Spilled, missing_ids_error, spill_rows
from raysafe.write.mode import Mode
from raysafe.write.staging import Stager


class MirrorSink(StagingSink):
    """A sink whose tasks spill their rows. Each result is a `Spilled`."""

    def __init__(self, layout: MirrorLayout, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._layout = layout

    def stage(self, stager: Stager, tables: Iterator[pa.Table]) -> Spilled:
        return spill_rows(stager, self._layout, tables)


def open_mirror(
    ds: Dataset, folder: Folder, file_format: Format, mode: Mode, mapper: Mapper, options: Settings
) -> tuple[Mirror, MirrorLayout]:
    """Raises for all that can be told without the rows. `options` are the writer's own."""
    read = _numbering_read(ds)
    assert read.packed_files is not None
    numbered = NumberedRead.unpacked(read.packed_files)
    schema = context_notes.schema_if_known(ds)
    if schema is not None and len(schema) and numbered.id_column not in schema.names:
        raise missing_ids_error(numbered.id_column)
    checked_column = None
    if not lineage.has_column_only_from(ds, read, numbered.id_column):
        checked_column = numbered.path_column
        if checked_column is None:
            raise _unknown_origin_error()
    numbered.inputs.place.require_apart(folder.store, folder.path)

    inputs = replace(numbered.inputs, options=numbered.inputs.options | option_ids(options))
    plan = _plan(folder, mode, inputs, numbered)
    mirror = Mirror(folder, file_format, mode, mapper, plan)
    files, in_folders = mirror.files_to_make(inputs), mirror.columns_in_folders(inputs)
    layout = MirrorLayout(files, numbered.sections, numbered.id_column, in_folders, checked_column)
    return mirror, layout


def require_append_of_rounds(ds: Dataset, folder: Folder, mode: Mode, is_mirror: bool) -> None:
    """Each round would replace the earlier ones, or be refused only after the first."""
    if mode is Mode.APPEND:
        return
    output = folder.store.real_path(folder.path)
    for read in (*lineage.reads_behind(ds), *context_notes.reads_in(ds.context)):
        if read.round_of is not None and (is_mirror or read.round_of == output):
            raise OptionError(
                "A round of read_remaining is only a part of its output, so it must be written "
                f"with {cure(mirror=True, mode='append')}. To start afresh, name a new folder."
            )


def _numbering_read(ds: Dataset) -> Read:
    """A materialized dataset knows its read only by its context."""
    for reads in (lineage.reads_behind(ds), context_notes.reads_in(ds.context)):
        numbering = [read for read in reads if read.packed_files is not None]
        if len(numbering) > 1:
            raise OptionError(
                f"{cure(mirror=True)} takes the rows of one read, but this dataset is a union of "
                "several, whose row ids would be mixed up. Read all files in one call, or write "
                "each read apart."
            )
        if numbering:
            return numbering[0]
    raise missing_ids_error()


def _plan(folder: Folder, mode: Mode, inputs: MirrorInputs, numbered: NumberedRead) -> MirrorPlan:
    """A dataset has rows of all of its inputs, so each of them must be left to do."""

    def digests(numbers: Sequence[int]) -> list[str | None]:
        return [inputs.files[number].digest for number in numbers]

    # Only `read_remaining` asks about changed and renamed inputs, and has done so for a round.
    policies = Policies(OnChangedSource.KEEP, OnKnownText.SKIP)
    if numbered.is_round:
        policies = policies._replace(on_known_text=OnKnownText.ADD)
    if numbered.replaces_changed:
        policies = policies._replace(on_changed_source=OnChangedSource.REPLACE)
    plan = plan_for(folder, mode, inputs, policies, digests)
    left = set(plan.left)
    if done := [name for at, name in enumerate(plan.names) if at not in left]:
        raise FileError(
            f"{folder.name} has an output of {listed(done, 3)} already, or of the same bytes under "
            "another name, and an append replaces no file. raysafe.read_remaining reads only the "
            "inputs that have no output yet."
        )
    return plan


def _unknown_origin_error() -> OptionError:
    return OptionError(
        f"{cure(mirror=True)} places each row by its id, and nothing shows that all ids come from "
        "one read: after materialize, split or a union of several datasets, some may be another's. "
        f"Read with {cure(include_paths=True)} and keep that column. Each row is then checked "
        "against its file."
    )
