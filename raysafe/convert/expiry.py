"""Keep the rows of a deleted partition from coming back when their source is converted again."""

import posixpath
from collections import Counter
from collections.abc import Iterable
from urllib.parse import unquote

from raysafe.convert.sources.steps import Item
from raysafe.write.files import DataFile
from raysafe.write.rewriting import without_first_rows
from raysafe.write.staging import Stager


class Expiry:
    """Takes the expired rows out of the staged files of the sources that are read from the start.

    The manifest has how many rows each source had in each deleted partition. A source only grows
    at its end, so those are the first that it gives there. Any later ones are new, and stay.
    """

    def __init__(self, items: Iterable[Item]) -> None:
        self._left: Counter[tuple[str, str]] = Counter()  # By source and folder.
        self.dropped_rows = 0
        for item in items:
            if item.drops_rows and item.earlier is not None:
                for folder, rows in item.earlier.expired_rows.items():
                    self._left[item.source_id, folder] = rows

    def without_expired(self, stager: Stager, staged: list[DataFile]) -> list[DataFile]:
        """Must be given all staged files, in the order of the input."""
        kept = []
        for file in staged:
            folder = unquote(posixpath.dirname(file.partition.folder))
            dropped: Counter[str] = Counter()
            for run in file.runs:
                rows = min(run.rows, self._left[run.source, folder])
                if rows:
                    self._left[run.source, folder] -= rows
                    dropped[run.source] += rows
            self.dropped_rows += dropped.total()
            if not dropped:
                kept.append(file)
            elif dropped.total() < file.rows:
                kept.append(without_first_rows(stager, dropped, file))
        return kept
