"""Time a recipe on frozen backbones, beside running those backbones in every epoch."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import typer
from accelerate import PartialState

from lunglens.model.folder import read_spec
from lunglens.training.backbones import create_frozen
from lunglens.training.loop import PASS_BATCH, autocast

EPOCHS = 20
TIMED_BATCHES = 4


def train(data: Path, recipe: str, films: int, scratch: Path) -> float:
    """Time the whole command: imports, reading, exporting and calibrating too."""
    changes = [f"most_films={films}", f"ensemble.schedule.epochs={EPOCHS}"]
    changes += [f"ensemble.schedule.patience={EPOCHS}"]
    command = [sys.executable, "-m", "lunglens", "train", data, "--recipe", recipe]
    command += ["--out", scratch / recipe, *(f"--set={change}" for change in changes)]
    start = time.perf_counter()
    environment = os.environ | {"LUNGLENS_CACHE": str(scratch / "cache")}
    subprocess.run(command, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


@torch.no_grad()
def seconds_a_film(backbones: list[str]) -> float:
    """Time the forward passes alone, and all in bf16 if there is any: both favour the baseline."""
    device = PartialState().device
    networks = [create_frozen(name, pretrained=True).to(device) for name in backbones]
    networks = [network.to(memory_format=torch.channels_last) for network in networks]
    images = torch.randn(PASS_BATCH, 1, 224, 224, device=device)
    for batches in (1, TIMED_BATCHES):  # the first round warms up
        start = time.perf_counter()
        for network in networks * batches:
            with autocast(device):
                network(images).cpu()
    return (time.perf_counter() - start) / (TIMED_BATCHES * PASS_BATCH)


def main(data: Path, films: int = 800) -> None:
    with tempfile.TemporaryDirectory() as folder:
        cold = train(data, "ensemble-transformer", films, Path(folder))
        second = train(data, "ensemble-transformer+4-heads", films, Path(folder))
        spec = read_spec(Path(folder, "ensemble-transformer"))
    seen = sum(sum(part.films.values()) for part in spec.trained_on + spec.validated_on)
    baseline = EPOCHS * seen * seconds_a_film(spec.recipe["extract"]["backbones"])
    print(f"{EPOCHS} epochs on {seen} films, running the backbones in each: {baseline:.0f} s")
    print(f"From a cold cache: {cold:.0f} s, {baseline / cold:.1f}x")
    print(f"A second head: {second:.0f} s, {baseline / second:.1f}x")


if __name__ == "__main__":
    typer.run(main)
