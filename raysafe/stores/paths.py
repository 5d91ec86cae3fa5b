"""Turn what a user passes as paths into one store and plain paths on it."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import fs

from raysafe.errors import FileError, OptionError
from raysafe.messages import printable, redact
from raysafe.stores.fsspec_store import FsspecStore
from raysafe.stores.hub import HubStore
from raysafe.stores.local import LocalStore
from raysafe.stores.store import Store

PathLike = str | os.PathLike[str]

_URI = re.compile(
    r"(?P<scheme>[a-z][a-z0-9+]+)://(?P<host>[^/?]*)(?P<rest>.*?)(?P<query>\?\w+=.*)?", re.I | re.S
)
_ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs", "viewfs")
_LOCAL_SCHEMES = ("file", "local")


class Location(NamedTuple):
    """A store, and plain paths on it."""

    store: Store
    paths: list[str]
    driver_only: bool  # The paths were given as local://.


def resolve(
    paths: PathLike | Iterable[PathLike], filesystem: Any = None, retried_errors: Sequence[str] = ()
) -> Location:
    texts = _as_texts(paths)
    uris = [_URI.fullmatch(text) for text in texts]
    schemes = {uri["scheme"].lower() if uri else "file" for uri in uris}
    if len(schemes) > 1 and (filesystem is None or "local" in schemes):
        raise OptionError(f"The paths mix filesystems ({', '.join(sorted(schemes))}): use one.")
    if filesystem is None:
        if len({_authority(uri) for uri in uris if uri}) > 1:
            raise OptionError("The paths differ in host, credentials or query: use one filesystem.")
        filesystem = _filesystem_for(uris[0])
    store = _store_for(filesystem, tuple(retried_errors))
    plain = [_plain_path(text, uri, store) for text, uri in zip(texts, uris, strict=True)]
    return Location(store, plain, "local" in schemes)


def resolve_beside(path: PathLike, store: Store) -> Location:
    """A URI without a filesystem of its own uses `store`, if both are of one kind."""
    scheme = str(path).partition("://")[0] if "://" in str(path) else None
    is_alike = {"gs": "gcs", "abfss": "abfs", "az": "abfs"}.get(scheme or "", scheme) == store.kind
    shared = store.filesystem if is_alike and not store.is_local else None
    return resolve([path], shared, store.retried_errors)


def resolve_output(path: PathLike, own_filesystem: Any, input_filesystem: Any) -> Location:
    """An output without a filesystem of its own is on the input's, if the user has named that.

    A URI of another kind of store, such as file:///tmp/out beside an input on S3, is not.
    """
    if own_filesystem is not None or input_filesystem is None:
        return resolve([path], own_filesystem)
    if "://" in str(path):
        return resolve_beside(path, _store_for(input_filesystem, ()))
    return resolve([path], input_filesystem)


def _store_for(filesystem: Any, retried_errors: tuple[str, ...]) -> Store:
    fsspec = sys.modules.get("fsspec")  # Slow to import, and loaded if the user has one of its.
    if fsspec and isinstance(filesystem, fsspec.AbstractFileSystem):
        filesystem = fs.PyFileSystem(fs.FSSpecHandler(filesystem))
    if not isinstance(filesystem, fs.FileSystem):
        kind = type(filesystem).__name__
        raise OptionError(f"filesystem must be a pyarrow or fsspec filesystem, not {kind}.")
    if isinstance(filesystem, fs.LocalFileSystem):
        return LocalStore(filesystem, retried_errors)
    if isinstance(getattr(filesystem, "base_fs", None), fs.LocalFileSystem):
        return LocalStore(filesystem, retried_errors, filesystem.base_path)
    if fsspec is None or type(getattr(filesystem, "handler", None)) is not fs.FSSpecHandler:
        return Store(filesystem, retried_errors)
    client = filesystem.handler.fs
    if type(client) is fsspec.get_filesystem_class("file"):
        return LocalStore(fs.LocalFileSystem(), retried_errors)
    if "http" in client.protocol and hasattr(client, "set_session"):
        from raysafe.stores.http import HttpStore

        return HttpStore(filesystem, retried_errors)
    if client.protocol == "hf":
        return HubStore(filesystem, retried_errors)
    return FsspecStore(filesystem, retried_errors)


def _as_texts(paths: Any) -> list[str]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str | bytes)
    items = list(paths) if several else [paths]
    if not items or not all(isinstance(item, str | os.PathLike) and item for item in items):
        shown = printable(redact(repr(paths)))
        raise OptionError(f"paths must be a path or a list of paths, not {shown}.")
    return [os.fspath(item) for item in items]


def _authority(uri: re.Match[str]) -> tuple[str, str]:
    """What must be equal for two URIs to share a filesystem. Buckets may differ."""
    if uri["scheme"].lower() not in _ARROW_SCHEMES:
        return "", ""
    in_bucket = uri["scheme"].lower() in ("s3", "gs", "gcs")
    return uri["host"].rpartition("@")[0] if in_bucket else uri["host"], uri["query"] or ""


def _filesystem_for(uri: re.Match[str] | None) -> Any:
    if uri is None or uri["scheme"].lower() in _LOCAL_SCHEMES:
        return fs.LocalFileSystem()
    if uri["scheme"].lower() in _ARROW_SCHEMES:
        return _from_uri(uri, "")[0]
    import fsspec

    options = {}
    if uri["scheme"].lower() in ("http", "https"):
        options["client_kwargs"] = {"trust_env": True}  # For HTTPS_PROXY, NO_PROXY and their like.
    try:
        return fsspec.core.url_to_fs(uri.string, **options)[0]
    except (OSError, ValueError, ImportError) as error:
        raise _cannot_open(uri, error) from None


def _from_uri(uri: re.Match[str], path: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(f"{uri['scheme']}://{uri['host']}{path}{uri['query'] or ''}")
    except (pa.ArrowException, OSError, ValueError) as error:
        raise _cannot_open(uri, error) from None


def _cannot_open(uri: re.Match[str], error: Exception) -> FileError:
    problem = printable(f"Cannot open {redact(uri.string)} ({redact(str(error))})", 600)
    return FileError(f"{problem}. Check the URI, and that its client is installed and set up.")


@cache
def _azure_root(scheme: str, host: str) -> str:
    """What Arrow puts before the URI's path: the container, if the host part names one."""
    uri = _URI.fullmatch(f"{scheme}://{host}?credential_kind=anonymous")
    assert uri is not None
    user, at, server = host.rpartition("@")
    if ":" in user:  # Arrow refuses a password, and the filesystem has its own.
        return _azure_root(scheme, user.partition(":")[0] + at + server)
    return _from_uri(uri, "/x")[1].removesuffix("x").rstrip("/")


def _plain_path(text: str, uri: re.Match[str] | None, store: Store) -> str:
    filesystem = store.filesystem
    if uri and uri["scheme"].lower() in _LOCAL_SCHEMES:
        text, uri = text.partition("://")[2], None
        text = text if os.path.exists(text) else unquote(text)
    if isinstance(filesystem, fs.LocalFileSystem):
        return _absolute(os.path.expanduser(text)).replace(os.sep, "/")
    if isinstance(getattr(filesystem, "handler", None), fs.FSSpecHandler):
        # Despite its underscore, this is the hook by which fsspec filesystems map URIs to paths.
        path = str(filesystem.handler.fs._strip_protocol(text))
        return path if "://" in path else path.rstrip("/") or path
    if uri is None:
        return text.rstrip("/") or text
    scheme = uri["scheme"].lower()
    if scheme in ("abfs", "abfss"):
        return (_azure_root(scheme, uri["host"]) + uri["rest"]).strip("/")
    root = "" if scheme in ("hdfs", "viewfs") else uri["host"].rpartition("@")[2]
    return (root + uri["rest"]).rstrip("/")


def _absolute(path: str) -> str:
    """After a link, ".." leads to the folder above the link's target, as it does for `open`."""
    before, dots, after = f"/{path}/".rpartition("/../")
    if dots:
        path = os.path.join(os.path.realpath(f"{before}/.."[1:]), after.lstrip("/"))
    return os.path.abspath(path)
