"""Read all that the plan of an append must know of the listed files. It decides nothing."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from raysafe.convert.sources import comparing, copies, twins
from raysafe.convert.sources.comparing import KnownTexts, Likeness, Match, Overlaps, Sequel
from raysafe.convert.sources.each_file import for_each_file
from raysafe.convert.sources.evidence import Evidence
from raysafe.convert.sources.hashing import HEAD_BYTES, hash_of, head_of, measure
from raysafe.convert.sources.names import Input
from raysafe.corpus.request import Request
from raysafe.framing.ranges import packing_damage
from raysafe.framing.text import Texts
from raysafe.rotation import unpacked_path
from raysafe.stores.files import File
from raysafe.stores.identity import id_of
from raysafe.stores.stamps import is_unchanged, stamp_of
from raysafe.write.manifest.entries import Content, Manifest

QUIET_SECONDS = 2  # A cut file that has not changed for so long is no longer being written.

Starts = dict[str, dict[Content, Match]]  # By name, the known texts that each file starts with.


@dataclass(frozen=True)
class Survey:
    """What was found. Files are given by their names."""

    listing: str  # The id of the paths and filters that gave the files.
    inputs: Mapping[str, Input]
    evidence: Evidence
    unchanged: Mapping[str, str]  # The source of each file that the listing shows to be as it was.
    known_twins: Collection[str]  # These only repeated a source, and have not changed since.
    unfinished: Collection[str]  # These are still being compressed.
    starts: Starts
    sequels: Mapping[str, list[Sequel]]  # The known texts that follow the longest of its `starts`.
    short_texts: Mapping[str, Content]  # Of the files that may be only the start of a source.
    overlaps: Overlaps


def survey(request: Request, manifest: Manifest, listed: Mapping[str, Input]) -> Survey:
    known, store, options = manifest.sources, request.location.store, request.options
    evidence = Evidence(listed.values(), known)
    unchanged = evidence.unchanged_sources()
    twin_stamps = ((name, manifest.twins[name]) for name in manifest.twins.keys() & listed.keys())
    known_twins = {n for n, stamp in twin_stamps if is_unchanged(stamp, stamp_of(listed[n].file))}
    # Under `growing`, these files count as unchanged from now on while they only grow.
    names = [name for name in listed if name not in unchanged]
    pinned = store.each(request.finder().as_it_is_now, (listed[name].file for name in names))
    changed = {n: listed[n]._replace(file=file) for n, file in zip(names, pinned, strict=True)}
    inputs = {**listed, **changed}

    texts = {key: source.content for key, source in known.items() if source.content is not None}
    left = texts.keys() - set(unchanged.values())
    starts = _by_sample(request, evidence, manifest, changed.values()) if options.growing else {}
    for name, source_id in unchanged.items():  # An end that was excused may now have to be judged.
        if known[source_id].is_open and not inputs[name].file.may_grow(options.growing):
            starts |= _starts(request, [inputs[name]], [texts[source_id]])[0]
    old_twins = [each for name, each in changed.items() if name in known_twins]
    starts |= _starts(request, old_twins, (texts[key] for key in left))[0]
    others = [each for name, each in changed.items() if name not in starts]
    of_logs = texts.keys() & evidence.log_places.keys()  # A rotation may have copied these.
    more, heads = _starts(request, others, (texts[key] for key in left | of_logs))
    starts |= more

    gone = {texts[key] for key in left if known[key].name not in inputs}
    joined, short, gone_texts = {}, {}, KnownTexts(gone)
    for each in others:
        first = max(more[each.name], key=lambda text: text.size, default=None)
        if first and first in gone and more[each.name][first].likeness is Likeness.GROWN:
            joined[each.name] = each.file, gone_texts, first, more[each.name][first]
        namesakes = {texts[key] for key in evidence.sources_to_wait_for(each)}
        head = heads.get(each.name)
        unmatched = namesakes - more[each.name].keys()
        if head is not None and any(comparing.has_head(text, head) for text in unmatched):
            short[each.name] = (each.file,)
    pairs = twins.packed_pairs(inputs.values(), unchanged, known_twins)
    pairs += copies.log_pairs(inputs, evidence, {*unchanged, *known_twins})
    compared = {(one.name, other.name): (one.file, other.file) for one, other in pairs}
    overlaps = for_each_file(request, comparing.overlap_of, compared)
    return Survey(
        id_of(ascii((request.location.paths, options.exclude, options.file_extensions))),
        inputs,
        evidence,
        unchanged,
        known_twins,
        _still_being_packed(request, changed.values()),
        starts,
        for_each_file(request, comparing.sequels, joined),
        for_each_file(request, measure, short),
        {pair: overlap for pair, overlap in overlaps.items() if overlap is not None},
    )


def _by_sample(
    request: Request, evidence: Evidence, manifest: Manifest, changed: Iterable[Input]
) -> Starts:
    """Only `growing` declares that nothing edits a file, so that a sample may stand for it."""
    calls = {}
    for each in changed:
        for source_id in evidence.sources_of_same_file(each)[:1]:
            source = manifest.sources[source_id]
            if source.content is None or source.inode != each.inode:
                continue
            has_grown = each.file.size > source.content.size + source.content.rest_size
            if has_grown or (source.name != each.name and evidence.is_untouched(source_id, each)):
                calls[each.name] = each.file, source.content
    matches = for_each_file(request, comparing.match_by_sample, calls)
    return {name: {calls[name][1]: found} for name, found in matches.items() if found}


def _starts(
    request: Request, inputs: Sequence[Input], contents: Iterable[Content]
) -> tuple[Starts, dict[str, bytes]]:
    """With the first bytes of each file. Only one that shares those with a text is read further."""
    by_head: dict[int, dict[str, set[Content]]] = defaultdict(lambda: defaultdict(set))
    for content in contents:
        by_head[min(content.size, HEAD_BYTES)][content.head].add(content)
    texts, read = Texts(request.location.store, request.options), inputs if by_head else []
    found = texts.store.each(lambda each: head_of(texts, each.file), read)
    heads = {each.name: head for each, head in zip(read, found, strict=True) if head is not None}
    likely, shared_heads = [], set()
    for each in (each for each in read if each.name in heads):
        head = heads[each.name]
        own = [(size, hash_of(head[:size])) for size in by_head if size <= len(head)]
        if shared := [(size, digest) for size, digest in own if digest in by_head[size]]:
            likely.append(each)
            shared_heads.update(shared)
    known = KnownTexts(one for size, digest in shared_heads for one in by_head[size][digest])
    matches = for_each_file(request, known.in_file, {each.name: (each.file,) for each in likely})
    return {each.name: matches.get(each.name, {}) for each in inputs}, heads


def _still_being_packed(request: Request, inputs: Iterable[Input]) -> set[str]:
    """The rotated, compressed files that are cut only because they are being written."""
    store, now = request.location.store, time.time_ns()
    cut = []
    for each in inputs:
        is_fresh = abs(now - (each.file.mtime_ns or 0)) < QUIET_SECONDS * 10**9
        if each.file.is_closed and unpacked_path(each.path) != each.path and is_fresh:
            damage = packing_damage(store, each.file, request.options)
            if damage is not None and damage.is_cut:
                cut.append(each)
    if cut:
        time.sleep(QUIET_SECONDS)
    growing = set()
    for each in cut:
        later = store.find(each.file.path)
        if not isinstance(later, File) or later.size != each.file.size:
            growing.add(each.name)
    return growing
