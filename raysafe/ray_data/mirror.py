"""`mirror=True` on Ray: find the read behind a dataset, and spill its rows by their ids."""

from collections.abc import Iterator

import pyarrow as pa
from ray.data import DataContext, Dataset

from raysafe.advice import cure
from raysafe.errors import OptionError
from raysafe.ray_data import context_notes
from raysafe.ray_data.history import has_united_rows
from raysafe.ray_data.sink import StagingSink
from raysafe.write.mirror.layout import MirrorLayout
from raysafe.write.mirror.names import (
    not_a_mirror_error,
    require_absent,
    require_own_names,
    require_storable,
)
from raysafe.write.mirror.spilling import Spilled, missing_ids_error, spill_rows
from raysafe.write.staging import Stager
from raysafe.write.stored_files import StoredFiles


class MirrorSink(StagingSink):
    """A sink whose tasks spill their rows. Each result is a `Spilled`."""

    def stage(self, stager: Stager, tables: Iterator[pa.Table]) -> Spilled:
        return spill_rows(stager, layout_in(DataContext.get_current()), tables)


def layout_in(context: DataContext) -> MirrorLayout:
    """The layout of the one read that has numbered a dataset's rows."""
    layouts = [read.packed_layout for read in context_notes.reads_in(context) if read.packed_layout]
    if not layouts:
        raise missing_ids_error()
    if len(layouts) > 1:
        raise _several_reads_error()
    return MirrorLayout.unpacked(layouts[0])


def checked_layout(ds: Dataset, stored: StoredFiles) -> MirrorLayout:
    """The dataset's layout, or else the error for all that can be told without its rows."""
    if not context_notes.reads_in(ds.context):
        _plan(ds)
    layout, destination = layout_in(ds.context), stored.destination
    schema = context_notes.schema_if_known(ds)
    if schema is not None and len(schema) and layout.id_column not in schema.names:
        raise missing_ids_error(layout.id_column)
    if has_united_rows(ds):
        raise _several_reads_error()
    layout.place.require_apart(destination.store, destination.path)
    names = [file.name for file in layout.files]
    require_own_names(names)
    outputs = [file.output_name(stored.format) for file in layout.files]
    require_storable(destination.store, destination.path, outputs)
    if stored.manifest is not None:
        raise not_a_mirror_error(destination.name)
    require_absent(names, stored.kept, destination.name)
    return layout


def _plan(ds: Dataset) -> None:
    """A bare datasource notes its read only when Ray plans a run. This run wants no row."""
    ds.limit(0).take_all()


def _several_reads_error() -> OptionError:
    return OptionError(
        f"{cure(mirror=True)} takes the rows of one read, but this dataset is a union of several, "
        "whose row ids would be mixed up. Read all files in one call, or write each read apart."
    )
