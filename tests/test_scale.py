"""Work shared between processes gives what one process gives."""

import subprocess
import sys

import pytest
from helpers import class_folders

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.training.recipe import load_recipe
from lunglens.training.train import train

# ConvNeXt has no batch norm, whose statistics differ between processes on a CPU.
TINY = ["backbone=test_convnext", "pretrained=false", "size=64", "schedule.precision=fp32"]
TINY = [f"classify.{setting}" for setting in (*TINY, "schedule.average=0.2")]


def test_two_processes_train_the_model_that_one_does(children, tmp_path):
    films = class_folders(tmp_path / "in", normal=children["normal"], pneumonia=children["viral"])
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = ["-m", "lunglens", "train", films, "--quick", "--out", tmp_path / "team"]
    done = subprocess.run(
        [*launch, *command, *(f"--set={change}" for change in TINY)], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("The model is in") == 1
    train([load_dataset(films)], load_recipe("default", ["quick"], TINY), tmp_path / "alone")
    team, alone = (lunglens.load_model(tmp_path / name) for name in ("team", "alone"))
    for film in children["bacterial"][:5]:
        found, expected = (model.read(film).examination.logits for model in (team, alone))
        assert found == pytest.approx(expected, abs=2e-3)
