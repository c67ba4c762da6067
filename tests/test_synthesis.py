"""Synthetic films: their distance from real ones, copies of patients, and where they may go."""

import json

import cv2
import numpy as np
import pytest
from helpers import class_folders, run
from PIL import Image
from sklearn.metrics.pairwise import polynomial_kernel

from lunglens import LunglensError
from lunglens.datasets.loading import load_dataset
from lunglens.evaluation.evaluate import evaluate
from lunglens.model.folder import read_spec
from lunglens.model.preprocessing import Preprocessing
from lunglens.reports.png import save_png
from lunglens.training.cache import Cache
from lunglens.training.films import take_in
from lunglens.training.recipe import load_recipe
from lunglens.training.synthesis.copying import nearest
from lunglens.training.synthesis.quality import kid
from lunglens.training.synthesis.synthesize import synthesize
from lunglens.training.train import train


def test_kid_is_the_unbiased_mmd():
    first, second = np.random.default_rng(0).normal([[[0]], [[0.5]]], size=(2, 30, 6))
    within = [polynomial_kernel(x)[~np.eye(30, dtype=bool)].mean() for x in (first, second)]
    expected = sum(within) - 2 * polynomial_kernel(first, second).mean()
    assert kid(first, second) == pytest.approx(expected)


def test_copies_of_a_film_or_its_text_are_found(children):
    training, others = (
        [np.array(Image.open(path).convert("L")) for path in children[name]]
        for name in ("normal", "viral")
    )
    faded = (0.8 * cv2.resize(training[0], (128, 128), interpolation=cv2.INTER_AREA)).astype("u1")
    assert nearest([faded], training).whole[0] > 0.99
    assert nearest(others, training).is_copy.mean() < 0.15  # side markers match by chance

    rng = np.random.default_rng(0)
    for pair in zip(training, others, strict=True):
        name, corner = "".join(rng.choice(list("ABDEGHKMNORST"), 8)), rng.choice((2, 150))
        for film in pair:
            cv2.putText(film, name, (corner, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255,), 1)
    assert nearest(others, training).is_copy.mean() > 0.75


def test_synthetic_films_are_only_trained_on(model, children, tmp_path):
    root = class_folders(tmp_path / "test", normal=children["normal"][:3]).parent
    fake = root / "test" / "normal" / "renamed"
    save_png(np.asarray(Image.open(children["normal"][5])), fake, synthetic=True)
    dataset, settings = load_dataset(root), Preprocessing(view_size=64, input_size=64)
    assert [(f.sample.path, f.split) for f in take_in([dataset], settings, Cache(), 0)] == [
        (fake, "train")
    ]
    assert evaluate(model, dataset, "test").metrics["films"] == 3
    assert "the image is marked as synthetic" in model.predict(fake).doubts


def test_the_command_writes_a_marked_data_set(model, children, tmp_path):
    classes = {"normal": children["normal"][:25], "pneumonia": children["viral"]}
    command = ["synthesize", class_folders(tmp_path / "films", **classes), "--quick", "--count=6"]
    run(*command, "--method", "stylegan", "--out", out := tmp_path / "made")
    report, made = json.loads((out / "report.json").read_text()), load_dataset(out)
    assert report["kid"] > report["kid_of_real_films"]
    assert len(made.samples) == sum(report["films"].values()) > 0
    assert sorted(path.name for path in (out / "sheets").iterdir())[:2] == ["001.png", "002.png"]
    with pytest.raises(LunglensError, match=r"synthetic|no film could be scored"):
        evaluate(model, made, None)
    both, settings = (
        [load_dataset(tmp_path / "films"), made],
        Preprocessing(view_size=64, input_size=64),
    )
    assert any(film.identity.synthetic for film in take_in(both, settings, Cache(), seed=0))
    with pytest.raises(LunglensError, match="held out here"):
        take_in(both, settings, Cache(), seed=1)
    assert "already holds" in run(*command, "--out", out, status=2).stderr


def test_any_recipe_balances_its_classes_by_translation(children, tmp_path):
    classes = {"normal": children["normal"][:25], "pneumonia": children["viral"]}
    films = [load_dataset(class_folders(tmp_path / "films", **classes))]
    changes = ["synthesize.width=4", "synthesize.blocks=1", "synthesize.schedule.epochs=4"]
    changes += ["synthesize.schedule.learning_rate=0.01", "classify.pretrained=false"]
    recipe = load_recipe("default+cyclegan", ["quick"], [*changes, "classify.size=32"])
    report = synthesize(films, recipe, tmp_path / "made", count=4)
    assert (report["films"], report["shows_patients"]) == ({"normal": 4, "pneumonia": 4}, True)

    sheet = np.array(Image.open(tmp_path / "made" / "sheets" / "final.png"), float)
    before, after, difference = np.hsplit(sheet[:224, : 3 * 224], 3)
    assert np.abs(after - before).mean() > 0.5
    assert difference == pytest.approx((128 + 3 * (after - before)).clip(0, 255))

    train(films, recipe, tmp_path / "model")
    spec = read_spec(tmp_path / "model")
    real, made = (data.films for data in spec.trained_on)
    assert real["normal"] + made["normal"] == real["pneumonia"]
    assert [data.name for data in spec.validated_on] == ["films"]
