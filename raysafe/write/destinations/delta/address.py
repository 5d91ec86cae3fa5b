"""Where a table is, as `deltalake` must be told. It has a client of its own for S3."""

import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from pyarrow import fs

from raysafe.errors import OptionError
from raysafe.messages import printable
from raysafe.stores.local import LocalStore
from raysafe.stores.store import Store, s3_settings

_OPTIONS = {
    "access_key": "AWS_ACCESS_KEY_ID",
    "secret_key": "AWS_SECRET_ACCESS_KEY",
    "session_token": "AWS_SESSION_TOKEN",
    "region": "AWS_REGION",
}


class Address(NamedTuple):
    """The options may hold keys: never show them."""

    uri: str
    options: dict[str, str]


def address_of(store: Store, path: str) -> Address:
    if re.search(r"%[0-9a-fA-F]{2}", path):
        raise OptionError(
            f"deltalake takes the % in {printable(path)} for an escape. Name another folder."
        )
    if isinstance(store, LocalStore):
        return Address(Path(store.root + path).as_uri(), {})
    if isinstance(store.filesystem, fs.S3FileSystem):
        return Address(f"s3://{quote(path)}", _s3_options(store.filesystem))
    raise OptionError(
        f"A Delta table can be written to a local disk or to S3, and {printable(path)} is on "
        "neither. Write Parquet there."
    )


def _s3_options(filesystem: fs.S3FileSystem) -> dict[str, str]:
    """What pyarrow was not given, both clients take from the environment."""
    settings = s3_settings(filesystem)
    options = {ours: settings[name] for name, ours in _OPTIONS.items() if settings[name]}
    if settings["anonymous"]:
        options["AWS_SKIP_SIGNATURE"] = "true"
    from_environment = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    if endpoint := settings["endpoint_override"] or from_environment:
        if "://" not in endpoint:
            endpoint = f"{settings['scheme']}://{endpoint}"
        options["AWS_ENDPOINT_URL"] = endpoint
        if endpoint.startswith("http://"):
            options["AWS_ALLOW_HTTP"] = "true"
    return options
