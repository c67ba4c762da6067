"""`predict`, from Python and from the command line."""

import csv
import io
import json
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pydicom
import pytest
from helpers import LUNGLENS, dicom, encoded, program, records, run, saved

import lunglens
from lunglens.images import decoders
from lunglens.model.folder import SHIPPED


@pytest.fixture
def films(tmp_path, chest):
    folder = tmp_path / "films"
    folder.mkdir()
    (folder / "a.png").write_bytes(encoded(chest))
    (folder / "b.png").write_bytes(b"")
    (folder / "c.png").write_bytes(encoded(np.zeros((300, 300), np.uint8)))
    return folder


def test_python_and_the_command_give_the_same_records(model, films):
    printed = records(run("predict", films, "--format", "jsonl", status=1))
    assert [record["status"] for record in printed] == ["ok", "error", "unsuitable"]
    assert printed == [result.to_dict() for result in model.predict_many([films])]
    assert sum(printed[0]["probabilities"].values()) == pytest.approx(1)


def test_every_kind_of_source_gives_one_answer(model, rg1):
    with open(rg1, "rb") as file:  # noqa: PTH123
        sources = [rg1, file.read(), pydicom.dcmread(rg1)]
    assert len({result.positive_probability for result in model.predict_many(sources)}) == 1


def test_the_table_carries_the_notice_once(films):
    table = run("predict", films / "a.png", films / "c.png").stdout
    assert table.count("not a cleared medical device") == 1
    assert "Not analysed" in table
    assert "healthy" not in table


def test_a_name_stays_text_in_csv_and_on_a_terminal(films):
    name = '=cmd|"x",\x1b[2J.png'
    (films / "a.png").rename(films / name)
    run("predict", name, "--out", "out.csv", cwd=films)
    (row,) = csv.DictReader(io.StringIO((films / "out.csv").read_text()))
    assert row["source"] == f"'{name}"
    assert 0 < float(row["probability_pneumonia"]) < 1
    assert "\x1b" not in run("predict", name, cwd=films).stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model", "nowhere"], "not a finished model folder"),
        (["--prevalence", "5"], "between 0 and 1"),
        (["--report", "a.png"], "holds no earlier results"),
        (["--out", "a.xlsx"], "which spreadsheets open"),
        (["--out", "a.html"], "give --report"),
        (["--out", "a.html", "--report", "a.html"], "same file"),
        (["--format", "xml"], "xml"),
    ],
)
def test_wrong_calls_exit_with_2_and_lose_nothing(films, arguments, cause):
    before = (films / "a.png").read_bytes()
    assert cause in run("predict", "c.png", *arguments, status=2, cwd=films).stderr
    assert (films / "a.png").read_bytes() == before


def test_an_empty_folder_is_not_silence(tmp_path):
    assert "no films" in run("predict", tmp_path, status=2).stderr


def test_the_batch_goes_on_when_a_decoder_crashes(films, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import os, sys\n"
        "sys.addaudithook(lambda e, a: e == 'open' and str(a[0]).endswith('c.png') and os.abort())"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    paths = [films / name for name in ["a.png"] * 40 + ["c.png", "a.png"]]
    printed = records(run("predict", *paths, "--format", "jsonl", status=1, env=environment))
    assert [record["status"] for record in printed] == ["ok"] * 40 + ["error", "ok"]
    assert "crashed" in printed[40]["reason"]


def test_a_killed_helper_costs_no_film(model, chest):
    model.predict(chest)
    for helper in decoders._idle:
        helper.send_signal(signal.SIGKILL)
    assert model.predict(chest).status == "ok"


def test_relative_paths_follow_the_working_folder(model, films, monkeypatch):
    model.predict(films / "a.png")
    monkeypatch.chdir(films)
    assert model.predict("a.png").status == "ok"


def test_predict_many_streams(model, chest):
    endless = iter(lambda: encoded(chest[::4, ::4]), None)
    assert next(model.predict_many(endless)).status == "ok"


def test_prevalence_moves_probabilities_and_no_label(model, opacity, chest):
    rare = lunglens.load_model(prevalence=0.05)
    for film in (opacity, chest):
        before, after = model.predict(film), rare.predict(film)
        assert (after.label, after.uncertain) == (before.label, before.uncertain)
        odds = before.probabilities["pneumonia"] / before.probabilities["normal"] / 19
        assert after.positive_probability == pytest.approx(odds / (1 + odds))


def test_an_age_outside_the_validated_range_is_uncertain(model, chest):
    newborn, child = (model.predict(dicom(chest, PatientAge=age)) for age in ("003W", "004Y"))
    assert newborn.uncertain
    assert any("age" in doubt for doubt in newborn.doubts)
    assert not any("age" in doubt for doubt in child.doubts)


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("model.json", lambda content: content.replace(b'"format": 1', b'"format": 9'), "upgrade"),
        ("model.json", lambda content: content[:50], "damaged"),
        ("features.onnx", lambda content: content[:5000], "cannot be loaded"),
    ],
)
def test_a_bad_model_folder_is_named(tmp_path, name, change, cause):
    folder = shutil.copytree(SHIPPED, tmp_path / "model")
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(lunglens.LunglensError, match=cause):
        lunglens.load_model(folder)


def test_the_shipped_folder_is_small_and_holds_no_paths():
    contents = [path.read_bytes() for path in SHIPPED.iterdir()]
    assert sum(map(len, contents)) <= 60e6
    assert not any(b"site-packages" in content or b".jpeg" in content for content in contents)


def test_predict_attempts_no_connection(tmp_path, chest):
    # A bare environment: CI's variables would silence ONNX Runtime's telemetry by themselves.
    (home := tmp_path / "home").mkdir()
    film, trace = saved(dicom(chest), tmp_path / "film"), tmp_path / "trace"
    script = f"import lunglens, time; lunglens.load_model().predict({str(film)!r}); time.sleep(12)"
    for command in ([*LUNGLENS, "predict", film], [sys.executable, "-c", script]):
        calls = "trace=connect,sendto,sendmsg,sendmmsg,listen,execve"
        watch = [program("strace"), "-f", "-e", calls, "-o", trace]
        subprocess.run([*watch, *command], env={"HOME": str(home)}, check=True, capture_output=True)
        assert "decoder_process" in trace.read_text()
        assert "AF_INET" not in trace.read_text()
    assert not any(home.iterdir())


def test_originals_and_their_small_copies_agree(model, data):
    originals = [*data.glob("kermany-originals/*/*"), *data.glob("rsna-dicom/*")]
    copies = [
        data / "rsna" / "images" / f"{path.stem}.jpg"
        if path.suffix == ".dcm"
        else data / "kermany" / "train" / path.parent.name / path.name
        for path in originals
    ]
    pairs = list(zip(model.predict_many(originals), model.predict_many(copies), strict=True))
    assert len(pairs) == 56
    assert sum(original.label != copy.label for original, copy in pairs) <= 1


def test_json_is_chosen_by_the_output_file(films):
    run("predict", films / "a.png", "--out", films / "new" / "out.jsonl")
    assert json.loads((films / "new" / "out.jsonl").read_text())["status"] == "ok"


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.txt", "a.html"])
def test_only_earlier_results_are_replaced(films, tmp_path_factory, name):
    out = tmp_path_factory.mktemp("out") / name
    command = ["predict", films / "a.png", "--report" if name == "a.html" else "--out", out]
    run(*command)
    run(*command)
    out.write_text("image,label\n")
    run(*command, status=2)
    assert out.read_text() == "image,label\n"
