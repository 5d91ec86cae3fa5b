"""Corpora as a shuffled stream for PyTorch. No other module imports PyTorch."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import distributed
from torch.utils.data import IterableDataset, get_worker_info

from raysafe.corpus.corpus import Corpus
from raysafe.corpus.order import Seat
from raysafe.corpus.stream import BUFFER_BYTES, Mixture
from raysafe.errors import OptionError
from raysafe.options import positive_int

__all__ = ["Stream"]

_STATE_VERSION = 1
_NOT_SET = -1
_MUST_AGREE = {
    "version": "another version of raysafe",
    "data": "other data, other weights or another buffer_bytes",
    "seed": "another seed",
    "ranks": "another number of ranks",
    "workers": "another number of workers",
}


class Stream(IterableDataset):
    """The rows of one corpus or several, shuffled anew in each epoch, for a `DataLoader`.

    An epoch gives each row once across all ranks and workers, and the same number of rows to each
    rank. Its order follows from the arguments, the epoch and the number of workers.

    Args:
        corpora: A `raysafe.Corpus`, a slice of one, or a list of those.
        weights: Each corpus's share of an epoch. Default: by their lengths.
        seed: All ranks must have the same.
        buffer_bytes: About how much text each worker holds to shuffle.
        rank: Default: that of `torch.distributed`, or else 0.
        world_size: Default: that of `torch.distributed`, or else 1.

    Raises:
        OptionError: An argument is wrong.

    Examples:
        >>> stream = Stream(raysafe.Corpus("corpus/"), seed=0)
        >>> sorted(row["id"] for row in stream)
        [1, 2]
    """

    def __init__(
        self,
        corpora: Corpus | Sequence[Corpus],
        *,
        weights: Sequence[float] | None = None,
        seed: int = 0,
        buffer_bytes: int = BUFFER_BYTES,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._mixture = Mixture(corpora, weights, seed, buffer_bytes)
        self._rank = None if rank is None else positive_int("rank", rank, least=0)
        self._ranks = None if world_size is None else positive_int("world_size", world_size)
        self._seat()
        # Workers hold copies of this object, and persistent ones get no new copy.
        self._epoch = torch.tensor(_NOT_SET).share_memory_()
        self._position: dict[str, int] | None = None  # The epoch and the rows of the last pass.
        self._is_loaded = False  # The next pass goes on from that position.

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of the next pass. Call it on every rank, before each pass.

        Args:
            epoch: Its number, from 0.
        """
        self._epoch.fill_(positive_int("epoch", epoch, least=0))
        if not self._is_loaded:
            self._position = None

    def state_dict(self) -> dict[str, int]:
        """Where this worker is, as a few integers. `StatefulDataLoader` asks each worker."""
        return self._setting() | (self._position or self._start())

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Have the next pass go on from a state.

        Args:
            state: What `state_dict` has given.

        Raises:
            OptionError: The state is from other data, another seed, or other numbers of ranks or
                workers.
        """
        self._require_same(state)
        self._position, self._is_loaded = dict(state), True

    def __len__(self) -> int:
        """The rows of one rank in one epoch."""
        return self._mixture.rows_of_a_rank(self._seat().ranks)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """A loader may drop a pass unread, and so a loaded state is used up here already."""
        loaded = self._position if self._is_loaded else None
        self._position, self._is_loaded = loaded, False
        return self._rows(loaded)

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is in no process group, so it is told its rank."""
        if not _is_distributed():
            return self.__dict__
        return self.__dict__ | {"_rank": self._seat().rank, "_ranks": self._seat().ranks}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()

    def _rows(self, loaded: dict[str, int] | None) -> Iterator[dict[str, Any]]:
        """A loader may begin a pass before `set_epoch`, as its first `state_dict` does."""
        self._position = position = loaded or self._start()
        self._require_same(self._setting() | position)
        epoch, is_worker = position["epoch"], get_worker_info() is not None
        self._require_epoch(epoch)
        for row in self._mixture.rows(epoch, self._seat(), position["rows"]):
            if is_worker:  # It reads ahead, and so cannot wait for the user's first batch.
                self._require_epoch(epoch)
            position["rows"] += 1
            yield row

    def _require_epoch(self, epoch: int) -> None:
        if (asked := self._epoch.item()) not in (_NOT_SET, epoch):
            raise OptionError(
                f"This pass was begun or saved in epoch {epoch}, but set_epoch has chosen {asked}. "
                "Go on with a saved epoch, even if nothing is left of it, and call set_epoch "
                "before a loader's first state_dict."
            )

    def _start(self) -> dict[str, int]:
        return {"epoch": max(int(self._epoch), 0), "rows": 0}

    def _setting(self) -> dict[str, int]:
        worker = get_worker_info()
        return {
            "version": _STATE_VERSION,
            "data": self._mixture.fingerprint,
            "seed": self._mixture.seed,
            "ranks": self._seat().ranks,
            "workers": 0 if worker is None else worker.num_workers,
        }

    def _require_same(self, state: Mapping[str, int]) -> None:
        for key, own in self._setting().items():
            if state.get(key) != own:
                raise OptionError(
                    f"The state is from {_MUST_AGREE[key]}, so its order is not this stream's. "
                    "Make the stream and its loader as they were, or start the epoch afresh."
                )

    def _seat(self) -> Seat:
        rank, ranks = self._rank, self._ranks
        if _is_distributed():
            rank = distributed.get_rank() if rank is None else rank
            ranks = ranks or distributed.get_world_size()
        ranks = ranks or 1
        if rank is None and ranks > 1:
            raise OptionError("world_size needs rank too, unless torch.distributed is set up.")
        if (rank or 0) >= ranks:
            raise OptionError(f"rank must be below world_size, which is {ranks}, not {rank}.")
        if (worker := get_worker_info()) is None:
            return Seat(rank or 0, ranks)
        return Seat(rank or 0, ranks, worker.id, worker.num_workers)


def _is_distributed() -> bool:
    return bool(distributed.is_available() and distributed.is_initialized())
