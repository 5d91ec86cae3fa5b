"""Refuse an output that would be read as input, or whose write would delete the input."""

from collections.abc import Iterable

from raysafe.advice import argument
from raysafe.convert.target import Target
from raysafe.corpus.request import Request
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.stores.files import File
from raysafe.write.destinations.destination import Destination
from raysafe.write.destinations.folder import is_part_file


def refuse_overlap(
    request: Request, target: Target, destination: Destination, sources: Iterable[File]
) -> None:
    store, (path,), _ = target.location
    output, name = store.real_path(path).rstrip("/"), printable(path)
    for file in sources:
        for spelling in (file.path, request.location.store.real_path(file.path)):
            is_inside = spelling.startswith((f"{output}/", f"{path}/"))
            is_replaced = target.overwrites and is_part_file(spelling)
            if is_inside and (target.format.resembles(spelling) or is_replaced):
                raise OptionError(
                    f"{name} holds some of the input, such as {printable(file.name)}. Name another "
                    f"folder, or leave the output out of the input with {argument('exclude')}."
                )
    bad_lines = request.bad_lines_folder()
    if bad_lines is not None:
        folder = f"{bad_lines.store.real_path(bad_lines.folder).rstrip('/')}/"
        if folder.startswith(f"{output}/"):
            destination.require_room_for_bad_lines(folder.removeprefix(f"{output}/"))
