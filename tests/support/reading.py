"""Write small inputs, read them without Ray, and compare rows with what `json.loads` gives."""

import contextlib
import json
from unittest import mock

import pyarrow as pa

from raysafe import SafeJSONDatasource, decode_json
from raysafe.stores import stored_bytes


def jsonl(rows, **dumps):
    return "".join(json.dumps(row, **dumps) + "\n" for row in rows).encode()


def put(folder, content, name="a.jsonl"):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else jsonl(content))
    return path


def blocks_of(source, tasks=1):
    blocks = [block for task in source.get_read_tasks(tasks) for block in task()]
    for block in blocks:
        block.validate(full=True)
        assert block.schema.equals(source.schema, check_metadata=True)
    return blocks


def rows_of(source, tasks=1):
    return [row for block in blocks_of(source, tasks) for row in decode_json(block)]


def read(paths, tasks=1, **options):
    return rows_of(SafeJSONDatasource(paths, **options), tasks)


def canonical(value):
    """An absent key equals null, and an integer equals the float of the same value."""
    if isinstance(value, dict):
        return {key: canonical(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [canonical(item) for item in value]
    return ("exactly", repr(value)) if isinstance(value, bool) or value != value else value


def assert_rows(found, expected):
    assert canonical(found) == canonical(expected)


def dataset_blocks(ds):
    import ray

    return [ray.get(ref) for bundle in ds.iter_internal_ref_bundles() for ref in bundle.block_refs]


def dataset_table(ds, by="id"):
    return pa.concat_tables(block for block in dataset_blocks(ds) if len(block)).sort_by(by)


def kept_lines(folder):
    records = [json.loads(line) for f in folder.glob("*") for line in f.read_bytes().splitlines()]
    return sorted(records, key=lambda record: (record["file"], record["offset"]))


def hugging_face_rows(ds, json_field):
    """With JSON text parsed. `datasets` does that itself, except on pyarrow 23."""
    if int(pa.__version__.partition(".")[0]) > 23:
        return list(ds)
    return decode_json(ds.data.table, [json_field])


@contextlib.contextmanager
def bytes_read():
    """The size of each read from a local file, inside the block."""
    counts, readinto = [], stored_bytes._LocalBytes.readinto

    def counting(stream, buffer):
        counts.append(readinto(stream, buffer))
        return counts[-1]

    with mock.patch.object(stored_bytes._LocalBytes, "readinto", counting):
        yield counts
