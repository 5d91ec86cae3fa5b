"""The progress bar of a pass over the data."""

import contextlib
import sys
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(title: str, size: int, is_wanted: bool) -> Iterator[Callable[[int], object]]:
    """Shown on a terminal only, once a second has passed."""
    if not (is_wanted and (sys.stderr.isatty() or "ipykernel" in sys.modules)):
        yield bool
        return
    from tqdm.auto import tqdm

    with tqdm(desc=title, total=size, unit="B", unit_scale=True, delay=1) as bar:
        yield bar.update
