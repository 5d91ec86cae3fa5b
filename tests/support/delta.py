"""Read a Delta table back, with outside readers."""

import pyarrow as pa
import pytest

import raysafe
from raysafe.write.destinations.delta.address import address_of
from raysafe.write.destinations.delta.types import own_schema

deltalake = pytest.importorskip("deltalake")


def address(site):
    store, (path,), _ = site.location("lake")
    return address_of(store, path)


def table_of(site):
    uri, options = address(site)
    return deltalake.DeltaTable(uri, storage_options=options)


def query(site, sql="select * from t"):
    return pa.table(deltalake.QueryBuilder().register("t", table_of(site)).execute(sql).read_all())


def rows_of(site):
    """By id, in our types, and with JSON text parsed."""
    schema = own_schema(pa.schema(table_of(site).schema().to_arrow()))
    found = raysafe.promote(query(site)).select(schema.names).cast(schema)
    return sorted(raysafe.decode_json(found), key=lambda row: row["id"])


def ids_of(site):
    return [row["id"] for row in rows_of(site)]


def files_of(site):
    return set(table_of(site).file_uris())


def append(site, options=None, **target):
    return site.append(options=options, to="delta", **target)
