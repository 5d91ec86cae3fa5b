"""`map_batches`, `map`, `flat_map`, `filter` and `iter_batches` that keep types and values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import pyarrow as pa
from ray.data import DataIterator, Dataset

from raysafe.ray_data.context_notes import note_selection, reads_in, watch_for, watch_of_step
from raysafe.ray_data.lineage import reads_behind, seals_for
from raysafe.ray_data.sizing import block_bytes
from raysafe.udf.exchange import Exchange
from raysafe.udf.pins import Pins
from raysafe.udf.rows import Omit, RowExchange, RowStep
from raysafe.udf.wrapping import wrap

Pinned: TypeAlias = pa.Schema | Mapping[Any, pa.DataType | str] | None


def map_batches(
    ds: Dataset,
    fn: Callable[..., Any],
    batch_format: str | None = "numpy",
    schema: Pinned = None,
    *,
    parse_json: bool | None = None,
    **ray_args: Any,
) -> Dataset:
    """Run `fn` as `ds.map_batches` would, with raysafe's conversions to and from Arrow.

    Columns that pass through keep their types and values, and new ones are promoted.

    Args:
        ds: Any dataset.
        fn: A function, a generator or an actor class that takes a batch.
        batch_format: "numpy", "pandas" or "pyarrow".
        schema: Types for the output fields that it names. "json" makes JSON text of any values.
        parse_json: By default, numpy and pandas batches have JSON text as Python values. With
            False they have its strings. A pyarrow batch has it as `pa.json_`.
        **ray_args: For `Dataset.map_batches`, such as `batch_size` or `compute`.

    Returns:
        A lazy dataset of what `fn` returns.

    Raises:
        OptionError: An argument is wrong, or `fn` is an `async def` function.
        SchemaError: A returned value fits no one type, or does not fit `schema`. This is raised
            when the dataset runs.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.map_batches(ds, lambda batch: {"twice": batch["id"] * 2}).sum("twice")
        6
    """
    exchange = Exchange.checked(batch_format, schema, block_bytes(None, ds.context), parse_json)
    return _apply(ds, fn, exchange, ray_args)


def map(
    ds: Dataset,
    fn: Callable[..., Any],
    *,
    schema: Pinned = None,
    omit_nulls: bool = False,
    **ray_args: Any,
) -> Dataset:
    """Replace each row by what `fn` makes of it.

    The function sees plain Python values, with JSON text parsed. What came in as JSON text goes
    out as JSON text, with its own bytes if it is unchanged. Other columns keep their types where
    the values fit.

    Args:
        ds: Any dataset.
        fn: A function or an actor class that takes a dict and returns one.
        schema: Types for the output fields that it names. "json" makes JSON text of any values.
        omit_nulls: Hand over nested objects without the keys that were absent in the source.
        **ray_args: As for `Dataset.map`, such as `compute`, `fn_args` or `num_cpus`.

    Returns:
        A lazy dataset of what `fn` returns.

    Raises:
        OptionError: An argument is wrong, or `fn` is an `async def` function.
        SchemaError: A returned value fits no one type, or does not fit `schema`. This is raised
            when the dataset runs.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.map(ds, lambda row: {"length": len(row["text"])}).sum("length")
        13
    """
    return _by_row(ds, fn, RowStep.MAP, schema, omit_nulls, ray_args)


def flat_map(
    ds: Dataset,
    fn: Callable[..., Any],
    *,
    schema: Pinned = None,
    omit_nulls: bool = False,
    **ray_args: Any,
) -> Dataset:
    """Replace each row by any number of rows. Values and types are treated as in `map`.

    Args:
        ds: Any dataset.
        fn: A function or an actor class that takes a dict, and returns or yields dicts.
        schema: Types for the output fields that it names. "json" makes JSON text of any values.
        omit_nulls: Hand over nested objects without the keys that were absent in the source.
        **ray_args: As for `Dataset.flat_map`.

    Returns:
        A lazy dataset of all rows that `fn` returns.

    Raises:
        OptionError: An argument is wrong, or `fn` is an `async def` function.
        SchemaError: A returned value fits no one type, or does not fit `schema`. This is raised
            when the dataset runs.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.flat_map(ds, lambda row: [{"word": w} for w in row["text"].split()]).count()
        3
    """
    return _by_row(ds, fn, RowStep.FLAT_MAP, schema, omit_nulls, ray_args)


def filter(
    ds: Dataset, fn: Callable[..., Any], *, omit_nulls: bool = False, **ray_args: Any
) -> Dataset:
    """Keep the rows for which `fn` is true, unchanged.

    Args:
        ds: Any dataset.
        fn: A function or an actor class that takes a dict of plain values, with JSON text parsed.
        omit_nulls: Hand over nested objects without the keys that were absent in the source.
        **ray_args: As for `Dataset.filter`.

    Returns:
        A lazy dataset with the same schema.

    Raises:
        OptionError: An argument is wrong, or `fn` is an `async def` function.
        SchemaError: A field of JSON text has lost its mark in one of Ray's steps.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> raysafe.filter(ds, lambda row: row["payload"] == {"a": 1}).count()
        1
    """
    filtered = _by_row(ds, fn, RowStep.FILTER, None, omit_nulls, ray_args)
    note_selection(filtered, ds)
    return filtered


def iter_batches(
    ds: Dataset | DataIterator,
    *,
    batch_format: str | None = "numpy",
    parse_json: bool | None = None,
    **ray_args: Any,
) -> Iterator[Any]:
    """Yield batches as `map_batches` would hand them to a function.

    Args:
        ds: Any dataset, or an iterator such as one of `streaming_split`.
        batch_format: "numpy", "pandas" or "pyarrow".
        parse_json: As for `map_batches`.
        **ray_args: For `Dataset.iter_batches`, such as `batch_size` or `drop_last`.

    Returns:
        The batches, in the format that was asked for.

    Raises:
        SchemaError: A field of JSON text has lost its mark in one of Ray's steps.

    Examples:
        >>> ds = raysafe.read_json("corpus/")
        >>> [sorted(batch["id"].tolist()) for batch in raysafe.iter_batches(ds, batch_size=2)]
        [[1, 2]]
    """
    context = ds.context if isinstance(ds, Dataset) else ds.get_context()
    exchange = Exchange.checked(batch_format, None, block_bytes(None, context), parse_json)
    tables = ds.iter_batches(batch_format="pyarrow", **ray_args)

    def batches() -> Iterator[Any]:
        watch = None
        for table in tables:
            watch = watch or watch_for(context)  # A bare datasource fills that in as it runs.
            watch.check(table)
            yield exchange.hand_over(table)[0]

    return batches()


def _by_row(
    ds: Dataset,
    fn: Callable[..., Any],
    step: RowStep,
    schema: Pinned,
    omit_nulls: bool,
    ray_args: dict[str, Any],
) -> Dataset:
    omit = Omit.NONE
    if omit_nulls:  # Without a scan to say which keys were absent, every null key counts as such.
        reads = reads_behind(ds) or reads_in(ds.context)[:1]
        omit = Omit.ABSENT if any(read.is_scanned for read in reads) else Omit.ALL
    exchange = RowExchange(step, Pins.checked(schema), block_bytes(None, ds.context), omit)
    # Ray insists on a batch size where a step has GPUs.
    ray_args = {"batch_size": 1024 if ray_args.get("num_gpus") else None, **ray_args}
    return _apply(ds, fn, exchange, ray_args)


def _apply(
    ds: Dataset, fn: Callable[..., Any], exchange: Exchange | RowExchange, ray_args: dict[str, Any]
) -> Dataset:
    seals = seals_for(ds, joins_blocks=ray_args.get("batch_size") is not None)
    wrapped = wrap(fn, exchange, watch_of_step(ds.context), seals)
    return ds.map_batches(wrapped, batch_format="pyarrow", **ray_args)
