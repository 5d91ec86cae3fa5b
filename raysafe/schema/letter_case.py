"""Fields whose names differ only by case, which some programs do not tell apart."""

import logging
from collections import defaultdict

import pyarrow as pa

from raysafe.blocks.fields import path_text, walk_fields
from raysafe.messages import listed

logger = logging.getLogger("raysafe")


def warn_about_case(schema: pa.Schema, consequence: str) -> None:
    alike = defaultdict(list)
    for path, _ in walk_fields(schema):
        if path[-1] is not None:
            alike[path[:-1], path[-1].lower()].append(path_text(path))
    if clashes := [" and ".join(names) for names in alike.values() if len(names) > 1]:
        logger.warning("These fields differ only by case: %s. %s", listed(clashes, 5), consequence)
