"""Training in several processes, as `torchrun` and `accelerate launch` start them.

Every process runs the recipe, and takes its share of each batch. The first one's results count.
"""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TypeVar

import torch
from accelerate import PartialState
from accelerate.utils import broadcast_object_list, gather_object

Value = TypeVar("Value")

LONGEST_WAIT = timedelta(days=1)  # one host may find in its cache what another has to prepare


def is_first() -> bool:
    return bool(PartialState().is_main_process)


def from_first(value: Value) -> Value:
    """Give every process the first one's value."""
    shared: Value = broadcast_object_list([value])[0]
    return shared


def in_all(condition: bool) -> bool:
    return all(gather_object([condition]))


@contextmanager
def own_folder(out: Path) -> Iterator[Path]:
    """Join the team. Give the first process `out`, and each other one a folder that is dropped."""
    team = PartialState(cpu=not torch.accelerator.is_available(), timeout=LONGEST_WAIT)
    if team.is_main_process:
        yield out
    else:
        logging.getLogger("lunglens").setLevel(logging.ERROR)
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder)
