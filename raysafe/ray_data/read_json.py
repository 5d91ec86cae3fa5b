"""A drop-in for `ray.data.read_json`."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

import pyarrow.json as pj
import ray.data

from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.ray_data.datasource import (
    SafeJSONDatasource,
    option_names,
    rays_argument_names,
    to_dataset,
)
from raysafe.stores.paths import PathLike


def read_json(
    paths: PathLike | Iterable[PathLike],
    *,
    parse_options: pj.ParseOptions | None = None,
    read_options: pj.ReadOptions | None = None,
    memory_pool: object = None,
    **arguments: Any,
) -> ray.data.Dataset:
    """Read JSON files into a dataset.

    Args:
        paths: A file, folder, glob, archive or URI, or a list of them on one filesystem.
        parse_options: Its explicit schema acts as `schema` or `schema_overrides`.
        read_options: Only tunes pyarrow's parser, and has no effect here.
        memory_pool: Has no effect here.
        **arguments: Those of `SafeJSONDatasource`, and the others of `ray.data.read_json`, such as
            `override_num_blocks`, `concurrency` and `ray_remote_args`.
    """
    ours = option_names()
    known = [*ours, *rays_argument_names()]
    for name in arguments.keys() - set(known):
        guess = "".join(f" Did you mean {near}?" for near in get_close_matches(name, known, 1))
        raise OptionError(f"read_json has no argument {printable(name)}.{guess}")
    options = {name: value for name, value in arguments.items() if name in ours}
    for name, value in _schema_options(parse_options).items():
        if options.setdefault(name, value) is not value:
            raise OptionError(f"Pass parse_options with an explicit schema or {name}=, not both.")
    source = SafeJSONDatasource(paths, **options)
    return to_dataset(source, **{k: v for k, v in arguments.items() if k not in ours})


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
