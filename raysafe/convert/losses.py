"""Say which rows an overwrite is about to lose."""

import logging
from collections.abc import Sequence

from raysafe.advice import cure
from raysafe.convert.migrations.older_sources import hash_older_sources
from raysafe.convert.migrations.versions import load_manifest
from raysafe.convert.sources.comparing import Likeness
from raysafe.convert.sources.names import inputs_of
from raysafe.convert.sources.recognition import Recogniser
from raysafe.convert.sources.survey import survey
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.errors import RaySafeError
from raysafe.messages import counted
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.stores.files import File
from raysafe.stores.identity import file_id
from raysafe.write.destinations.destination import Destination
from raysafe.write.manifest.entries import Manifest
from raysafe.write.mode import Mode
from raysafe.write.stored_files import StoredFiles

logger = logging.getLogger("raysafe")


def warn_about_losses(
    request: Request, target: Target, destination: Destination, files: Sequence[File]
) -> Manifest | None:
    """Returns the manifest that is to be replaced, if there is a usable one."""
    contents, store = destination.contents, request.location.store
    count = len(contents.files) + len(contents.other_files)
    try:
        manifest = load_manifest(destination, {file_id(store, file): file for file in files})
        if manifest is not None:
            old = StoredFiles(destination, target.format, Mode.APPEND, request.mapper, manifest)
            old.find_sources()
            _warn_by_source(request, old, manifest, files)
            return manifest
    except RaySafeError:  # A folder that cannot be appended to can still be overwritten.
        pass
    if count:
        logger.warning(
            "%s deletes the %s in %s. Any row in them that is not in this input is lost.",
            cure(overwrite=True),
            counted(count, "data file"),
            destination.name,
        )
    return None


def _warn_by_source(
    request: Request, old: StoredFiles, manifest: Manifest, files: Sequence[File]
) -> None:
    inputs = inputs_of(request.location.store, files, manifest)
    hash_older_sources(request, old, inputs, OnChangedSource.KEEP)
    rows = old.rows_by_source()
    found, skipping = survey(request, manifest, inputs), Policies(on_known_text=OnKnownText.SKIP)
    sound = set()
    for held in Recogniser(found, manifest.sources, rows, skipping).recognise().held.values():
        if held.match.likeness is not Likeness.DAMAGED:
            sound.update([held.source_id, *held.parts, *manifest.sources[held.source_id].parts])
    lost = [count for source_id, count in rows.items() if source_id not in sound]
    if lost:
        logger.warning(
            "%s loses %s of the %s in %s. They came from %s that this input no longer holds.",
            cure(overwrite=True),
            f"{sum(lost):,}",
            counted(rows.total(), "row"),
            old.destination.name,
            counted(len(lost), "source"),
        )
