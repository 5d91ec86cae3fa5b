"""Load a manifest of any version. No other code knows the earlier ones."""

import json
import os
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import msgspec

from raysafe.errors import FileError
from raysafe.messages import printable
from raysafe.options import Options
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.local import host_tag
from raysafe.stores.stamps import inode_of
from raysafe.write.destinations.destination import Destination
from raysafe.write.destinations.folder import is_part_file
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import FORMAT, START_AFRESH, VERSION, Manifest
from raysafe.write.manifest.runs import NO_SOURCE


def load_manifest(
    destination: Destination, inputs: Mapping[str, File] | None = None
) -> Manifest | None:
    """The output's manifest in today's version. `inputs` are a run's files, by their ids."""
    contents = destination.contents
    if contents.why_no_append is not None:
        raise FileError(f"{contents.why_no_append} {START_AFRESH}")
    if contents.manifest is None:
        return None
    try:
        saved = json.loads(contents.manifest)
        if (saved["format"], saved["version"]) == (FORMAT, 1):
            saved = _from_version_1(saved, contents.files, inputs or {})
        if (saved["format"], saved["version"]) == (FORMAT, 2):
            saved = _from_version_2(saved)
        if (saved["format"], saved["version"]) == (FORMAT, 3):
            saved = _from_version_3(saved)
        if (saved["format"], saved["version"]) == (FORMAT, 4):
            saved["version"] = 5  # Its `folders` and `sealed_name` are passed over.
        if (saved["format"], saved["version"]) != (FORMAT, VERSION):
            raise ValueError(f"it has version {saved['version']}; upgrade raysafe")
        return msgspec.convert(saved, Manifest)
    except (ValueError, LookupError, TypeError, AttributeError, msgspec.ValidationError) as error:
        cause = printable(f"The manifest in {destination.name} is not usable ({error})")
        raise FileError(f"{cause}. Put back a sound one. {START_AFRESH}") from None


def _from_version_1(
    saved: dict[str, Any], files: Mapping[str, DataFile], inputs: Mapping[str, File]
) -> dict[str, Any]:
    """Version 1 has flags for options, paths for ids, the host's name, and only runs for a file."""
    options = {f.metadata["flag"].name: f.name for f in fields(Options) if f.metadata["flag"]}
    options |= {"--to": "to", "--partition-by": "partition_by", "--no-partitions": "no_partitions"}
    settings = {options[flag]: value for flag, value in saved["settings"].items()}

    with_rows = {name for runs in saved["files"].values() for name, _ in runs}
    ids = {}
    for name in with_rows | saved["sources"].keys():
        ids[name] = id_of(os.path.realpath(name) if name.startswith("/") else name)
    # A URL was stored without its query. It was the one of today's that is still the same file.
    for source_id, file in inputs.items():
        if file.name != file.path and (was := saved["sources"].get(file.name)):
            before = was["size"], was["version"] or was["mtime_ns"]
            if before == (file.size, file.version or file.mtime_ns):
                ids[file.name] = source_id

    sources = {}
    for name, source in saved["sources"].items():
        if name.startswith("/") and source["version"] and source["version"].count(" ") == 2:
            rest, _, host = source["version"].rpartition(" ")
            source["version"] = f"{rest} {host_tag(host)}"
        if source["size"] and name not in with_rows:
            source["on_bad_files"] = "skip"  # Perhaps, so a later salvage looks at it again.
        sources[ids[name]] = source

    entries = {}
    for name, runs in saved["files"].items():
        size = files[name].size if name in files else None
        entries[name] = {"runs": [(ids[source], rows) for source, rows in runs], "size": size}
    if entries.keys() <= files.keys():
        # What `write_parquet` or `write_json` appended was not recorded.
        for name in filter(is_part_file, files.keys() - entries.keys()):
            entries[name] = {"runs": [(NO_SOURCE, 0)], "size": files[name].size}
    return saved | {"version": 2, "settings": settings, "sources": sources, "files": entries}


def _from_version_2(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 2 knows a source by its name alone, and does not list one that lacks rows."""
    sources = {}
    for name, source in saved["sources"].items():
        stamp = {key: source.pop(key) for key in ("size", "mtime_ns", "version")}
        sources[name] = source | {"name": name, "stamp": stamp}
    for entry in saved["files"].values():
        for name, _ in entry["runs"]:
            if name != NO_SOURCE:
                sources.setdefault(name, {"name": name, "lacks_rows": True})
    return saved | {"version": 3, "sources": sources}


def _from_version_3(saved: dict[str, Any]) -> dict[str, Any]:
    """Version 3 has an inode only in the stamp, and does not say whose end may have been cut off.

    It excused an unfinished last line in any file, and a cut in a rotated, compressed one.
    """
    for source in saved["sources"].values():
        stamp, content = source.get("stamp"), source.get("content")
        if stamp and (inode := inode_of(stamp["version"])):
            source["inode"] = {"number": inode, "birth_ns": None}
        if content and content.get("can_resume", True):
            has_rest = content.get("rest_size", 0) > 0
            is_packed = stamp is not None and stamp["size"] != content["size"]
            was_judged = "on_bad_files" in source
            may_be_cut = is_packed and source.get("is_rotated", False) and not was_judged
            source["is_open"] = has_rest or may_be_cut
    return saved | {"version": 4}
