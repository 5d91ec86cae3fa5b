"""A training loop that notes its batches, saves its state after each, and may be killed.

python train.py CORPUS OUT RANK RANKS BATCHES_BEFORE_THE_KILL
"""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from torchdata.stateful_dataloader import StatefulDataLoader

from raysafe import Corpus
from raysafe.torch import Stream

if __name__ == "__main__":
    out, rank, ranks, left = Path(sys.argv[2]), *map(int, sys.argv[3:])
    meeting = f"file://{out}/meeting{left}"
    torch.distributed.init_process_group("gloo", meeting, rank=rank, world_size=ranks)
    stream = Stream(Corpus(sys.argv[1]), buffer_bytes=4000)
    loader = StatefulDataLoader(stream, batch_size=8, num_workers=2, persistent_workers=True)
    saved, first = out / f"state{rank}", 0
    if saved.exists():
        first, state = torch.load(saved)
        loader.load_state_dict(state)
    for epoch in range(first, 2):
        stream.set_epoch(epoch)
        for batch in loader:
            with open(out / f"batches{rank}", "a") as log:
                print(json.dumps([epoch, batch["id"].tolist()]), file=log)
            torch.save((epoch, loader.state_dict()), saved)
            torch.distributed.barrier()  # Ranks with unequal numbers of batches would hang here.
            if not (left := left - 1):
                os.killpg(0, signal.SIGKILL)
