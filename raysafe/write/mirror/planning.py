"""Which inputs of a mirror are done. Only its record can say so.

Any other input is new, or stops the run. The plan changes nothing, and follows from the record, the
listing of the output, the inputs' stamps and, where those leave a doubt, the inputs' digests.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from raysafe.advice import cure
from raysafe.corpus.row_options import option_of
from raysafe.errors import DataError, FileError, OptionError
from raysafe.messages import indented, listed, printable
from raysafe.policies import OnChangedSource, OnKnownText, Policies
from raysafe.stores.identity import id_of
from raysafe.stores.relative_names import without_host
from raysafe.stores.stamps import is_unchanged
from raysafe.write.mirror import adoption
from raysafe.write.mirror.inputs import MirrorInputs, gives_same_values
from raysafe.write.mirror.names import require_own_names, stem_of
from raysafe.write.mirror.record import MirrorRecord, Origin, Standing

WRITER_OPTIONS = ("column", "omit_nulls")  # Only a write knows these, and always names them.

Digests = Callable[[Sequence[int]], Sequence[str | None]]  # Of the inputs at these positions.


@dataclass
class MirrorPlan:
    """What a run has to do. Inputs are given by their positions."""

    record: MirrorRecord  # As it is to be before any new file is added.
    top: str  # The id of the top folder.
    names: list[str]  # Of each input, below that folder.
    left: list[int] = field(default_factory=list)  # The inputs whose outputs are to be made.
    replaced: dict[int, str] = field(default_factory=dict)  # The outputs that some of those have.
    renamed: list[int] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def plan_mirror(
    record: MirrorRecord, inputs: MirrorInputs, policies: Policies, digests: Digests, output: str
) -> MirrorPlan:
    """Raises where the user must decide."""
    _require_same_options(record, inputs.options, output)
    top = _top_folder(record, inputs, output)
    names = [without_host(each.path.removeprefix(top)) for each in inputs.files]
    require_own_names(names)
    options = {name: value for name, value in record.options.items() if name in WRITER_OPTIONS}
    updated = MirrorRecord(options | inputs.options, dict(record.files))
    plan = MirrorPlan(updated, inputs.folder_ids[top], names)
    _Planner(plan, inputs, policies, digests).run()
    return plan


class _Planner:
    """Sorts the inputs of one run, and brings the record of those that are done up to date."""

    def __init__(
        self, plan: MirrorPlan, inputs: MirrorInputs, policies: Policies, digests: Digests
    ) -> None:
        self._plan, self._inputs, self._policies, self._digests = plan, inputs, policies, digests
        self._origins = plan.record.files
        self._stems = [id_of(stem_of(name)) for name in plan.names]

    def run(self) -> None:
        plan = self._plan
        by_stem = {origin.stem: name for name, origin in self._origins.items()}
        outputs = {at: by_stem[stem] for at, stem in enumerate(self._stems) if stem in by_stem}
        new = [at for at in range(len(self._stems)) if at not in outputs]
        others = self._origins.keys() - set(outputs.values())
        unclaimed = [each for each in others if self._origins[each].standing is Standing.UNCLAIMED]
        adoption.require_unmoved([plan.names[at] for at in new], unclaimed)
        changed = self._changed(outputs)
        staying = {name: self._origins[name] for name in sorted(others.difference(unclaimed))}
        if self._policies.on_changed_source is OnChangedSource.KEEP:
            staying |= {name: self._origins[name] for name in changed.values()}
        self._decide_about(changed)
        self._find_renamed([*new, *plan.replaced], staying)
        plan.left = sorted({*new, *plan.replaced} - set(plan.renamed))

    def _changed(self, outputs: Mapping[int, str]) -> dict[int, str]:
        """Those outputs, by their inputs, that this run would not make as they are."""
        changed, unsure, adopted = {}, [], 0
        for at, name in outputs.items():
            origin, stamp = self._origins[name], self._inputs.files[at].stamp
            if origin.standing is Standing.UNCLAIMED and adoption.is_adopted(origin, stamp):
                self._origins[name] = Origin(origin.stem, self._plan.top, stamp)
                adopted += 1
            elif origin.top != self._plan.top or not is_unchanged(origin.stamp, stamp):
                changed[at] = name
                is_alike = origin.digest is not None and origin.stamp.size == stamp.size
                if is_alike and self._may_be_a_copy(origin):
                    unsure.append(at)
        for at, digest in zip(unsure, self._digests(unsure), strict=True):
            if digest == self._origins[outputs[at]].digest:
                self._restamp(changed.pop(at), at)
        if adopted:
            self._plan.warnings.append(adoption.warning(adopted))

        replaces = self._policies.on_changed_source is OnChangedSource.REPLACE
        for at, name in outputs.items():
            origin = self._origins[name]
            is_stale = replaces and origin.standing is Standing.KEPT
            if is_stale or not self._inputs.leniency.allows(origin.leniency):
                changed[at] = name
        return changed

    def _decide_about(self, changed: Mapping[int, str]) -> None:
        if foreign := [name for at, name in changed.items() if self._is_of_another_file(at, name)]:
            raise FileError(
                f"{listed(foreign)} in the mirror came from another folder, and this input gives "
                "other rows under the same names. Nothing was changed. To mirror several folders, "
                "give each an output of its own, or mirror the folder above them into a new one. "
                "If the input has moved and also changed, delete such an output to have it made "
                "again."
            )
        policy = self._policies.on_changed_source
        if policy is OnChangedSource.REPLACE:
            self._plan.replaced = dict(changed)
        elif policy is OnChangedSource.KEEP:
            for at, name in changed.items():
                stamp = self._inputs.files[at].stamp
                kept = Origin(self._stems[at], self._plan.top, stamp, standing=Standing.KEPT)
                self._origins[name] = kept
        elif changed:
            raise self._changed_error(changed)

    def _is_of_another_file(self, at: int, name: str) -> bool:
        """A copy in another folder is the same input. A file with other bytes is not."""
        origin = self._origins[name]
        if origin.standing is Standing.UNCLAIMED or origin.top == self._plan.top:
            return False
        if origin.digest is not None or not self._may_be_a_copy(origin):
            return True
        return origin.stamp.size != self._inputs.files[at].stamp.size

    def _may_be_a_copy(self, origin: Origin) -> bool:
        """Whether the same bytes below this run's top folder would be the same rows."""
        if origin.top == self._plan.top:
            return True
        is_other = self._policies.on_known_text is OnKnownText.ADD
        return gives_same_values(origin.top, self._plan.top) and not is_other

    def _find_renamed(self, to_make: Sequence[int], staying: Mapping[str, Origin]) -> None:
        """`staying` are the outputs that stay although this run lacks what they were made of."""
        policy = self._policies.on_known_text
        by_size = defaultdict(list)
        for name, origin in staying.items():
            by_size[origin.stamp.size].append(name)
        sizes = {at: self._inputs.files[at].stamp.size for at in to_make}
        suspects = [at for at, size in sizes.items() if size and size in by_size]
        if policy is OnKnownText.ADD:
            return
        pairs = {}
        for at, digest in zip(suspects, self._digests(suspects), strict=True):
            alike = by_size[sizes[at]]
            for name in alike:
                known = staying[name].digest
                if known == digest or None in (known, digest):
                    pairs[at] = name
                    alike.remove(name)
                    break
        # Where the new name has an output, or the old name an input, no rename can be noted.
        is_tangled = any(
            at in self._plan.replaced or staying[name].stem in self._stems
            for at, name in pairs.items()
        )
        if pairs and (policy is OnKnownText.ERROR or is_tangled):
            raise self._renamed_error(pairs, is_tangled)
        for at, name in pairs.items():
            self._restamp(name, at)
            self._plan.renamed.append(at)

    def _restamp(self, name: str, at: int) -> None:
        """Note that this input is the output's, so that the next run need not read it."""
        self._origins[name] = self._origins[name]._replace(
            stem=self._stems[at], top=self._plan.top, stamp=self._inputs.files[at].stamp
        )

    def _changed_error(self, changed: Mapping[int, str]) -> FileError:
        lines = ["These inputs are not what their outputs were made of, so nothing was changed:"]
        entries = []
        for at, name in changed.items():
            used, why = self._origins[name].leniency, f"it has changed since {name} was made"
            if used.on_bad_files not in (None, self._inputs.leniency.on_bad_files):
                assert used.on_bad_files is not None
                why = f"it was damaged, and read under {cure(on_bad_files=used.on_bad_files.value)}"
            elif not self._inputs.leniency.allows(used):
                skipping = cure(on_bad_lines="skip", max_row_bytes=used.max_row_bytes)
                why = f"it had bad lines, and was read under {skipping}"
            else:
                why = printable(why)
            entries.append(f"{printable(self._inputs.files[at].path)}: {why}")
        lines += indented(entries)
        lines += [
            "To make their outputs again:",
            f"  {cure(on_changed_source='replace')}",
            "To keep their outputs as they are:",
            f"  {cure(on_changed_source='keep')}",
        ]
        return FileError("\n".join(lines))

    def _renamed_error(self, pairs: Mapping[int, str], is_tangled: bool) -> DataError:
        lines = ["These inputs may be earlier ones under new names, so nothing was changed:"]
        lines += indented(
            [
                f"{printable(self._inputs.files[at].path)} is like the input of {printable(name)}, "
                "which is not among this run's"
                for at, name in pairs.items()
            ]
        )
        if is_tangled:
            lines.append("If they were renamed, delete those outputs, and run this again.")
        else:
            lines.append("If they were renamed, keep their outputs under the old names:")
            lines.append(f"  {cure(on_known_text='skip')}")
        lines += [
            "If they are other files that only look the same, give them outputs of their own:",
            f"  {cure(on_known_text='add')}",
        ]
        return DataError("\n".join(lines))


def _require_same_options(record: MirrorRecord, options: Mapping[str, str], output: str) -> None:
    if all(origin.standing is Standing.UNCLAIMED for origin in record.files.values()):
        return
    for name in sorted({*record.options, *options}):
        is_unknown = name in WRITER_OPTIONS and not (name in record.options and name in options)
        if record.options.get(name) != options.get(name) and not is_unknown:
            how = "with another" if name in options else "with"
            raise OptionError(
                f"{output} was made {how if name in record.options else 'without'} "
                f"{option_of(name)}, and this run differs in that, so old and new files would not "
                "agree. Pass the same, or name another folder."
            )


def _top_folder(record: MirrorRecord, inputs: MirrorInputs, output: str) -> str:
    """The folder below which the inputs are named. An earlier run's stays, so no name moves."""
    earlier = {origin.top for origin in record.files.values()}
    known = [folder for folder, its_id in inputs.folder_ids.items() if its_id in earlier]
    if inner := [folder for folder in known if not inputs.top.startswith(folder)]:
        raise OptionError(
            f"{output} names its files below {printable(min(inner))}, and this run would name the "
            f"same ones below {printable(inputs.top)}, so their rows would be there twice. Nothing "
            f"was changed. To mirror all of {printable(inputs.top)}, write that to a new folder."
        )
    return max(known, key=len, default=inputs.top)
