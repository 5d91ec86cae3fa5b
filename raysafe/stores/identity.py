"""One id for a file under all of its spellings. It can be stored, since it reveals no path."""

import hashlib
from urllib.parse import unquote

from raysafe.stores.files import File
from raysafe.stores.store import Store

# The parameters of a URL that grant access, and so change from one link to the next.
_SIGNING_PREFIXES = ("x-amz-", "x-goog-", "x-oss-")
_SECRETS = {"sig", "signature", "token", "access_token", "auth_token", "api_key", "apikey"}
# These are common words, so they count only beside a signature.
_BESIDE_A_SIGNATURE = {
    *("awsaccesskeyid", "googleaccessid", "ossaccesskeyid", "key-pair-id", "expires", "policy"),
    # Of Azure's shared access signatures:
    *("sv", "ss", "srt", "sp", "se", "st", "sip", "spr", "sr", "si", "sdd", "ses"),
    *("skoid", "sktid", "skt", "ske", "sks", "skv", "saoid", "suoid", "scid"),
}


def file_id(store: Store, file: File) -> str:
    if file.path.startswith(("http://", "https://")):
        query = _without_signature(file.path.partition("?")[2].partition("#")[0])
        return id_of(f"{file.name}?{query}" if query else file.name)
    return id_of(store.real_path(file.path))


def id_of(path: str) -> str:
    return hashlib.sha256(path.encode(errors="surrogateescape")).hexdigest()[:20]


def _without_signature(query: str) -> str:
    """Such as "day=1" for "X-Amz-Signature=9f&day=1". The order of the names does not count."""
    parameters = [(unquote(each.partition("=")[0]).lower(), each) for each in query.split("&")]
    is_signed = any(name in ("sig", "signature") for name, _ in parameters)
    kept = []
    for name, parameter in sorted(parameters, key=lambda pair: pair[0]):
        if name in _SECRETS or name.startswith(_SIGNING_PREFIXES):
            continue
        if not (is_signed and name in _BESIDE_A_SIGNATURE):
            kept.append(parameter)
    return "&".join(kept)
