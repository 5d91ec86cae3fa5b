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
    """The paths and options of one read, and the map function that runs its tasks."""

    location: Location
    options: Options
    mapper: Mapper = map
    parse_partition: Callable[[str], FolderValues] | None = hive_partition
    shows_progress: bool = True
    choose_files: Callable[[list[File]], list[File]] = list  # As `partition_filter` does.

    def bad_lines_folder(self) -> BadLinesFolder | None:
        if self.options.bad_lines_path is None:
            return None
        store, (folder,), _ = resolve_beside(self.options.bad_lines_path, self.location.store)
        return BadLinesFolder(store, folder)

    def finder(self, follows_logs: bool = False) -> Finder:
        store, paths, _ = self.location
        index_path = None
        if self.options.index is not None:
            index_path = resolve_beside(self.options.index, store).paths[0]
        return Finder(store, paths, self.options, follows_logs=follows_logs, index_path=index_path)

    def stored_files(self, finder: Finder) -> list[File]:
        """The files that the store has, less any files of bad lines that lie among them."""
        folder = self.bad_lines_folder()
        files = finder.stored_files()
        return [file for file in files if folder is None or not folder.owns(file.path)]

    def list_files(self) -> list[File]:
        """The files to read. The members of an archive stand in its place."""
        finder = self.finder()
        return self.choose_files(finder.all_of(self.stored_files(finder)))
