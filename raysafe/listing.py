"""Find the files that paths, folders, globs and archives stand for."""

import glob
import logging
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from pyarrow import fs

from raysafe.advice import argument, cure
from raysafe.errors import Damage, FileError, MissingFileError
from raysafe.messages import counted, listed, printable, redact
from raysafe.options import JSON_EXTENSIONS, Options
from raysafe.policies import OnBadFiles
from raysafe.rotation import with_closed_logs_marked, without_tag
from raysafe.stores.files import File
from raysafe.stores.repeats import each_once
from raysafe.stores.store import Store, name_below
from raysafe.stores.stored_bytes import requests
from raysafe.unpack import archives
from raysafe.unpack.codecs import codec_by_name, strip_codec_suffix

logger = logging.getLogger("raysafe")

_HIDDEN = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/))")  # `_key=value/` is a Hive folder.
_CLUTTER = re.compile(r"(^|/)(__MACOSX/|\._|\.raysafe|\.incomplete/)")  # Never data.
# In place of a size, for what stops a read unless it is left out by its name.
_DANGLING, _DENIED = -1, -2
_MOST_VERSIONS_ASKED = 32  # Each takes a request.
_JSON_ENDINGS = tuple(f".{extension}" for extension in JSON_EXTENSIONS)
_ARCHIVE_HINT = (
    f" To read an archive, name it outright or by a pattern, or pass {argument('file_extensions')}."
)
_HIDDEN_WARNING = 'Left out %s with "." or "_" before a name: %s. Name them outright to read them.'
_EMPTY_WARNING = "Reading %s of 0 bytes as empty, though compressed data is never that short: %s."


def list_files(store: Store, paths: Sequence[str], options: Options) -> list[File]:
    """The files in the order of `paths`, each folder, glob or zip sorted by name."""
    finder = Finder(store, paths, options)
    return finder.all_of(finder.stored_files())


def find_files(store: Store, paths: Sequence[str], options: Options) -> Iterator[File]:
    """As they are found, so that an archive is not checked before it is used."""
    finder = Finder(store, paths, options, whole_archives=False)
    return finder.files_in(finder.stored_files())


def is_hidden(name: str) -> bool:
    """Whether a listing of a folder leaves out the file of this relative name."""
    return bool(_HIDDEN.search(name))


def _glob(pattern: str) -> Callable[[str], object]:
    from fsspec.utils import glob_translate

    pattern = re.sub(r"\*\*(?=[^/*])", "**/*", re.sub(r"(?<=[^/*])\*\*+", "*", pattern))
    return re.compile(glob_translate(pattern)).match


def may_hold_matches(folder: str, pattern: str) -> bool:
    """Whether a pattern may match files in this folder, or a folder above it."""
    for name, part in zip(folder.strip("/").split("/"), pattern.split("/"), strict=False):
        if "**" in part:
            return True
        if not _glob(part)(name):
            return False
    return True


class Finder:
    """Lists in two steps: the files that the store has, and then the files that those hold.

    It remembers what it left out, and says so at the end.
    """

    def __init__(
        self,
        store: Store,
        paths: Sequence[str],
        options: Options,
        whole_archives: bool = True,
        follows_logs: bool = False,
        index_path: str | None = None,
    ) -> None:
        """With `follows_logs`, rotated files such as a.jsonl.1 are read, and there may be none.

        The file at `index_path` is the read's own index, which may lie among the data.
        """
        self._index_path = index_path
        self._follows_logs = follows_logs
        self._rotated: set[str] = set()  # Paths that were picked only for their rotated names.
        self._store, self._paths, self._options = store, paths, options
        self._whole_archives = whole_archives
        self._endings = tuple(f".{e.lower().lstrip('.')}" for e in options.file_extensions or ())
        # Inside an archive, the extensions that chose the archive say nothing.
        inner = tuple(ending for ending in self._endings if not archives.is_archive(ending))
        self._inner_endings = (inner or _JSON_ENDINGS) if self._endings else ()
        patterns = [pattern.removeprefix("./").strip("/") for pattern in options.exclude]
        self._excludes = [_glob(f"**/{p}{below}") for p in patterns for below in ("", "/**")]
        self._path_excludes = [_glob(f"**/{pattern}") for pattern in patterns if "/" in pattern]
        self.other_names: list[str] = []
        self.hidden: list[str] = []
        self.excluded: list[str] = []

    def stored_files(self) -> list[File]:
        """Each file once. An archive is one file here, and is not opened."""
        files = list(self._stored_files())
        if self._options.growing:
            files = with_closed_logs_marked(files)
        return each_once(self._store, files)

    def _stored_files(self) -> Iterator[File]:
        known = self._in_crowded_folders(self._paths)
        for path in self._paths:
            files = list(
                self._kept(self._at(path, known.get(path) or self._store.find(path)), path)
            )
            self._refuse_rotated(files)
            for file in files:
                if file.size == _DENIED:
                    raise FileError(
                        f"Cannot list {printable(file.name)}: permission denied. Grant the right "
                        f"to list and enter it, or leave it out with {argument('exclude')}."
                    )
                if file.size != _DANGLING:
                    yield file
                elif not self._options.ignore_missing_paths:
                    raise MissingFileError(f"{printable(file.name)} is a link to nothing.")

    def files_in(self, stored: Iterable[File], may_be_none: bool = False) -> Iterator[File]:
        """Each of these files, or its members."""
        has_found, empty = False, []
        for file in (each for outer in stored for each in self._opened(outer)):
            has_found = True
            if not (file.size or file.is_stream) and codec_by_name(file.name):
                empty.append(file.name)
            yield file
        hint = _ARCHIVE_HINT if any(map(archives.is_archive, self.other_names)) else ""
        is_empty_log = self._follows_logs and not self.other_names
        if not (has_found or may_be_none or is_empty_log):
            left_out = self.other_names + self.hidden + self.excluded
            if any(name.endswith(".parquet") for name in self.other_names):
                hint = " Those are Parquet files, which raysafe.read_parquet reads."
            elif self.other_names and not hint:
                hint = f" To read files whatever their suffix, pass {cure(file_extensions=None)}."
            hint = hint or " Name a file outright."
            seen = f" Left out: {listed(left_out)}.{hint}" if left_out else ""
            raise MissingFileError(f"No JSON files in {listed(map(redact, self._paths))}.{seen}")
        hidden = [name for name in self.hidden if self.is_wanted(name, _JSON_ENDINGS)]
        hidden = [name for name in hidden if not _CLUTTER.search(name)]
        for names, text in (
            (self.other_names, f"Left out %s of other types: %s.{hint}"),
            (hidden, _HIDDEN_WARNING),
            (empty, _EMPTY_WARNING),
        ):
            if names:
                logger.warning(text, counted(len(names), "file"), listed(names, 3))

    def all_of(self, stored: Iterable[File], may_be_none: bool = False) -> list[File]:
        """`files_in` as a list, with versions where those take only a few requests."""
        files, store = list(self.files_in(stored, may_be_none)), self._store
        if len(files) <= _MOST_VERSIONS_ASKED and not store.is_local:
            return list(requests().map(lambda f: f if f.member else store.with_version(f), files))
        return files

    def _opened(self, file: File) -> Iterable[File]:
        if archives.is_archive(file.name):
            return self._kept(self._in_archive(file), file.name)
        return [self.as_it_is_now(file)]

    def as_it_is_now(self, file: File) -> File:
        """With `growing`, the file from now on counts as unchanged while it only grows."""
        if self._options.growing and not (file.is_stream or archives.is_archive(file.name)):
            return self._store.with_fingerprint(file)
        return file

    def is_wanted(self, name: str, endings: tuple[str, ...] | None = None) -> bool:
        lower, endings = name.lower(), self._endings if endings is None else endings
        return not endings or lower.endswith(endings) or strip_codec_suffix(lower).endswith(endings)

    def _at(self, path: str, found: File | fs.FileType) -> Iterable[File]:
        if isinstance(found, File):
            return [found]
        if found == fs.FileType.Directory:
            files = self._list(path, True)
            return [f for name, f in files if self._picks_rotated(name, f) or self._picks(name)]
        if found == fs.FileType.Unknown:
            raise FileError(f"{printable(path)} is a pipe or a device. Save its data to a file.")
        if glob.has_magic(File(path, 0, None).name):
            return self._matching(path)
        if not self._options.ignore_missing_paths:
            raise MissingFileError(f"{printable(redact(path))} does not exist.")
        return []

    def _kept(self, files: Iterable[File], path: str) -> Iterator[File]:
        """A pattern without a slash is not held against the folders above `path`."""
        above = len(posixpath.dirname(re.split(r"[*?[]", path)[0]))
        for file in files:
            if self._excludes and (
                any(matches(file.name[above:].lstrip("/")) for matches in self._excludes)
                or any(matches(file.name.lstrip("/")) for matches in self._path_excludes)
            ):
                self.excluded.append(file.name)
            else:
                yield file

    def _picks_rotated(self, name: str, file: File) -> bool:
        """Such as a.jsonl.1 or a.jsonl-20310304.gz. `_refuse_rotated` has the last word."""
        if _HIDDEN.search(name) or self.is_wanted(name):
            return False
        if not self.is_wanted(without_tag(name).lower()):
            return False
        self._rotated.add(file.path)
        return True

    def _refuse_rotated(self, files: Iterable[File]) -> None:
        names = [file.name for file in files if file.path in self._rotated]
        if not names or self._follows_logs:
            return
        unrotated = without_tag(names[0])
        pattern = f"*.{printable(unrotated.rpartition('.')[2])}"
        raise FileError(
            f"Found {counted(len(names), 'file')} that may be rotated logs or second downloads: "
            f"{listed(names, 3)}. To read them, name them outright or by a pattern such as "
            f"'{pattern}*', or pass {cure(file_extensions=None)}. To leave them out, pass "
            f"{cure(exclude=f'{pattern}[-._][0-9]*')}."
        )

    def _picks(self, name: str, archive: File | None = None) -> bool:
        """The rules for a name in a folder or an archive."""
        shown = f"{posixpath.basename(archive.name)}/{name}" if archive else name
        if _HIDDEN.search(name):
            self.hidden.append(shown)
        elif archive and archives.is_archive(name):
            self.other_names.append(shown)
        elif name.endswith("/") or self.is_wanted(name, self._inner_endings if archive else None):
            return True
        else:
            self.other_names.append(shown)
        return False

    def _in_archive(self, archive: File) -> Iterator[File]:
        """A damaged archive is listed itself, after the members that can be salvaged."""
        found: dict[str, File] = {}  # Of members with one name the last counts, as when unpacking.
        is_zip = archives.is_zip(archive)
        waits = self._whole_archives or is_zip
        try:
            for name, file in archives.members(self._store, archive):
                if not self._picks(name, archive):
                    continue
                if waits:
                    found.pop(name, None)
                    found[name] = file
                else:
                    yield file
        except Damage as damage:
            if self._options.on_bad_files is OnBadFiles.SALVAGE:
                yield from (
                    f for f in found.values() if f.member and f.member.place < damage.intact
                )
            yield archive._replace(damage=damage.template)
            return
        yield from sorted(found.values(), key=lambda file: file.path) if is_zip else found.values()

    def _in_crowded_folders(self, paths: Sequence[str]) -> dict[str, File]:
        """One listing for each remote folder in which many files are named."""
        if self._store.is_local or "://" in paths[0]:
            return {}
        counts = Counter(map(posixpath.dirname, paths))
        enough = self._store.names_worth_a_listing
        crowded = [folder for folder, count in counts.items() if count >= enough]
        try:
            return {file.path: file for folder in crowded for _, file in self._list(folder, False)}
        except FileError:  # The right to read objects does not include the right to list them.
            return {}

    def _matching(self, pattern: str) -> list[File]:
        """Files that match, and files in folders that match.

        A last part such as `part-*` names files outright. A bare `*` picks as a folder does.
        """
        parts = pattern.split("/")
        first = next(index for index, part in enumerate(parts) if glob.has_magic(part))
        folder, tail = "/".join(parts[:first]), "/".join(parts[first:])
        if first > 0 and not folder:  # As in "/*.json".
            folder = "/"
        named, below = _glob(tail), _glob(f"{tail}/**")
        wants_hidden, outright = bool(_HIDDEN.search(tail)), bool(parts[-1].strip("*"))
        is_flat = "/" not in tail and "**" not in tail
        files, missed = [], []
        for name, file in self._list(folder, True, deep_if=named if is_flat else None):
            is_named = named(name)
            if file.size == _DENIED:
                if may_hold_matches(name, tail) and (wants_hidden or not _HIDDEN.search(name)):
                    files.append(file)
            elif not (is_named or below(name)):
                missed.append(name)
            elif _HIDDEN.search(name) and not wants_hidden:
                self.hidden.append(name)
            elif (is_named and outright) or self.is_wanted(name) or self._picks_rotated(name, file):
                files.append(file)
            else:
                self.other_names.append(name)
        is_empty_log = self._follows_logs and not (files or missed or self.other_names)
        if is_empty_log and self._store.find(folder) == fs.FileType.Directory:
            return []
        if not files and not self._options.ignore_missing_paths:
            there = listed(missed + self.other_names + self.hidden) or "nothing"
            shown = printable(redact(pattern))
            raise MissingFileError(f"No JSON files match {shown}. Its folder holds {there}.")
        return files

    def _list(
        self, folder: str, recursive: bool, deep_if: Callable[[str], object] | None = None
    ) -> list[tuple[str, File]]:
        """Files by their names below `folder`, sorted.

        Among them are links to nothing, and denied folders, whose names end in a slash. With
        `deep_if`, subfolders are listed only if one of them matches it.
        """
        found = self._store.list(folder, recursive and deep_if is None)
        if deep_if and any(deep_if(posixpath.basename(path)) for path in found.folders):
            return self._list(folder, True)
        files = [file for file in found.files if file.path != self._index_path]
        files += [File(path, _DANGLING, None) for path in found.dangling]
        for path in found.denied:
            if posixpath.basename(path) != "lost+found":  # At the top of many disks; never data.
                files.append(File(f"{path}/", _DENIED, None))
        named = [(name_below(folder, file.path), file) for file in files]
        return sorted(named, key=lambda entry: entry[0])
