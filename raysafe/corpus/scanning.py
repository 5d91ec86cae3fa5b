"""Look at the files before they are read: by a full scan, a count of the rows or a sample."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from raysafe.advice import option
from raysafe.corpus.request import Request
from raysafe.decode.row_spec import ITEM
from raysafe.framing.ranges import may_be_cut
from raysafe.messages import place, printable
from raysafe.options import Options
from raysafe.policies import OnBadFiles
from raysafe.read.columns import FolderValues, partitions_of, require_utf8
from raysafe.read.plan import OTHERS, Plan, scanned_plan, unscanned_plan
from raysafe.read.schemas import observed_columns
from raysafe.scan import inference
from raysafe.scan.findings import Findings
from raysafe.scan.full_scan import FileScan, FullScan, fine_grid_for, grid_for
from raysafe.scan.index import IndexedFiles, load_index
from raysafe.scan.inference import Inference
from raysafe.scan.range_scan import ScanSpec
from raysafe.scan.report import Report
from raysafe.scan.sample import glance, sample
from raysafe.scan.schema_file import declared_schema
from raysafe.scan.stored_findings import StoredFindings, findings_in
from raysafe.schema.origin import Origin
from raysafe.schema.overrides import checked_overrides
from raysafe.stores.files import File
from raysafe.unpack.restarts import STEP_BYTES


@dataclass(frozen=True)
class ScannedInput:
    """What is known of the files before they are read."""

    request: Request
    spec: ScanSpec
    index: IndexedFiles | None
    partitions: Mapping[str, FolderValues]  # By path, the values of each file's folders.
    inference: Inference
    found: Findings  # What the pass over all the data found, or else the sample.
    plan: Plan  # It also has the ranges that hold no row.
    report: Report
    sound_files: Sequence[File]  # The files that are not left out as damaged.
    damaged_paths: Collection[str] = ()
    by_file: Sequence[FileScan] = ()  # Only after a pass over all the data.

    def stored_findings(self) -> StoredFindings:
        return StoredFindings(self.spec.store, self.spec.options, self.index)

    def require_rows(self) -> None:
        """Refuse an input that has bad lines and nothing else."""
        inference.require_rows(self.found)


def scan_input(
    request: Request,
    files: Sequence[File],
    counts_rows: bool = False,
    follows_objects: bool = False,
    is_fine: bool = False,
    on_file: Callable[[Findings], None] | None = None,
    index: IndexedFiles | None = None,
) -> ScannedInput:
    """Look at as much of the files as the options need.

    Args:
        request: What is to be read.
        files: Its files.
        counts_rows: Pass over all the data, even if the schema is declared or sampled.
        follows_objects: Earlier rows were objects, so any other row is a bad line.
        is_fine: Find ranges so short that a single row is quick to reach.
        on_file: Is given the findings of each file in turn.
        index: The request's index, if the caller has opened it already.
    """
    options = request.options
    checked_overrides(options.schema_overrides)  # A wrong type must not wait for the scan.
    declared = declared_schema(options.schema)
    if folder := request.bad_lines_folder():
        folder.store.make_folder(folder.folder)
    partitions = _values_from_names(request, files)
    index = index or open_index(request, files)
    if index is not None:
        files = index.files
    spec = ScanSpec(
        request.location.store,
        replace(options.for_tasks(), columns=observed_columns(options)),
        (fine_grid_for if is_fine else grid_for)(files, options.max_block_bytes),
        counts_items=options.max_block_bytes is not None,
        follows_objects=follows_objects,
    )
    report = Report(len(files), sum(file.unread_bytes for file in files))
    if not (counts_rows or _needs_a_pass(options) or _cache_can_cut(spec, files)):
        guess, found = _without_a_full_scan(options, spec, files, declared)
        plan = unscanned_plan(files, options)
        return ScannedInput(request, spec, index, partitions, guess, found, plan, report, files)

    scan = FullScan(spec_of_pass(options, spec), request.mapper, request.shows_progress, index)
    plan, found = scanned_plan(files, scan.run(files, on_file)), scan.total.found
    if inference.wraps_rows(found):
        plan = replace(plan, rows_column=OTHERS)
    report = _with_counts(report, scan)
    left_out = {bad.path for bad in report.bad_files if not bad.rows_kept}
    sound = [file for file in files if file.name not in left_out]
    if options.scans:
        inference.advise_on_inner_rows(found, spec, files)
        inferred = inference.infer(
            found,
            Origin.SCANNED,
            options.max_struct_keys,
            lambda at: place(files[at.file].name, at.line),
        )
    elif options.columns == ():
        inferred = Inference(pa.schema([]), Origin.DECLARED, inference.wraps_rows(found))
    else:
        guess, _ = _without_a_full_scan(options, spec, sound, declared)
        is_item = inference.wraps_rows(found) and guess.schema.names in ([], [ITEM])
        inferred = replace(guess, wraps_rows=is_item)
    damaged = scan.total.damaged_paths
    return ScannedInput(
        request,
        spec,
        index,
        partitions,
        inferred,
        found,
        plan,
        report,
        sound,
        damaged,
        scan.by_file,
    )


def open_index(request: Request, files: Sequence[File]) -> IndexedFiles | None:
    if request.options.index is None:
        return None
    loaded = load_index(request.options.index, request.location.store, request.options)
    return IndexedFiles(loaded, request.location, files)


def spec_of_pass(options: Options, spec: ScanSpec) -> ScanSpec:
    """A pass that is not for the schema only counts, and looks at no types."""
    return spec if options.scans else _only_counting(spec)


def _values_from_names(request: Request, files: Sequence[File]) -> dict[str, FolderValues]:
    """The values of the files' folders. A name that goes into a column must be UTF-8."""
    parse = request.parse_partition
    partitions = partitions_of(files, parse) if parse else {}
    if request.options.path_column:
        for file in files:
            require_utf8(file.name, file.name, f"leave out {option('include_paths')}")
    return partitions


def _needs_a_pass(options: Options) -> bool:
    """Line numbers, row ids and damage are known only after a pass over the data."""
    return (
        options.scans
        or options.index is not None
        or options.include_line_numbers
        or bool(options.include_row_id)
        or options.on_bad_files is not OnBadFiles.ERROR
    )


def _cache_can_cut(spec: ScanSpec, files: Sequence[File]) -> bool:
    """Whether the cache has the ranges of all files, where only a scan could cut some of them.

    A read with a declared or sampled schema then uses those ranges. It does so only for files
    without any fault, so that its rows and its errors are the same with and without the cache.
    """
    if all(file.size <= STEP_BYTES or may_be_cut(file, spec.options) for file in files):
        return False
    with StoredFindings(spec.store, spec.options, None) as stored:
        for file in files:
            entry = stored.load_findings(file, _only_counting(spec))
            if entry is None:
                return False
            found = findings_in(entry, file)
            if found.bad_count or found.others or found.repairs or found.damage:
                return False
    return True


def _with_counts(report: Report, scan: FullScan) -> Report:
    found = scan.total.found
    return replace(
        report,
        rows=found.rows,
        longest_row=found.longest_row,
        bad_lines=found.bad_total,
        first_bad_lines=tuple(found.first_bad_lines()),
        repairs=found.repairs,
        cached_files=scan.cached_files,
        bad_files=tuple(scan.total.bad_files),
    )


def _without_a_full_scan(
    options: Options, spec: ScanSpec, files: Sequence[File], declared: pa.Schema | None
) -> tuple[Inference, Findings]:
    """The declared or sampled schema, and what was seen on the way to it."""
    if options.columns == ():
        found = glance(_only_counting(spec), files)
        return Inference(pa.schema([]), Origin.DECLARED, inference.wraps_rows(found)), found
    if declared is not None:
        return Inference(declared, Origin.DECLARED), Findings()
    found = sample(spec, files)
    inference.advise_on_inner_rows(found, spec, files)
    guess = inference.infer(
        found, Origin.SAMPLED, options.max_struct_keys, lambda at: printable(files[at.file].name)
    )
    return guess, found


def _only_counting(spec: ScanSpec) -> ScanSpec:
    return replace(spec, options=replace(spec.options, columns=()))
