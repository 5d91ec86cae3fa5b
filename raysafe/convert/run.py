"""JSON to Parquet, JSONL or a Delta table.

The code for appends and mirrors is imported only for those, so that a plain run starts sooner.
"""

from dataclasses import replace

from raysafe.convert import settings
from raysafe.convert.outcome import Outcome
from raysafe.convert.output_schema import schema_to_read_under
from raysafe.convert.overlap import refuse_overlap
from raysafe.convert.target import Target
from raysafe.convert.tasks import run_tasks
from raysafe.corpus.reader import Reader
from raysafe.corpus.request import Request
from raysafe.corpus.row_options import row_options
from raysafe.corpus.scanning import scan_input
from raysafe.policies import Infer
from raysafe.write.destinations.destination import Destination
from raysafe.write.outputs import RECORD
from raysafe.write.stored_files import StoredFiles
from raysafe.write.transaction import Transaction


def convert(request: Request, target: Target) -> Outcome:
    shaping, of_rows = settings.settings_of(request, target), row_options(request)
    if not target.format.has_schema:  # It gets the records as they are, and no column.
        settings.require_only_records(shaping)
        options = replace(request.options, columns=(), include_record=RECORD, infer=Infer.FULL)
        request = replace(request, options=options, parse_partition=None)
    if target.is_mirror:
        from raysafe.convert.mirroring import convert_to_mirror

        return convert_to_mirror(request, target, of_rows)
    with target.open() as destination:
        if target.appends:
            from raysafe.convert.appending import append

            return append(request, target, destination, shaping)
        target.require_room(destination)
        return _convert_all(request, target, destination)


def _convert_all(request: Request, target: Target, destination: Destination) -> Outcome:
    finder = request.finder()
    sources = request.stored_files(finder)
    refuse_overlap(request, target, destination, sources)
    if target.overwrites:
        from raysafe.convert.losses import warn_about_losses

        warn_about_losses(request, target, destination, sources)
    stored = StoredFiles(destination, target.format, target.mode, request.mapper)
    policy = request.options.on_mixed_types
    transaction = Transaction(stored, target.partition_by, target.limits, policy)

    scanned = scan_input(request, finder.all_of(sources), not target.format.has_schema)
    scanned.require_rows()
    reader = Reader(scanned)
    reader.finish_plan()
    schema = schema_to_read_under(reader, transaction, target, has_dropped_rows=False)
    results = run_tasks(reader, schema, transaction.stager, None, target.mapper_for(reader))
    staged = [file for done in results for file in done.staged]
    transaction.commit(staged)
    transaction.warn(reader.folder_columns)

    outcome = Outcome(destination.path, target.format.title, False, new_sources=len(sources))
    outcome.note_read(reader)
    outcome.note_files(staged)
    outcome.note_effects(transaction.effects)
    return outcome
