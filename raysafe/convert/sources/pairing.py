"""Give sources to files by their names, where several files start with the same text.

Each source goes on in one file. Which of two such files that is makes no difference to the rows.
It does make a difference whether a source goes on at all, or has been deleted by a rotation.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import NamedTuple

from raysafe.convert.sources.comparing import Likeness, Match
from raysafe.convert.sources.evidence import LIVE, Evidence
from raysafe.convert.sources.names import Input
from raysafe.write.manifest.entries import Content


class HeldSource(NamedTuple):
    """The source that a file holds."""

    source_id: str
    match: Match
    parts: tuple[str, ...] = ()  # Further sources, whose texts follow its own in the file.


class Pairings(NamedTuple):
    """By name, the source of each file. The two differ only if whole days of a log are alike."""

    in_place: dict[str, HeldSource]  # A file that was written anew with its old text has stayed.
    moved_on: dict[str, HeldSource]  # Or else it has been deleted, and a like day has its name.


class Pairer:
    """Pairs files with the sources that they start with, and whose names they have or follow.

    Args:
        inputs: The files, by name.
        evidence: What their names show.
        contents: By id, the text of each source whose file has changed.
        found: By name, the texts that each file starts with.
    """

    def __init__(
        self,
        inputs: Mapping[str, Input],
        evidence: Evidence,
        contents: Mapping[str, Content],
        found: Mapping[str, Mapping[Content, Match]],
    ) -> None:
        self._inputs, self._evidence = inputs, evidence
        self._contents, self._found = contents, found
        self._in_place: dict[str, list[Input]] = defaultdict(list)  # By source.
        # By the path of the live log and a text, the rotated files that start with that text.
        self._rotated: dict[tuple[str, Content], list[Input]] = defaultdict(list)
        for each in sorted((inputs[name] for name in found if found[name]), key=_age):
            for source_id in evidence.sources_in_place(each):
                self._in_place[source_id].append(each)
            if each.rotation is not None:
                for content in found[each.name]:
                    self._rotated[each.rotation.live, content].append(each)

    def pairings(self, free: Collection[str], settled: Mapping[str, HeldSource]) -> Pairings:
        """Both include the `settled` files. Only the `free` sources are given out."""
        in_place = self._pair(free, settled, moved=())
        moved = self._perhaps_moved(in_place, settled)
        moved_on = self._pair(free, settled, moved) if moved else in_place
        if self._texts(moved_on) == self._texts(in_place):
            in_place = moved_on
        return Pairings(in_place, moved_on)

    def rotations_of(self, source_id: str) -> list[Input]:
        """The files that start with the source's text under a name that a rotator gives it."""
        place = self._evidence.log_places.get(source_id)
        if place is None:
            return []
        alike = self._rotated.get((place.live, self._contents[source_id]), [])
        return [each for each in alike if self._evidence.is_rotation(source_id, each)]

    def _pair(
        self, free: Collection[str], settled: Mapping[str, HeldSource], moved: Collection[str]
    ) -> dict[str, HeldSource]:
        """The longest source chooses first, since a source of one banner starts every file."""
        held = dict(settled)
        for source_id in sorted(free, key=self._rank):
            content = self._contents[source_id]
            in_place = [] if source_id in moved else self._in_place.get(source_id, [])
            in_place = sorted(in_place, key=lambda e: self._evidence.source_named(e) != source_id)
            choices = [
                (each.name, self._found[each.name][content])
                for each in (*in_place, *self.rotations_of(source_id))
                if each.name not in held and content in self._found[each.name]
            ]
            if choices:
                name, match = min(choices, key=lambda pair: pair[1].likeness is Likeness.DAMAGED)
                held[name] = HeldSource(source_id, match)
        return held

    def _rank(self, source_id: str) -> tuple[int, int]:
        """Among equals, a source that cannot move, such as a dated one, keeps its own file."""
        place = self._evidence.log_places.get(source_id)
        return -self._contents[source_id].size, LIVE - 1 if place is None else place.number

    def _perhaps_moved(self, held: Mapping[str, HeldSource], settled: Collection[str]) -> set[str]:
        """The numbered sources whose files may be later days with the same text.

        A rotation moves all files of a log. So where an older file has stayed, none has moved.
        """
        places = self._evidence.log_places
        by_place = {places[each]: each for each in self._contents if each in places}
        by_log = defaultdict(list)
        for name, (source_id, _, _) in held.items():
            if source_id in places and self._inputs[name].rotation is not None:
                by_log[places[source_id].live].append((self._inputs[name], source_id))
        moved = set()
        for pairs in by_log.values():
            youngest_ahead = None  # The lowest number among the sources of the older files.
            for each, source_id in sorted(pairs, key=lambda pair: _age(pair[0]), reverse=True):
                place = places[source_id]
                if self._evidence.source_named(each) == source_id:
                    younger = by_place.get(place._replace(number=place.number - 1))
                    if younger is None and place.number == 1:
                        younger = by_place.get(place._replace(number=LIVE))
                    is_overtaken = youngest_ahead is not None and youngest_ahead < place.number
                    is_alike = younger is not None and self._may_continue(each, younger)
                    if each.name in settled or not (is_overtaken or is_alike):
                        break
                    moved.add(source_id)
                if youngest_ahead is None or place.number < youngest_ahead:
                    youngest_ahead = place.number
        return moved

    def _may_continue(self, each: Input, source_id: str) -> bool:
        content = self._contents[source_id]
        return content.size == 0 or content in self._found.get(each.name, ())

    def _texts(self, held: Mapping[str, HeldSource]) -> Counter[Content]:
        """The texts that a pairing takes for converted."""
        contents = (self._contents.get(each.source_id) for each in held.values())
        return Counter(content for content in contents if content is not None and content.size)


def _age(each: Input) -> tuple[int, str]:
    """Orders a log's files as a rotation passes through them: by number, or else by date."""
    if each.rotation is None:
        return LIVE, ""
    return each.rotation.number or 0, each.rotation.tag
