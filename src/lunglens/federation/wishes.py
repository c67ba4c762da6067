"""What a user may ask of a federation's plan."""

from dataclasses import dataclass
from typing import Literal

Strategy = Literal["fedavg", "fedprox"]


@dataclass(frozen=True)
class Wishes:
    """None leaves it to the recipe or to the number of sites."""

    rounds: int | None = None
    epochs: int | None = None
    strategy: Strategy = "fedavg"
    mu: float = 0.01
    live_norms: float = 0.8
    server_sees_updates: bool = False
    epsilon: float | None = None
    quorum: int | None = None
    deadline: float = 3600.0
