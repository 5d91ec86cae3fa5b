"""Apply `on_mixed_types` to Parquet files whose schemas give a field different kinds."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from raysafe.blocks.fields import FieldPath
from raysafe.policies import OnMixedTypes
from raysafe.scan.tasks import Mapper, for_size
from raysafe.schema.mixed import Census, KeptKinds, Kind, Seen, mixed_columns_error, usual_kind
from raysafe.schema.mixed_parts import count_values
from raysafe.stores.store import Store
from raysafe.write import parquet
from raysafe.write.files import DataFile


def kinds_to_keep(
    store: Store,
    stored: Sequence[DataFile],
    staged: Sequence[DataFile],
    paths: Sequence[FieldPath],
    policy: OnMixedTypes,
    mapper: Mapper,
) -> KeptKinds:
    """Raises under the policy "error". A stored kind is kept however rare it is."""
    if policy is OnMixedTypes.ERROR:
        paths = [path for path in paths if len(path) == 1]
    if policy is OnMixedTypes.JSON or not paths:
        return {}
    old = _census(store, stored, paths, mapper, "in the output")
    new = _census(store, staged, paths, mapper, "in the dataset")
    if policy is OnMixedTypes.ERROR:
        raise mixed_columns_error({path: old[path] | new[path] for path in paths})
    return {path: usual_kind(old[path] or new[path]) for path in paths}


def _census(
    store: Store, files: Sequence[DataFile], paths: Sequence[FieldPath], mapper: Mapper, where: str
) -> Census:
    counts: Counter[tuple[FieldPath, Kind]] = Counter()
    mapper = for_size(mapper, sum(file.size for file in files))
    for found in mapper(partial(_count, store, paths), files):
        counts += found
    census: Census = {path: {} for path in paths}
    for (path, kind), count in counts.items():
        census[path][kind] = Seen(count, where)
    return census


def _count(
    store: Store, paths: Sequence[FieldPath], file: DataFile
) -> Counter[tuple[FieldPath, Kind]]:
    assert file.schema is not None
    columns = [name for name in file.schema.names if any(path[0] == name for path in paths)]
    counts: Counter[tuple[FieldPath, Kind]] = Counter()
    for table in parquet.read_tables(store, file, columns):
        for path, kind, count in count_values(table, paths):
            counts[path, kind] += count
    return counts
