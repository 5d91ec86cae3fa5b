"""Read small files as one, since a call to the parser costs as much as 30 KB of text."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, islice

from raysafe.io.lines import Window
from raysafe.io.pieces import OpenPiece, Piece

_SMALL_BYTES = 256 << 10


class JoinedPieces:
    """Stands in for one open piece. Offsets are lost, so it suits only lines that cannot fail."""

    def __init__(self, pieces: Sequence[Piece], opened: Iterable[OpenPiece]) -> None:
        rows = sum(piece.rows or 0 for piece in pieces)
        self.piece = pieces[0]._replace(rows=rows, odd_lines=None)
        self.name, self._opened = self.piece.file.name, opened

    def windows(self, size: int) -> Iterator[Window]:
        held = bytearray()
        for window in (window for opened in self._opened for window in opened.windows(size)):
            held += window.data
            held += b"" if held.endswith(b"\n") else b"\n"
            if len(held) >= size:
                yield Window(bytes(held), 0, len(held))
                held.clear()
        if held:
            yield Window(bytes(held), 0, len(held))


def join_small(
    pieces: Sequence[Piece], opened: Iterator[OpenPiece], kind: Callable[[Piece], object]
) -> Iterator[OpenPiece | JoinedPieces]:
    """Join neighbours of one `kind` that are small, and that a scan found clean."""

    def key(piece: Piece) -> tuple[bool, object]:
        return piece.is_clean and piece.stop - piece.start <= _SMALL_BYTES, kind(piece)

    for (is_small, _), group in groupby(pieces, key):
        run = list(group)
        if is_small:
            yield JoinedPieces(run, islice(opened, len(run)))
        else:
            yield from islice(opened, len(run))
