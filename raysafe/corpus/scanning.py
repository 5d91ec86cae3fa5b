"""The first look at the files: a full scan, a count or a sample, as the options ask."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from raysafe.corpus.request import Request
from raysafe.decode.row_spec import ITEM
from raysafe.messages import place, printable
from raysafe.policies import OnBadFiles
from raysafe.read.plan import OTHERS, Plan, scanned_plan, unscanned_plan
from raysafe.read.schemas import observed_columns
from raysafe.scan import inference
from raysafe.scan.full_scan import FullScan, grid_for
from raysafe.scan.inference import Inference
from raysafe.scan.range_scan import ScanSpec
from raysafe.scan.report import Report
from raysafe.scan.sample import glance, sample
from raysafe.schema.origin import Origin
from raysafe.stores.files import File


@dataclass(frozen=True)
class ScannedInput:
    """What is known of the files before they are read."""

    spec: ScanSpec
    inference: Inference
    plan: Plan  # Also of the ranges that hold no row.
    report: Report
    sound_files: Sequence[File]  # A sample is taken from these.
    damaged_paths: Collection[str] = ()


def look_at(request: Request, files: Sequence[File], declared: pa.Schema | None) -> ScannedInput:
    options = request.options
    spec = ScanSpec(
        request.location.store,
        replace(options.for_tasks(), columns=observed_columns(options)),
        grid_for(files, options.max_block_bytes),
        counts_items=options.max_block_bytes is not None,
        follows_objects=request.follows_objects,
    )
    report = Report(len(files), sum(file.unread_bytes for file in files))
    if _needs_a_pass(request):
        return _by_a_pass(request, spec, files, declared, report)
    guess = _guess(request, spec, files, declared)
    return ScannedInput(spec, guess, unscanned_plan(files, options), report, files)


def spec_of_pass(request: Request, spec: ScanSpec) -> ScanSpec:
    """A pass that is not for the schema looks at no types."""
    return spec if request.options.scans else _only_counting(spec)


def _needs_a_pass(request: Request) -> bool:
    """Line numbers, ids and damage are known only after a pass over the data."""
    options = request.options
    return (
        options.scans
        or request.always_counts
        or options.include_line_numbers
        or bool(options.include_row_id)
        or options.on_bad_files is not OnBadFiles.ERROR
    )


def _by_a_pass(
    request: Request,
    spec: ScanSpec,
    files: Sequence[File],
    declared: pa.Schema | None,
    report: Report,
) -> ScannedInput:
    scan = FullScan(spec_of_pass(request, spec), request.mapper, request.shows_progress)
    plan, found = scanned_plan(files, scan.run(files)), scan.total.found
    report = replace(
        report,
        rows=found.rows,
        longest_row=found.longest_row,
        bad_lines=found.bad_total,
        first_bad_lines=tuple(found.first_bad_lines()),
        repairs=found.repairs,
        cached_files=scan.cached_files,
        bad_files=tuple(scan.total.bad_files),
    )
    if inference.wraps_rows(found):
        plan = replace(plan, rows_column=OTHERS)
    if request.needs_rows and not request.is_continued:
        inference.require_rows(found)

    useless = {bad.path for bad in report.bad_files if not bad.rows_kept}
    sound = [file for file in files if file.name not in useless]
    if request.options.scans:
        inference.advise_on_inner_rows(found, spec, files)
        keys = request.options.max_struct_keys
        inferred = inference.infer(
            found, Origin.SCANNED, keys, lambda at: place(files[at.file].name, at.line)
        )
    else:
        guess = _guess(request, spec, sound, declared)
        is_item = inference.wraps_rows(found) and guess.schema.names in ([], [ITEM])
        inferred = replace(guess, wraps_rows=is_item)
    return ScannedInput(spec, inferred, plan, report, sound, scan.total.damaged_paths)


def _guess(
    request: Request, spec: ScanSpec, files: Sequence[File], declared: pa.Schema | None
) -> Inference:
    """The schema without a full scan."""
    if request.options.columns == ():
        found = glance(_only_counting(spec), files)
        return Inference(pa.schema([]), Origin.DECLARED, inference.wraps_rows(found))
    if declared is not None:
        return Inference(declared, Origin.DECLARED)
    found, keys = sample(spec, files), request.options.max_struct_keys
    if not request.is_continued:
        inference.require_rows(found)
    inference.advise_on_inner_rows(found, spec, files)
    return inference.infer(found, Origin.SAMPLED, keys, lambda at: printable(files[at.file].name))


def _only_counting(spec: ScanSpec) -> ScanSpec:
    return replace(spec, options=replace(spec.options, columns=()))
