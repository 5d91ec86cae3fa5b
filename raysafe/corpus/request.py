"""What a user asked to read, before any file is listed."""

from collections.abc import Callable
from dataclasses import dataclass

from raysafe.listing import Finder
from raysafe.options import Options
from raysafe.read.columns import FolderValues, hive_partition
from raysafe.scan.bad_lines import BadLinesFolder
from raysafe.stores.files import File
from raysafe.stores.paths import Location, resolve_beside
from raysafe.tasks.mapping import Mapper


@dataclass(frozen=True)
class Request:
    """What the user asked to read."""

    location: Location
    options: Options
    mapper: Mapper = map
    parse_partition: Callable[[str], FolderValues] | None = hive_partition
    shows_progress: bool = True
    always_counts: bool = False  # Pass over the data even if the schema does not need that.
    settles_types: bool = True  # Or else the caller will, once it knows the types of its output.
    needs_rows: bool = True  # Bad lines without any row are an error.
    is_continued: bool = False  # Earlier data had the rows and the fields that these may lack.
    follows_objects: bool = False  # Earlier rows were objects, so any other row is a bad line.
    follows_logs: bool = False  # Rotated files are read, and no file at all is no error.

    def bad_lines(self) -> BadLinesFolder | None:
        if self.options.bad_lines_path is None:
            return None
        store, (folder,), _ = resolve_beside(self.options.bad_lines_path, self.location.store)
        return BadLinesFolder(store, folder)

    def finder(self) -> Finder:
        store, paths, _ = self.location
        return Finder(store, paths, self.options, follows_logs=self.follows_logs)

    def stored_files(self, finder: Finder) -> list[File]:
        """The folder for bad lines may lie among the input, or be the input's."""
        bad_lines = self.bad_lines()
        files = finder.stored_files()
        return [file for file in files if bad_lines is None or not bad_lines.owns(file.path)]

    def list_files(self) -> list[File]:
        finder = self.finder()
        return finder.all_of(self.stored_files(finder))
