"""Work shared between processes gives what one process gives."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time

import pytest
from helpers import LUNGLENS, class_folders, records, run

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


@pytest.fixture
def archive(children, tmp_path):
    films = class_folders(tmp_path / "archive", **children)
    (films / "normal" / "broken.png").write_bytes(b"no image")
    shutil.copyfile(children["viral"][0], films / 'a "quoted",\nname')
    return films


@pytest.mark.parametrize("name", ["results.csv", "results.jsonl"])
def test_a_killed_run_loses_and_doubles_no_film(archive, children, tmp_path, name):
    command = ["predict", archive, archive, "--out", out := tmp_path / name]
    journal = tmp_path / f".{name}.journal"
    with subprocess.Popen([*LUNGLENS, *command]) as process:
        while not journal.exists() or journal.read_bytes().count(b"\n") < 20:
            time.sleep(0.005)
        process.send_signal(signal.SIGSTOP)
        assert "another run" in run(*command, status=2).stderr
        process.kill()
    assert journal.stat().st_mode & 0o077 == 0
    with journal.open("ab") as cut_short:
        cut_short.write(b'[1, [2, 3], {"source": ')
    changed, gone = sorted((archive / "bacterial").iterdir())[:2]
    shutil.copyfile(children["normal"][0], changed)
    gone.unlink()
    assert "Resuming" in run(*command, status=1).stderr
    resumed = out.read_text()
    assert not journal.exists()
    assert "Resuming" not in run(*command, status=1).stderr
    assert sorted(resumed.splitlines()) == sorted(out.read_text().splitlines())


def test_an_archive_that_is_out_of_reach_costs_no_result(archive, tmp_path):
    out, parts = tmp_path / "results.json", [archive / "normal", archive / "viral"]
    away = parts[1].rename(tmp_path / "away")
    assert "could not be reached" in run("predict", *parts, "--out", out, status=1).stderr
    before = out.read_bytes()
    assert "left as it is" in run("predict", parts[1], "--out", out, status=2).stderr
    parts[1].mkdir()
    assert "left as it is" in run("predict", *parts, "--out", out, status=2).stderr
    assert out.read_bytes() == before
    away.rename(parts[1])
    said = run("predict", *parts, "--out", out, status=1).stderr
    assert "Resuming: 40 films" in said
    assert f"1 error; see {out}" in said
    assert len(json.loads(out.read_text())) == 81
    assert not list(tmp_path.glob(".*.journal"))


def test_results_with_an_added_column_are_not_replaced(children, tmp_path):
    run(*(command := ["predict", children["normal"][0], "--out", out := tmp_path / "results.csv"]))
    out.write_text(out.read_text().replace("label,", "label,reader,"))
    assert "no earlier results" in run(*command, status=2).stderr


def test_two_ray_workers_give_one_process_s_records(archive):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    head = [sys.executable, "-m", "ray.scripts.scripts", "start", "--head", "--block"]
    head += ["--num-cpus=2", "--node-ip-address=127.0.0.1", f"--port={port}"]
    head += ["--include-dashboard=false", "--disable-usage-stats", "--object-store-memory=80000000"]
    local = os.environ | {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    local |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "PYTHONUNBUFFERED": "1"}
    command = ["predict", archive.name, "--format=jsonl", "--prevalence=0.1"]
    options = {"status": 1, "cwd": archive.parent, "env": local, "timeout": 180}
    with subprocess.Popen(head, env=local, stdout=subprocess.PIPE, text=True) as cluster:
        try:
            assert any("runtime started" in line for line in cluster.stdout)
            spread = records(run(*command, f"--ray=127.0.0.1:{port}", **options))
        finally:
            cluster.terminate()
    assert spread == records(run(*command, **options))
