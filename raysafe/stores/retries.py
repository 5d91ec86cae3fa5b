"""One rule for all stores: which failures pass, and how often a call is tried."""

import re
import time
from collections.abc import Callable, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from raysafe.errors import FileError, MissingFileError, RaySafeError
from raysafe.messages import printable, redact

T = TypeVar("T")

ATTEMPTS = 8
FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 300
_STATUSES = (408, 429, 500, 502, 503, 504)
# pyarrow gives only the text of its clients' errors. A reply without a body has just a status.
_DENIED = re.compile(r"ACCESS_DENIED|PERMISSION_DENIED|UNAUTHENTICATED|HTTP status 40[13]")
_TRANSIENT = re.compile(
    rf"(HTTP status|Http Status Code:|Azure Error: \[\w*\]) ({'|'.join(map(str, _STATUSES))})\b"
    r"|AWS Error (INTERNAL_FAILURE|NETWORK_CONNECTION|SLOW_DOWN|SERVICE_UNAVAILABLE|THROTTLING"
    r"|REQUEST_TIMEOUT)|RequestTimeout|InternalError|SlowDown|ServerBusy|OperationTimedOut"
    r"|Status\((UNAVAILABLE|RESOURCE_EXHAUSTED|DEADLINE_EXCEEDED|INTERNAL|ABORTED)"
    r"|Connection (was closed|reset|closed)|Fail to get a new connection|Error while reading from"
)
# Of aiohttp, botocore and azure-core, which fsspec's stores use. None of them need be installed.
_TRANSIENT_CLASSES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ConnectionError",
    "HTTPClientError",
    "IncompleteReadError",
    "ServiceRequestError",
    "ServiceResponseError",
    "TimeoutError",
}


def retried(action: str, path: str, attempt: Callable[[], T], patterns: Sequence[str] = ()) -> T:
    """Run a store's call. Transient failures are retried, and all others become a `FileError`."""

    def passes(error: BaseException) -> bool:
        return is_transient(error, path, patterns)

    try:
        try:
            return attempt()  # Setting up the retries costs more than a local call does.
        except Exception as error:
            if not passes(error):
                raise
            time.sleep(_asked_pause(error))
        import tenacity

        backoff = tenacity.wait_exponential_jitter(FIRST_PAUSE_SECONDS, 10, 2, FIRST_PAUSE_SECONDS)

        def pause(state: Any) -> float:
            return max(backoff(state), _asked_pause(state.outcome.exception()))

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(passes),
            stop=tenacity.stop_after_attempt(ATTEMPTS - 1),
            wait=pause,
            reraise=True,
        )(attempt)
    except (RaySafeError, MemoryError):
        raise
    except Exception as error:  # Each store's client has error types of its own.
        raise file_error(action, path, error) from None


def file_error(action: str, path: str, error: Exception) -> FileError:
    kind = MissingFileError if isinstance(error, FileNotFoundError) else FileError
    cause = " ".join(redact(str(error)).split()) or type(error).__name__
    return kind(printable(f"Cannot {action} {redact(path)}: {cause}", 800))


def is_transient(error: BaseException | None, path: str, patterns: Sequence[str]) -> bool:
    """`patterns` are the user's own, from `DataContext.retried_io_errors`."""
    if error is None or isinstance(error, RaySafeError | FileNotFoundError | PermissionError):
        return False
    text = str(error).replace(path, "")
    if _DENIED.search(text):
        return False
    return (
        _status(error) in _STATUSES
        or any(kind.__name__ in _TRANSIENT_CLASSES for kind in type(error).__mro__)
        or bool(_TRANSIENT.search(text))
        or any(_matches(pattern, text) for pattern in patterns)
        or is_transient(error.__cause__, path, patterns)
    )


def _status(error: BaseException) -> object:
    reply = getattr(error, "response", None)
    if isinstance(reply, dict):  # botocore
        return reply.get("ResponseMetadata", {}).get("HTTPStatusCode")
    status = getattr(error, "status", None) or getattr(error, "status_code", None)
    return status or getattr(reply, "status_code", None)  # The last is Hugging Face's.


def _asked_pause(error: BaseException) -> float:
    """The seconds that a reply asks for, in `Retry-After` or, at Hugging Face, in `RateLimit`."""
    headers = getattr(getattr(error, "response", error), "headers", None) or {}
    text, seconds = headers.get("Retry-After", "").strip(), 0.0
    if text.isdecimal():
        seconds = float(text)
    elif date := parsedate_tz(text):
        seconds = mktime_tz(date) - time.time()
    elif _status(error) == 429 and (reset := re.search(r";t=(\d+)", headers.get("RateLimit", ""))):
        seconds = float(reset[1])
    return min(max(seconds, 0), _LONGEST_PAUSE_SECONDS)


def _matches(pattern: str, text: str) -> bool:
    """Ray reads each of its `retried_io_errors` as a substring or a regular expression."""
    try:
        return pattern in text or re.search(pattern, text) is not None
    except re.error:
        return False
