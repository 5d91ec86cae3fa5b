"""A drop-in for `ray.data.read_json`."""

import inspect
import re
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import pyarrow.json as pj
import ray.data

from raysafe.corpus.arguments import ReadOptions
from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.ray_data.datasource import (
    SafeJSONDatasource,
    option_names,
    rays_argument_names,
    to_dataset,
)
from raysafe.stores.paths import PathLike

if TYPE_CHECKING:
    from typing_extensions import Unpack


class ReadJsonOptions(ReadOptions, total=False):
    """The reader's options, and the resources that Ray gives to each read task."""

    num_cpus: float | None
    num_gpus: float | None
    memory: float | None
    ray_remote_args: dict[str, Any] | None


def read_json(
    paths: PathLike | Iterable[PathLike],
    *,
    parse_options: pj.ParseOptions | None = None,
    read_options: pj.ReadOptions | None = None,
    memory_pool: object = None,
    override_num_blocks: int | None = None,
    concurrency: int | None = None,
    **arguments: "Unpack[ReadJsonOptions]",
) -> ray.data.Dataset:
    """Read JSON files into a dataset, in bounded blocks with one exact schema.

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        parse_options: Its explicit schema acts as `schema` or `schema_overrides`.
        read_options: Only tunes pyarrow's parser, and has no effect here.
        memory_pool: Has no effect here.
        override_num_blocks: How many blocks to make. Default: one for every 64 MiB, and two for
            each CPU where the input is large enough.
        concurrency: The most tasks that read at a time.
        **arguments: The options of `SafeJSONDatasource`, and the other arguments of
            `ray.data.read_json`, such as `num_cpus` and `ray_remote_args`.

    Returns:
        A lazy dataset. The scan has run by the time that it is returned.

    Raises:
        DataError: A line or a file is bad, and the options do not say to skip it.
        SchemaError: A column mixes kinds of value, and `on_mixed_types` does not say what to do.
        FileError: A path names nothing, or a file or the index cannot be read.
        OptionError: An option is wrong, or does not go with another.

    Examples:
        >>> raysafe.read_json("corpus/", columns=["id", "meta.at"]).sort("id").take(1)
        [{'id': 1, 'meta': {'at': '2024-05-01T10:00:00'}}]
    """
    ours = option_names()
    known = [*ours, *rays_argument_names()]
    for name in arguments.keys() - set(known):
        guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, 1))
        raise OptionError(f"read_json has no argument {printable(name)}.{guess}")
    options: dict[str, Any] = {name: value for name, value in arguments.items() if name in ours}
    for name, value in _schema_options(parse_options).items():
        if options.setdefault(name, value) is not value:
            raise OptionError(f"Pass parse_options with an explicit schema or {name}=, not both.")
    source = SafeJSONDatasource(paths, **options)
    ray_args = {name: value for name, value in arguments.items() if name not in ours}
    return to_dataset(
        source, override_num_blocks=override_num_blocks, concurrency=concurrency, **ray_args
    )


def _show_options(function: Any) -> None:
    """Let `help` and notebooks list the datasource's options as arguments of this function."""
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    options = list(inspect.signature(SafeJSONDatasource).parameters.values())[1:-1]
    rest = rest.replace(annotation=Any)
    function.__signature__ = signature.replace(parameters=[own[0], *options, *own[1:], rest])
    if function.__doc__ and (source := SafeJSONDatasource.__doc__):  # `python -OO` drops both.
        found = re.search(r"^ *max_block_bytes: .*?(?=^ *\*\*misplaced)", source, re.M | re.S)
        assert found is not None
        function.__doc__ = re.sub(
            r"^(?= *parse_options: )", lambda _: found[0], function.__doc__, flags=re.M
        )


_show_options(read_json)


def _schema_options(parse_options: pj.ParseOptions | None) -> dict[str, Any]:
    if parse_options is None:
        return {}
    if not isinstance(parse_options, pj.ParseOptions):
        raise OptionError("parse_options must be a pyarrow.json.ParseOptions.")
    schema, behavior = parse_options.explicit_schema, parse_options.unexpected_field_behavior
    if schema is None:
        return {}
    if behavior == "infer":
        return {"schema_overrides": schema}
    return {"schema": schema} | ({"on_extra_fields": "ignore"} if behavior == "ignore" else {})
