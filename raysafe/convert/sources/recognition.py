"""The one rule by which a listed file is taken for a known source.

Text can show that a file is *not* a source: it must start with all that was converted of it. That
it *is* one takes evidence too. The strongest evidence goes first:

1. It is the same file, moved or not.
2. It has the source's name, with or without a codec's suffix.
3. It has the name that a rotator gives the source, as `app.log.1` is to `app.log`.

A source goes on in one file only, and a twin of that file adds nothing. Every other file is a new
source. Where two readings with different rows remain, there is a `Doubt`, which the user decides.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from raysafe.convert.sources import twins
from raysafe.convert.sources.comparing import KnownTexts, Likeness, Match, match
from raysafe.convert.sources.copies import possible_copies
from raysafe.convert.sources.doubts import Doubt, Reason
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import Evidence, has_stamp, has_time_and_size
from raysafe.convert.sources.hashing import HEAD_BYTES, hash_of, head_of
from raysafe.convert.sources.names import Input, last_path
from raysafe.convert.sources.old_places import Absent, OldPlaces
from raysafe.convert.sources.pairing import HeldSource, Pairer
from raysafe.corpus.request import Request
from raysafe.framing.text import Texts
from raysafe.messages import printable
from raysafe.policies import OnKnownText
from raysafe.stores.files import File
from raysafe.stores.stamps import Stamp, stamp_of
from raysafe.write.manifest.entries import Content, Manifest

logger = logging.getLogger("raysafe")


@dataclass
class Recognition:
    """What the listed files are. All are given by their names."""

    inputs: dict[str, Input]  # The files that count: neither twins nor those that must wait.
    held: dict[str, HeldSource] = field(default_factory=dict)  # The files that are known sources.
    new_days: set[str] = field(default_factory=set)  # Files that a rotation gave their names.
    twins: dict[str, Stamp] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)


class _Question(NamedTuple):
    """A text that one file may start with."""

    content: Content
    may_sample: bool


class _Old(Enum):
    """What has become of a source's file under its old name."""

    THERE = "there"  # It still holds the source, though it is not among the input.
    GONE = "gone"
    OUT_OF_SIGHT = "out of sight"


class Recogniser:
    """Applies the rule to the files of one run. It changes nothing.

    Args:
        request: The run's input.
        manifest: The known sources.
        rows: By source, how many rows it has given.
        on_known_text: The reading to take where there is a doubt. All doubts are reported.
    """

    def __init__(
        self, request: Request, manifest: Manifest, rows: Counter[str], on_known_text: OnKnownText
    ) -> None:
        self._request, self._manifest, self._known = request, manifest, manifest.sources
        self._rows, self._skips_known_text = rows, on_known_text is OnKnownText.SKIP
        self._store = request.location.store
        self._texts = Texts(self._store, request.options)
        self.old_places = OldPlaces(self._store, request.location.paths)

    def recognise(self, inputs: Mapping[str, Input]) -> Recognition:
        self._result = result = Recognition(dict(inputs))
        self._evidence = Evidence(self._store, inputs.values(), self._known)
        self._waiting: set[str | None] = set()  # Sources whose files are left for the next run.
        unchanged = self._unchanged()
        self._pin(name for name in inputs if name not in unchanged)
        known_twins = self._leave_out_twins(unchanged)
        result.held = {name: held for name, held in unchanged.items() if name in result.inputs}
        taken = {held.source_id for held in result.held.values()}
        self._contents = {
            source_id: source.content
            for source_id, source in self._known.items()
            if source.content is not None and source_id not in taken
        }
        self._look_at_ends_again()
        self._by_same_file()
        self._leave_out_possible_copies()
        found = self._texts_of_other_files()
        self._by_name(found)
        for name in known_twins & (result.inputs.keys() - result.held.keys()):
            result.twins[name] = stamp_of(result.inputs.pop(name).file)
        self._by_text_alone(found)
        return result

    def _unchanged(self) -> dict[str, HeldSource]:
        """The files that need not be read, since the listing shows them to be as they were."""
        unchanged = {}
        for name, each in self._result.inputs.items():
            source_id = self._evidence.source_named(each)
            stamp = None if source_id is None else self._known[source_id].stamp
            if source_id is None or not has_stamp(each.file, stamp):
                continue
            # An ETag may be a hash of the text, and so be the same for another day of a log.
            is_of_log = source_id in self._evidence.log_places
            if not is_of_log or has_time_and_size(each.file, stamp):
                unchanged[name] = HeldSource(source_id, Match(Likeness.SAME))
        return unchanged

    def _pin(self, names: Iterable[str]) -> None:
        """Under `growing`, these files count as unchanged from now on while they only grow."""
        chosen = [self._result.inputs[name] for name in names]
        files = self._store.each(self._request.finder().as_it_is_now, (e.file for e in chosen))
        for each, file in zip(chosen, files, strict=True):
            self._result.inputs[each.name] = each._replace(file=file)

    def _leave_out_twins(self, unchanged: Mapping[str, HeldSource]) -> set[str]:
        """Returns the names that an earlier run found to be twins, and that have not changed."""
        result, inputs = self._result, self._result.inputs
        known = {
            name
            for name, stamp in self._manifest.twins.items()
            if name in inputs and has_stamp(inputs[name].file, stamp)
        }
        for name in list(twins.hard_links(self._store, inputs.values(), self._evidence)):
            if name not in unchanged:
                del inputs[name]
        for name in sorted(twins.packed_copies(self._request, inputs.values(), unchanged, known)):
            result.twins[name] = stamp_of(inputs.pop(name).file)
        changed = {name: each for name, each in inputs.items() if name not in unchanged}
        for name in twins.still_being_packed(self._request, changed):
            del inputs[name]
        return known

    def _look_at_ends_again(self) -> None:
        """An unchanged file that was excused as growing may since have been rotated away."""
        result, growing = self._result, self._request.options.growing
        asked = {}
        for name, held in result.held.items():
            source = self._known[held.source_id]
            if source.is_open and source.content and not result.inputs[name].file.may_grow(growing):
                asked[name] = _Question(source.content, may_sample=True)
        for name, found in self._matches(asked).items():
            result.held[name] = result.held[name]._replace(match=found)

    def _by_same_file(self) -> None:
        result, chosen, asked = self._result, {}, {}
        free = self._free_sources()
        for name, each in self._other_files().items():
            source_ids = [one for one in self._evidence.sources_of_same_file(each) if one in free]
            if source_ids:
                chosen[name] = source_id = source_ids[0]
                free.remove(source_id)
                asked[name] = _Question(
                    self._contents[source_id], self._may_sample(each, source_id)
                )
                if self._contents[source_id].size == 0 and each.rotation is not None:
                    result.new_days.add(name)
        for name, found in self._matches(asked).items():
            result.held[name] = HeldSource(chosen[name], found)

    def _may_sample(self, each: Input, source_id: str) -> bool:
        """Only a file that has grown in place, or has only been moved, is not compared whole."""
        source, content = self._known[source_id], self._contents[source_id]
        if source.inode is None or source.inode.birth_ns != self._store.birth_ns(each.file):
            return False
        if each.file.size > content.size + content.rest_size:
            return True
        return source.name != each.name and has_time_and_size(each.file, source.stamp)

    def _leave_out_possible_copies(self) -> None:
        """Taken as a copy, the rotated file waits. So does a live log that has more than it.

        That log is about to be emptied, and its copy would then lack the end of its source.
        """
        result = self._result
        copies = possible_copies(self._request, result.inputs, self._evidence, result.held)
        for rotated, live, overlap in list(copies):
            names = rotated.file.name, live.file.name
            result.doubts.append(Doubt(Reason.PERHAPS_A_COPY, *names, overlap.shared_lines))
            if not self._skips_known_text:
                result.new_days.add(rotated.name)
                continue
            for each in (rotated, live) if overlap.second_goes_on else (rotated,):
                logger.warning(
                    "Left out %s until its rotation has ended.", printable(each.file.name)
                )
                del result.inputs[each.name]
                result.held.pop(each.name, None)
            if overlap.second_goes_on:
                self._waiting.add(self._evidence.source_named(live))

    def _texts_of_other_files(self) -> dict[str, dict[Content, Match]]:
        """By name, the known texts that each file starts with which is not yet recognised."""
        others, free, asked = self._other_files(), self._free_sources(), {}
        for name, each in others.items():  # Most have only been replaced under their own names.
            source_id = self._evidence.source_named(each)
            if source_id in free and source_id not in self._evidence.log_places:
                asked[name] = _Question(self._contents[source_id], may_sample=False)
        found = {name: {asked[name].content: one} for name, one in self._matches(asked).items()}

        by_head: dict[int, dict[str, set[Content]]] = defaultdict(lambda: defaultdict(set))
        for content in self._contents.values():
            by_head[min(content.size, HEAD_BYTES)][content.head].add(content)
        rest = [each for name, each in others.items() if name not in found and by_head]
        heads = self._store.each(lambda each: head_of(self._texts, each.file), rest)
        likely, shared_heads = [], set()
        for each, head in zip(rest, heads, strict=True):
            own = [(n, hash_of(head[:n])) for n in by_head if head is not None and n <= len(head)]
            if shared := [(size, digest) for size, digest in own if digest in by_head[size]]:
                likely.append(each)
                shared_heads.update(shared)
        known = KnownTexts(one for size, digest in shared_heads for one in by_head[size][digest])
        matches = for_each_file(self._request, _known_in, [(each.file, known) for each in likely])
        for each, of_file in zip(likely, matches, strict=True):
            found[each.name] = {c: one for c, one in of_file.items() if _counts(c, one)}
        return found

    def _by_name(self, found: Mapping[str, Mapping[Content, Match]]) -> None:
        result = self._result
        pairer = Pairer(result.inputs, self._evidence, self._contents, found)
        free = self._free_sources()
        for source_id in self._contents:
            rotations = pairer.rotations_of(source_id)
            result.new_days.update(each.name for each in rotations)
            if rotations and source_id in free and self._old_file(source_id) is _Old.THERE:
                free.remove(source_id)
        in_place, moved_on = pairer.pairings(
            [one for one in self._contents if one in free], result.held
        )
        going_on = {held.source_id for held in moved_on.values()}
        for name, held in in_place.items():
            if held.source_id not in going_on and self._rows[held.source_id]:
                each = result.inputs[name]
                names = each.file.name, each.rotation.live if each.rotation else None
                result.doubts.append(
                    Doubt(Reason.PERHAPS_A_LIKE_DAY, *names, self._rows[held.source_id])
                )
        result.held = in_place if self._skips_known_text else moved_on
        result.new_days |= in_place.keys() - result.held.keys()
        self._waiting |= {held.source_id for held in in_place.values()}

    def _by_text_alone(self, found: Mapping[str, Mapping[Content, Match]]) -> None:
        """A file that starts with the text of a source whose file has gone may be that file."""
        result, free = self._result, self._free_sources()
        holders = defaultdict(list)
        for name in self._other_files():
            for content in found.get(name, ()):
                holders[content].append(name)
        suspects = [
            source_id
            for source_id, content in self._contents.items()
            if source_id in free and content in holders and self._rows[source_id]
        ]
        doubted: set[str] = set()
        suspects.sort(key=lambda one: self._contents[one].size)
        for source_id in reversed(suspects):  # The longest text first, and then the latest.
            content = self._contents[source_id]
            for name in holders[content]:
                is_new = self._is_new_day(name, source_id, found[name][content])
                if name not in doubted and not is_new:
                    break
            else:
                continue
            if self._old_file(source_id) is not _Old.GONE:
                continue
            doubted.add(name)
            each, source = result.inputs[name], self._known[source_id]
            head = (head_of(self._texts, each.file) or b"")[: content.size]
            old_path = last_path(source_id, source, head, each.path)
            rows = self._rows[source_id]
            result.doubts.append(Doubt(Reason.PERHAPS_MOVED, each.file.name, old_path, rows))
            if self._skips_known_text:
                result.held[name] = HeldSource(source_id, found[name][content])

    def _is_new_day(self, name: str, source_id: str, found: Match) -> bool:
        """Whether rotation explains both the file and the loss of the source's file.

        A quiet day has only the banner with which all later days start, long after it is deleted.
        """
        if name in self._result.new_days:
            return True
        each = self._result.inputs[name]
        if not (self._known[source_id].is_rotated and self._evidence.is_of_known_log(each)):
            return False
        return each.rotation is None or found.likeness is not Likeness.SAME

    def _old_file(self, source_id: str) -> _Old:
        """For a source that no listed file of its name holds."""
        source = self._known[source_id]
        if source.name in self._result.inputs:
            return _Old.GONE
        file = self.old_places.find(source)
        if isinstance(file, Absent):
            return _Old.GONE if file is Absent.GONE else _Old.OUT_OF_SIGHT
        file = self._request.finder().as_it_is_now(file)
        return _Old.THERE if match(self._texts, file, self._contents[source_id]) else _Old.GONE

    def _free_sources(self) -> set[str]:
        taken = {held.source_id for held in self._result.held.values()}
        return self._contents.keys() - taken - self._waiting

    def _other_files(self) -> dict[str, Input]:
        result = self._result
        return {name: each for name, each in result.inputs.items() if name not in result.held}

    def _matches(self, asked: Mapping[str, _Question]) -> dict[str, Match]:
        """Of the files that start with the text that is asked about."""
        items = [(self._result.inputs[name].file, question) for name, question in asked.items()]
        answers = zip(asked, for_each_file(self._request, _answer, items), strict=True)
        return {name: one for name, one in answers if one and _counts(asked[name].content, one)}


def _answer(texts: Texts, file: File, question: _Question) -> Match | None:
    return match(texts, file, question.content, question.may_sample)


def _known_in(texts: Texts, file: File, known: KnownTexts) -> dict[Content, Match]:
    return known.in_file(texts, file)


def _counts(content: Content, found: Match) -> bool:
    """Every file starts with an empty text, so only an empty file holds an empty source."""
    return content.size > 0 or found.likeness is Likeness.SAME
