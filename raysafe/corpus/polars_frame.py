"""Tables that are read on demand, as a lazy frame of Polars."""

from collections.abc import Callable, Iterator

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source


def lazy_frame(
    schema: pa.Schema, blocks: Callable[[list[str] | None], Iterator[pa.Table]]
) -> pl.LazyFrame:
    """`blocks` reads the given columns, or all."""

    def frames(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        for block in blocks(schema.names[:1] if columns == [] else columns):
            frame = pl.DataFrame(block)
            if limit is not None:  # Polars takes the first rows before it filters them.
                frame, limit = frame.head(limit), max(limit - frame.height, 0)
            yield frame if predicate is None else frame.filter(predicate)
            if limit == 0:
                return

    return register_io_source(frames, schema=pl.DataFrame(schema.empty_table()).schema)
