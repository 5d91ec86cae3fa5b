"""The one rule by which a listed file is taken for a known source. It reads and changes nothing.

A file that starts with a source's whole text is a new source only if that source has been found in
another file of this run, of which it is no copy by rotation. Otherwise it goes on from that source,
if there is evidence besides the text. The strongest goes first:

1. It is the same file, which has been moved.
2. It has the source's name, with or without a codec's suffix.
3. It has the name that a rotator gives the source, as `app.log.1` is to `app.log`.

Without evidence there is a `Doubt`, which the user decides. A file that has such a name and only
the start of the text waits.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from raysafe.convert.sources import copies, twins
from raysafe.convert.sources.comparing import Likeness, Match, Start, as_start_of
from raysafe.convert.sources.copies import Relation
from raysafe.convert.sources.doubts import Doubt, Reason
from raysafe.convert.sources.names import Input
from raysafe.convert.sources.pairing import HeldSource, Pairer
from raysafe.convert.sources.survey import Survey
from raysafe.messages import counted, printable
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.rotation import unpacked_path
from raysafe.stores.stamps import Stamp, stamp_of
from raysafe.write.manifest.entries import Content, Source


@dataclass
class Recognition:
    """What the listed files are. All are given by their names."""

    inputs: dict[str, Input]  # The files that count: neither twins nor those that must wait.
    held: dict[str, HeldSource] = field(default_factory=dict)  # The files that are known sources.
    new_days: set[str] = field(default_factory=set)  # Files that a rotation gave their names.
    twins: dict[str, Stamp] = field(default_factory=dict)
    doubts: list[Doubt] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Recogniser:
    """Applies the rule to the files of one run.

    Args:
        found: What the files hold.
        known: The sources, by their ids.
        rows: By source, how many rows it has given.
        policies: The reading to take where there is a doubt. All doubts are reported.
    """

    def __init__(
        self, found: Survey, known: Mapping[str, Source], rows: Counter[str], policies: Policies
    ) -> None:
        self._found, self._evidence, self._known, self._rows = found, found.evidence, known, rows
        self._on_changed = policies.on_changed_source
        self._skips_known_text = policies.on_known_text is OnKnownText.SKIP
        self._texts = {key: each.content for key, each in known.items() if each.content is not None}
        self._result = Recognition(dict(found.inputs))
        self._reserved: set[str | None] = set()  # Sources that no file holds, nor may.

    def recognise(self) -> Recognition:
        result = self._result
        self._leave_out_twins()
        self._by_same_file()
        self._leave_out_copies_of_live_logs()
        self._by_name()
        for name in self._other_files().keys() & self._found.known_twins:
            self._leave_out(name, is_twin=True)
        self._by_copy_of_held_file()
        self._by_text_alone()
        self._let_short_files_wait()
        return result

    def _leave_out_twins(self) -> None:
        """Of two files that differ only by their codecs, the one with more text stays."""
        found, result = self._found, self._result
        for name in twins.hard_links(found.inputs.values(), self._evidence):
            if name not in found.unchanged:
                self._leave_out(name)
        for names, overlap in found.overlaps.items():
            first, second = (found.inputs[name] for name in names)
            if unpacked_path(first.path) == unpacked_path(second.path):
                twin = first if overlap.second_goes_on else second
                until = "it is no longer being compressed" if overlap.is_cut else None
                self._leave_out(twin.name, until, is_twin=True)
        for name in found.unfinished:
            self._leave_out(name, "it is no longer being compressed")
        for name in found.unchanged.keys() & result.inputs.keys():
            source_id = found.unchanged[name]
            match = self._match(name, source_id) or Match(Likeness.SAME)
            result.held[name] = HeldSource(source_id, match)

    def _by_same_file(self) -> None:
        """A file that was written to under its old name may hold anything, so its name decides."""
        free, evidence = self._free_sources(), self._evidence
        claims = [
            (self._known[source_id].name != name, name, source_id)
            for name, each in self._other_files().items()
            for source_id in evidence.sources_of_same_file(each)
        ]
        for is_moved, name, source_id in sorted(claims, key=lambda claim: claim[0]):
            if source_id not in free or name in self._result.held:
                continue
            free.remove(source_id)
            each, match = self._result.inputs[name], self._match(name, source_id)
            if self._texts[source_id].size == 0 and each.rotation is not None:
                self._result.new_days.add(name)
            if match and (is_moved or evidence.is_untouched(source_id, each)):
                self._result.held[name] = HeldSource(source_id, match)

    def _leave_out_copies_of_live_logs(self) -> None:
        """Taken as a copy, the rotated file waits. So does a live log that has more than it.

        That log is about to be emptied, and its copy would then lack the end of its source.
        """
        result = self._result
        for (rotated_name, live_name), overlap in self._found.overlaps.items():
            rotated, live = result.inputs.get(rotated_name), result.inputs.get(live_name)
            if not (rotated and live) or unpacked_path(rotated.path) == unpacked_path(live.path):
                continue
            is_settled = live_name in result.held and not overlap.second_goes_on
            if rotated_name in result.held or is_settled:
                continue
            relation = copies.relation(rotated, live, overlap)
            if relation is Relation.LEFT_BEHIND:
                self._leave_out_as_start_of(live, rotated)
            elif relation is Relation.PERHAPS_COPIED:
                names = rotated.file.name, live.file.name
                result.doubts.append(Doubt(Reason.PERHAPS_A_COPY, *names, overlap.shared_lines))
                result.new_days.add(rotated_name)
                if self._skips_known_text:
                    self._leave_out(rotated_name, "its rotation has ended")
                if self._skips_known_text and overlap.second_goes_on:
                    self._leave_out(live_name, "its rotation has ended")
                    self._reserved.add(self._evidence.source_named(live))

    def _by_name(self) -> None:
        result, free = self._result, self._free_sources()
        starts = {name: self._found.starts.get(name, {}) for name in self._other_files()}
        unchanged = {self._found.unchanged.get(name) for name in result.held}
        changed = {key: text for key, text in self._texts.items() if key not in unchanged}
        pairer = Pairer(result.inputs, self._evidence, changed, starts)
        for source_id in changed:
            result.new_days.update(each.name for each in pairer.rotations_of(source_id))
        in_place, moved_on = pairer.pairings([key for key in changed if key in free], result.held)
        going_on = {held.source_id for held in moved_on.values()}
        for name, held in in_place.items():
            if held.source_id not in going_on and self._rows[held.source_id]:
                each = result.inputs[name]
                names = each.file.name, each.rotation.live if each.rotation else ""
                result.doubts.append(
                    Doubt(Reason.PERHAPS_A_LIKE_DAY, *names, self._rows[held.source_id])
                )
        result.held = in_place if self._skips_known_text else moved_on
        result.new_days |= in_place.keys() - result.held.keys()
        self._reserved |= {held.source_id for held in in_place.values()}

    def _by_copy_of_held_file(self) -> None:
        """A second file has a source's text under a rotated name of it, as when a folder is copied.

        A rotation changes every file that it passes. So if the first is unchanged, that is no day.
        """
        result = self._result
        holders = {held.source_id: name for name, held in result.held.items()}
        for name, each in self._other_files().items():
            for source_id in sorted(self._evidence.sources_by_name(each) & holders.keys()):
                match, first = self._match(name, source_id), result.inputs[holders[source_id]]
                if match is None or not self._rows[source_id]:
                    continue
                if first.name not in self._found.unchanged:
                    if first.rotation is None or self._is_banner(self._texts[source_id]):
                        continue
                    names = each.file.name, first.file.name
                    result.doubts.append(
                        Doubt(Reason.ALSO_STARTS_SO, *names, self._rows[source_id])
                    )
                    if not self._skips_known_text:
                        continue
                is_stale = result.held[first.name].match.likeness is Likeness.SAME
                if is_stale and match.likeness is Likeness.GROWN:
                    self._leave_out_as_start_of(first, each)
                    result.held[name], holders[source_id] = HeldSource(source_id, match), name
                else:
                    self._leave_out(name, is_twin=True)
                break

    def _by_text_alone(self) -> None:
        """A file that starts with the text of a source that was not found may be that source."""
        result, holders = self._result, defaultdict(list)
        for name in result.inputs:
            held = result.held.get(name)
            for text, match in self._found.starts.get(name, {}).items():
                if held is None or text.size > self._texts[held.source_id].size:
                    holders[text].append((name, match))
        free = self._free_sources()
        suspects = [key for key in self._texts if key in free and self._rows[key]]
        suspects.sort(key=lambda key: self._texts[key].size)
        doubted: set[str] = set()
        for source_id in reversed(suspects):  # The longest text first, and then the latest.
            files = [
                (name, match)
                for name, match in holders.get(self._texts[source_id], ())
                if name not in doubted and not self._is_new_day(name, source_id, match)
            ]
            if not files or source_id not in free:
                continue
            files.sort(key=lambda pair: pair[1].likeness is not Likeness.SAME)
            name, match = files[0]
            free.remove(source_id)
            held = self._with_sequels(name, HeldSource(source_id, match), free)
            doubted.add(name)
            sources, shown = [source_id, *held.parts], result.inputs[name].file.name
            rows = sum(self._rows[key] for key in sources)
            result.doubts.append(
                Doubt(Reason.PERHAPS_MOVED, shown, counted(len(sources), "source"), rows)
            )
            for other, _ in files[1:]:
                doubt = Doubt(Reason.ALSO_STARTS_SO, result.inputs[other].file.name, shown, 0)
                result.doubts.append(doubt)
            self._reserved.update(sources)
            if self._skips_known_text:
                result.held[name] = held

    def _with_sequels(self, name: str, held: HeldSource, free: set[str]) -> HeldSource:
        """After `cat`, one file holds several sources. Those are then no longer `free`."""
        for first, text, match in self._found.sequels.get(name, ()):
            part = next((key for key in sorted(free) if self._texts[key] == text), None)
            if part is None or first != self._texts[held.source_id]:
                break
            free.remove(part)
            held = HeldSource(held.source_id, match, (*held.parts, part))
        return held

    def _is_new_day(self, name: str, source_id: str, match: Match) -> bool:
        """Whether rotation explains both the file and the loss of the source's file.

        A quiet day has only the banner with which the other days start, long after it is deleted.
        """
        each = self._result.inputs[name]
        if not (self._known[source_id].is_rotated and self._evidence.is_of_known_log(each)):
            return False
        is_renamed = each.rotation is not None and match.likeness is Likeness.SAME
        if is_renamed and name not in self._result.new_days:
            return False
        return self._is_banner(self._texts[source_id])

    def _is_banner(self, text: Content) -> bool:
        """Whether several sources start with this text, which then tells none of them apart."""
        return sum(each.marks.startswith(text.marks) for each in self._texts.values()) > 1

    def _let_short_files_wait(self) -> None:
        """A copy or a download in progress has a name of a source, and the start of its text."""
        result = self._result
        moved = {
            held.source_id
            for name, held in result.held.items()
            if self._known[held.source_id].name != name
        }
        for name, own in self._found.short_texts.items():
            each = result.inputs.get(name)
            if each is None or (name in result.held and self._rows[result.held[name].source_id]):
                continue
            if each.rotation is not None and own.size and self._is_banner(own):
                continue
            for source_id in sorted(self._evidence.sources_to_wait_for(each) - moved):
                is_in_place = source_id in self._evidence.sources_in_place(each)
                policy = self._on_changed if is_in_place else OnChangedSource.KEEP
                if policy is OnChangedSource.REPLACE or not self._rows[source_id]:
                    continue
                start = as_start_of(own, self._texts[source_id])
                if start is Start.PERHAPS and policy is OnChangedSource.KEEP:
                    result.doubts.append(
                        Doubt(Reason.PERHAPS_A_START, each.file.name, "", own.lines)
                    )
                    start = Start.YES if self._skips_known_text else Start.NO
                if start is Start.YES:
                    self._leave_out(name, "it has more than the start of what was converted")
                    break

    def _leave_out_as_start_of(self, short: Input, long: Input) -> None:
        until = f"it has more than the start of {printable(long.file.name)}"
        self._leave_out(short.name, until, is_twin=True)

    def _leave_out(self, name: str, until: str | None = None, is_twin: bool = False) -> None:
        """A twin is left out of later runs too, while it stays as it is."""
        result = self._result
        result.held.pop(name, None)
        if (each := result.inputs.pop(name, None)) is None:
            return
        if is_twin:
            result.twins[name] = stamp_of(each.file)
        if until is not None:
            result.warnings.append(f"Left out {printable(each.file.name)} until {until}.")

    def _match(self, name: str, source_id: str) -> Match | None:
        text = self._texts.get(source_id)
        return None if text is None else self._found.starts.get(name, {}).get(text)

    def _free_sources(self) -> set[str]:
        taken = {held.source_id for held in self._result.held.values()}
        return self._texts.keys() - taken - self._reserved

    def _other_files(self) -> dict[str, Input]:
        result = self._result
        return {name: each for name, each in result.inputs.items() if name not in result.held}
