"""Warn about what one task must read alone, unless enough other files keep the CPUs busy."""

import contextlib
import logging

import numpy as np

from raysafe.errors import DataError
from raysafe.framing.text import Texts
from raysafe.messages import listed
from raysafe.read.plan import START, STOP, Plan

logger = logging.getLogger("raysafe")

_LONG_TASK_BYTES = 1 << 30
_PLENTY_TASKS = 256


def warn_about_long_tasks(plan: Plan, texts: Texts) -> None:
    lengths = plan.ranges[:, STOP] - plan.ranges[:, START]
    most = max(_LONG_TASK_BYTES, lengths.sum() // _PLENTY_TASKS)
    if lengths.sum() <= most:
        return
    streams, names = plan.streams(), []
    for index in np.flatnonzero(np.bincount(streams, lengths) > most).tolist():
        file = plan.files[index]
        is_whole = file.member is not None or np.count_nonzero(streams == index) == 1
        if not is_whole and plan.rows is None:
            with contextlib.suppress(DataError):
                is_whole = not texts.glance(file).is_shared
        if is_whole:
            names.append(file.name)
    if names:
        logger.warning(
            "These files cannot be cut, so each is read on one CPU: %s. A full scan can cut "
            "arrays, gzip, and zstd of many frames.",
            listed(names, 3),
        )
