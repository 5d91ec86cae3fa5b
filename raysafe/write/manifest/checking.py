"""Check the stored files against the manifest, so that each row is known by its source."""

import posixpath
from dataclasses import replace
from functools import partial
from urllib.parse import unquote

from raysafe.stores.store import Store
from raysafe.write.destinations.destination import Contents
from raysafe.write.files import DataFile
from raysafe.write.manifest.entries import Manifest
from raysafe.write.manifest.runs import NO_SOURCE, Run, count_rows
from raysafe.write.rewriting import foreign_file, require_unchanged


def traced(store: Store, manifest: Manifest, contents: Contents) -> dict[str, DataFile]:
    """The files with their runs. Each must be as it was written."""
    files = {}
    for name, file in contents.files.items():
        entry = manifest.files.get(name)
        if entry is None:
            raise foreign_file(file.path, "is not in the folder's manifest")
        if entry.size != file.size:
            raise foreign_file(file.path, "is not as it was written")
        files[name] = replace(file, runs=entry.runs, checksum=entry.checksum)
    touched = [file for name, file in files.items() if name in contents.touched]
    store.each(partial(require_unchanged, store), touched)
    return files


def forget_missing(manifest: Manifest, contents: Contents) -> int:
    """Take missing files out of the manifest. Returns how many of their rows have expired.

    Rows have expired if their whole partition was deleted. The sources of any other missing rows
    are marked, and so are converted again.
    """
    expired = 0
    for name in manifest.files.keys() - contents.files.keys():
        runs = manifest.files.pop(name).runs
        has_expired = contents.has_expired(name)
        if has_expired:
            expired += count_rows(runs)
        for run in runs:
            source = manifest.sources.get(run.source)
            if source is None:
                continue
            if has_expired:
                folder = unquote(posixpath.dirname(name))
                source.expired_rows[folder] = source.expired_rows.get(folder, 0) + run.rows
            else:
                source.lacks_rows = True
    return expired


def traced_among_others(manifest: Manifest, contents: Contents) -> dict[str, DataFile]:
    """The files with their runs, where other programs write too.

    The rows of a file that one of them took away may be in any of theirs, or be deleted.
    """
    intact = contents.files.keys() - contents.touched
    for name in manifest.files.keys() - intact:
        for run in manifest.files.pop(name).runs:
            if run.source in manifest.sources:
                manifest.sources[run.source].untraced_rows += run.rows
    files = {}
    for name, file in contents.files.items():
        if entry := manifest.files.get(name):
            files[name] = replace(file, runs=entry.runs, checksum=entry.checksum)
        else:
            files[name] = replace(file, runs=[Run(NO_SOURCE, 0)])
    return files
