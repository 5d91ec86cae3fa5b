"""Run one measurement in a child process, which is ended before it can exhaust the machine."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from typing import Any

import psutil

_RESERVED_BYTES = 3 << 30
_MARK = "RESULT "
LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}


def hand_back(result: dict[str, Any]) -> None:
    """The child's side."""
    print(f"\n{_MARK}{json.dumps(result)}", flush=True)


def isolated(module: str, *arguments: object, most_seconds: int = 400) -> dict[str, Any]:
    """What the module hands back, or `{"failed": why}`."""
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryFile("w+") as log:
        child = psutil.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            env=os.environ | LOOPBACK | {"RAYSAFE_CACHE_DIR": cache},
            stdout=log,
            stderr=subprocess.STDOUT,
        )
        ended = _wait(child, most_seconds)
        log.seek(0)
        lines = log.read().splitlines()
    for line in lines:
        if line.startswith(_MARK):
            return dict(json.loads(line.removeprefix(_MARK)))
    errors = [line for line in lines if "Error" in line or "Invalid" in line or "Exception" in line]
    return {"failed": ended or (errors or lines or ["crashed"])[-1][:300]}


def _wait(child: psutil.Popen, most_seconds: int) -> str | None:
    deadline = time.monotonic() + most_seconds
    try:
        while child.poll() is None:
            if psutil.virtual_memory().available < _RESERVED_BYTES:
                return "out of memory"
            if time.monotonic() > deadline:
                return f"over {most_seconds} s"
            time.sleep(0.2)
        return None
    finally:
        if child.poll() is None:
            for process in [*child.children(recursive=True), child]:
                with contextlib.suppress(psutil.Error):
                    process.kill()
            child.wait()
