"""Say which rows an overwrite is about to lose."""

import logging

from raysafe.convert.sources.hashing import Likeness
from raysafe.convert.sources.recognition import Matcher
from raysafe.convert.target import Target
from raysafe.errors import RaySafeError
from raysafe.messages import counted
from raysafe.read.request import Request
from raysafe.stores.files import File
from raysafe.write.destination import Destination
from raysafe.write.manifest import Manifest
from raysafe.write.pipeline import Mode, Write

logger = logging.getLogger("raysafe")


def warn_about_losses(
    request: Request, target: Target, destination: Destination, files: dict[str, File]
) -> Manifest | None:
    """Returns the manifest that is to be replaced, if there is a usable one."""
    contents = destination.contents()
    count = len(contents.files) + len(contents.other_files)
    try:
        old = Write(destination, target.format, Mode.APPEND, request.mapper, files)
        if old.manifest is not None:
            old.begin(old.manifest.settings.get("partition_by", ()))
            _warn_by_source(request, old, old.manifest, files, destination.name)
            return old.manifest
    except RaySafeError:  # A folder that cannot be appended to can still be overwritten.
        pass
    if count:
        logger.warning(
            "--overwrite deletes the %s in %s. Any row in them that is not in this input is lost.",
            counted(count, "data file"),
            destination.name,
        )
    return None


def _warn_by_source(
    request: Request, old: Write, manifest: Manifest, files: dict[str, File], output: str
) -> None:
    held = Matcher(request, old, manifest.sources).match(dict(files)).values()
    sound = {each.source_id for each in held if each.match.likeness is not Likeness.DAMAGED}
    rows = old.rows_by_source()
    lost = [count for source_id, count in rows.items() if source_id not in sound]
    if lost:
        logger.warning(
            "--overwrite loses %s of the %s in %s. They came from %s that this input no longer "
            "holds.",
            f"{sum(lost):,}",
            counted(rows.total(), "row"),
            output,
            counted(len(lost), "source"),
        )
