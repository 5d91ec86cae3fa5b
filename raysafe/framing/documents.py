"""Stream the records out of arrays, indented values and the containers at `record_path`.

Only brackets and commas are looked at here. Each record is judged later, as a line would be.
"""

import json
from collections.abc import Iterator

from raysafe.advice import cure, option
from raysafe.blocks.fields import path_text
from raysafe.errors import Damage, DataError
from raysafe.framing.causes import Cause, Refusal
from raysafe.framing.cursor import Cursor, EndOfText
from raysafe.framing.cutting import FILLER, KEY, Cutter, Found, flat
from raysafe.framing.structure import ARRAY, COMMA, OBJECT, arrays_in
from raysafe.framing.windows import SPACE, Excerpt, Frame, Frames
from raysafe.messages import listed, printable
from raysafe.options import MAX_NESTING, Options

COMMA_AFTER_ROW = "a comma follows the row. Remove it, or put [ and ] around all rows"
_TOP_ARRAY = (Frame(ARRAY, 0),)


class Document:
    """Walks through a text that is not lines, and gives its records.

    `is_partial`: the text may stop anywhere, and then the complete records count.
    """

    def __init__(self, cursor: Cursor, options: Options, is_partial: bool) -> None:
        self._cursor, self._options, self._is_partial = cursor, options, is_partial
        self._cutter = Cutter(cursor, options.key_column)
        path = options.record_path or ()
        self._joins_keys = isinstance(path, str)  # Then a key may hold dots.
        if isinstance(path, str):
            path = path.replace("[]", "").removeprefix(".").split(".")
        self._steps = [step for step in path if step is not None]
        self._has_path = True
        self._row_starts: list[tuple[int, int]] = []  # Of each container: on the tape, in the text.

    def records(self, frames: Frames = ()) -> Iterator[Found]:
        """With `frames`, the cursor stands before a record in these containers."""
        cursor = self._cursor
        try:
            if frames:
                yield from self._container(frames[:1], frames[1:])
            yield from self._top_level()
        except EndOfText:
            if not self._is_partial:
                raise cursor.invalid("cut short", cursor.end, is_cut=True) from None

    def _top_level(self) -> Iterator[Found]:
        """Wherever it stands, an array is a container, and an object a record or an envelope."""
        cursor = self._cursor
        while True:
            try:
                char, at = cursor.next(1)
            except EndOfText:
                char, at = None, cursor.end
            stray = cursor.peek(cursor.start, at).strip(FILLER)
            if char is None and (not stray or self._is_partial):
                return
            if stray or char not in (ARRAY, OBJECT):
                raise self._stray(cursor.peek(cursor.start, at + 1))
            if char == ARRAY:
                cursor.pass_over(at + 1)
                yield from self._container(_TOP_ARRAY)
            elif self._options.has_inner_rows:
                cursor.pass_over(at)
                yield from self._top_value(())
            else:
                yield from self._objects_in_a_row()

    def _closing(self, level: int, holds_text: bool = True) -> int:
        while (mark := self._cursor.next(level, holds_text))[0] == COMMA:
            pass
        return mark[1]

    def _objects_in_a_row(self) -> Iterator[Found]:
        """Up to the next top-level array, or to the end."""
        cursor, is_at_array = self._cursor, False
        try:
            while not is_at_array:
                ends, is_at_array = cursor.object_ends()
                yield from self._cutter.in_parts([cursor.start, *ends], 0, ())
        except EndOfText:
            if cursor.depth != 0:
                raise

    def _stray(self, text: bytes) -> Damage:
        is_comma = text.lstrip(SPACE).startswith(b",")
        cause = (
            COMMA_AFTER_ROW if is_comma else "other text stands beside the JSON, such as a comment"
        )
        return self._cursor.invalid(cause, self._cursor.start)

    def _top_value(self, outer: Frames) -> Iterator[Found]:
        """An object that must hold the path. What lies beside its records is checked too."""
        cursor = self._cursor
        start, line, where = cursor.start, cursor.line, cursor.where(cursor.start)
        cursor.tape, self._has_path, self._row_starts = bytearray(), False, []
        cursor.pass_over(start + 1)
        yield from self._container((*outer, Frame(OBJECT, 0)))
        text, is_whole, cursor.tape = bytes(cursor.tape), cursor.tape_is_whole, None
        try:
            if is_whole:
                json.loads(text.decode("latin-1"), parse_int=len)
        except (ValueError, RecursionError) as error:
            problem = getattr(error, "msg", "nested too deeply").lower()
            later = (at for on_tape, at in self._row_starts if on_tape > getattr(error, "pos", 0))
            intact = next(later, cursor.start) - 1  # The rows before the damage are whole.
            raise Damage(f"{where}: invalid JSON beside the rows: {problem}", intact) from None
        if not self._has_path:
            arrays = listed(path_text(path) for path, _ in arrays_in(text))
            cause = f"the value has no {self._path_name()}"
            cause += f". Its arrays are {arrays}" if arrays else ", nor any array"
            yield Found(
                [flat(text)],
                [start],
                Excerpt(start, line, b""),
                None,
                Refusal(Cause.NO_RECORDS, cause),
            )

    def _path_name(self) -> str:
        return f"{option('record_path')} {printable(repr(self._options.record_path))}"

    def _container(self, frames: Frames, inner: Frames = ()) -> Iterator[Found]:
        """From behind the opening bracket of the last of `frames` to behind its closing one."""
        cursor, (bracket, step), level = self._cursor, frames[-1], len(frames)
        if level > MAX_NESTING:
            raise cursor.invalid(f"nested deeper than {MAX_NESTING} levels", cursor.start)
        holds_rows = step == len(self._steps) and bracket == self._rows_bracket()
        if holds_rows and not inner:
            self._has_path = True
            yield from self._items(frames)
            return
        is_top_array = frames == _TOP_ARRAY
        entered, is_first = bool(inner), not inner
        if inner:
            yield from self._container((*frames, inner[0]), inner[1:])
        while True:
            char, at = cursor.next(level + 1)
            head = cursor.peek(cursor.start, at)
            key = KEY.match(head) if bracket == OBJECT else None
            reached: int | None = None  # The path's steps up to this value, if it lies on the path.
            if bracket == ARRAY:
                reached = step
            elif key:
                reached = self._step_after(key[1], step)
            scalar = head[key.end() if key else 0 :].strip(SPACE)
            is_opening = char in (ARRAY, OBJECT)
            if bracket == OBJECT and reached is not None:
                if entered:
                    raise DataError(
                        f"{cursor.where(cursor.start)}: {self._path_name()} fits two keys of one "
                        "object. If they differ, name one by a tuple of keys."
                    )
                entered = True
            if not is_opening and reached is not None:  # Null or [] on the way holds no rows.
                self._has_path |= scalar == b"null" or (is_first and not scalar)
            is_first = False
            opening = char if is_opening else None
            if reached is not None and self._is_wrong_end(reached, opening, scalar, is_top_array):
                yield self._wrong_end(level, opening, at)
            elif is_opening and reached is None:
                cursor.pass_over(self._closing(level + 1, holds_text=False) + 1)
            elif is_opening and is_top_array and char == OBJECT:
                cursor.pass_over(at)
                yield from self._top_value(frames)
            elif is_opening and reached is not None:
                cursor.pass_over(at + 1)
                yield from self._container((*frames, Frame(char, reached)))
            if not is_opening:
                cursor.pass_over(at + 1)
                if char != COMMA:
                    return

    def _rows_bracket(self) -> int:
        return ARRAY if self._options.key_column is None else OBJECT

    def _step_after(self, quoted: bytes, step: int) -> int | None:
        try:
            key = json.loads(quoted) if b"\\" in quoted else quoted[1:-1].decode()
        except ValueError:
            return None
        parts = key.split(".") if self._joins_keys else [key]
        return step + len(parts) if self._steps[step : step + len(parts)] == parts else None

    def _is_wrong_end(self, reached: int, opening: int | None, scalar: bytes, is_top: bool) -> bool:
        """Whether a value on the path holds something, but not the rows."""
        if opening is None:
            return scalar not in (b"", b"null") and (is_top or reached == len(self._steps))
        return reached == len(self._steps) and opening != self._rows_bracket()

    def _wrong_end(self, level: int, opening: int | None, at: int) -> Found:
        cursor, self._has_path = self._cursor, True
        start, line, text = cursor.start, cursor.line, cursor.peek(cursor.start, at + 1)
        if opening is not None:
            cursor.pass_over(self._closing(level + 1, holds_text=False) + 1)
        if self._options.key_column is not None:
            cause = f"{option('key_column')} needs an object here"
        else:
            cause = f"{self._path_name()} leads to no array here"
            if text.endswith(b"{"):
                cause += f". For an object keyed by ids, pass {cure(key_column='id')}"
        return Found(
            [flat(text).strip()],
            [start],
            Excerpt(start, line, text),
            None,
            Refusal(Cause.NO_RECORDS, cause),
        )

    def _items(self, frames: Frames) -> Iterator[Found]:
        cursor, bracket, is_first = self._cursor, frames[-1].bracket, True
        if cursor.tape_is_whole:
            self._row_starts.append((len(cursor.tape or b""), cursor.start))
        char = COMMA
        while char == COMMA:
            try:
                ends, char = cursor.items(len(frames))
            except EndOfText:
                rest = cursor.peek(cursor.start, cursor.end).rstrip(SPACE)
                if self._is_partial and cursor.depth == len(frames) and rest.endswith((b"}", b"]")):
                    yield self._cutter.cut([cursor.start, cursor.end], 0, frames)
                raise
            is_only = is_first and char != COMMA and len(ends) == 1
            if is_only and not cursor.peek(cursor.start, ends[0] - 1).strip(SPACE):
                cursor.take(ends[0])
            else:
                yield from self._cutter.in_parts([cursor.start, *ends], 1, frames)
            if char not in (COMMA, bracket + 2):
                raise cursor.invalid("the brackets do not match", ends[-1] - 1)
            is_first = False
        if cursor.tape is not None:
            cursor.tape.append(char)
