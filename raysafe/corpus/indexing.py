"""Make an index: scan the files that no earlier index or cache knows, and checksum them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from raysafe.corpus.checksums import read_checksums
from raysafe.corpus.kind_counts import CountedKinds, count_kinds_by_file
from raysafe.corpus.request import Request
from raysafe.corpus.scanning import ScannedInput, open_index, scan_input
from raysafe.errors import DataError
from raysafe.policies import Infer, OnExtraFields
from raysafe.scan import index
from raysafe.scan.findings import Findings
from raysafe.scan.report import Report
from raysafe.scan.stored_findings import Topic
from raysafe.schema.merge import Part
from raysafe.schema.resolve import OR_CHOOSE_COLUMNS
from raysafe.schema.settle import doubtful_fields
from raysafe.schema.shape import conflicts_in
from raysafe.stores.files import File
from raysafe.stores.paths import PathLike
from raysafe.stores.relative_names import top_folder


class Indexed(NamedTuple):
    """What making an index has done."""

    report: Report
    new_files: int  # The stored files that no earlier index knew.
    size: int  # How many bytes the index has.


def write_index(request: Request, files: Sequence[File], path: PathLike) -> Indexed:
    """The index has all columns, whatever the request chose. Damaged files are left out."""
    store = request.location.store
    index.has_index(path, store)  # Another file at this path must not wait for the scan.
    options = replace(
        request.options,
        columns=None,
        schema=None,
        schema_overrides=None,
        infer=Infer.FULL,
        on_extra_fields=OnExtraFields.ERROR,
        max_block_bytes=None,
        bad_lines_path=None,
    )
    kept: list[Findings] = []
    request = replace(request, options=options)
    earlier, checksums = open_index(request, files), {}
    if earlier is not None:  # The new index vouches for these files in their present place.
        checksums = read_checksums(request, earlier.unproven)
        earlier.forget_differing(checksums)
    try:
        scanned = scan_input(request, files, is_fine=True, on_file=kept.append, index=earlier)
    except DataError as error:
        if error.template.endswith(OR_CHOOSE_COLUMNS):  # That is no way out for an index.
            raise DataError(error.template.removesuffix(OR_CHOOSE_COLUMNS)) from None
        raise
    scanned.require_rows()
    files = scanned.plan.files
    damaged = {file.stored.path for file in files if file.path in scanned.damaged_paths}
    stored = {f.stored.path: f.stored for f in files if f.stored.path not in damaged}
    new = [file for file in stored.values() if file.checksums is None]
    for file, found in zip(files, kept, strict=True):
        if found.checksums and not file.member:  # The cache does not keep them.
            checksums[file.path] = b"".join(found.checksums)
    checksums |= read_checksums(request, [file for file in new if file.path not in checksums])
    indexed = {}
    for file in stored.values():
        digests = checksums[file.path] if file.checksums is None else file.checksums.digests
        version = index.version_hash(file)
        indexed[file.path] = index.IndexedFile(file.size, file.mtime_ns, version, digests, True, {})

    kinds, has_objects = _kinds(scanned), scanned.found.has_objects
    for file, found in zip(files, kept, strict=True):
        if (known := indexed.get(file.stored.path)) is not None:
            entries = {Topic.FINDINGS.value: _portable(found, has_objects)}
            if file.path in kinds:
                entries[Topic.KINDS.value] = msgspec.msgpack.encode(kinds[file.path])
            known.entries[index.member_name(file)] = entries
            if not (found.objects if has_objects else found.others):
                known.gives_rows = False

    top = top_folder(request.location.paths, files)
    names = {each: index.name_in_index(top, file) for each, file in stored.items()}
    uses = Counter(names.values())  # URLs that differ only in host or query have one name.
    by_name = {name: indexed[each] for each, name in names.items() if uses[name] == 1}
    whole = index.Index(index.options_of_index(options), index.place_of(store, top), by_name)
    return Indexed(scanned.report, len(new), index.save_index(whole, path, store))


def _kinds(scanned: ScannedInput) -> dict[str, CountedKinds]:
    """The counts that `on_mixed_types` may need, so that a later read makes no pass for them."""
    found = scanned.inference
    paths = doubtful_fields([Part(found.schema, {}, conflicts_in(found.shapes))], found.schema)
    return count_kinds_by_file(scanned, paths) if paths else {}


def _portable(found: Findings, has_objects: bool) -> bytes:
    """The findings without the file's name and version, and with no range that a read skips."""
    found.version, found.checksums = None, []
    found.name_file("")
    found.join_ranges_without_rows(has_objects)
    return msgspec.msgpack.encode(found)
