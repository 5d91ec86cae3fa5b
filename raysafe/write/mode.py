"""What a write does about the files that are in its output already."""

from enum import Enum

from raysafe.errors import FileError
from raysafe.messages import listed
from raysafe.write.destinations.destination import Destination


class Mode(Enum):
    """The values of the writers' `mode`."""

    ERROR = "error"
    APPEND = "append"
    OVERWRITE = "overwrite"


def require_empty(destination: Destination, way_out: str) -> None:
    if there := destination.entries():
        raise FileError(f"{destination.name} is not empty ({listed(there, 3)}). {way_out}")
