"""Training, end to end, on a few real films."""

import json
import subprocess
import time
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import LUNGLENS, class_folders, run

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.images.geometry import Box
from lunglens.images.views import View
from lunglens.model.preprocessing import Preprocessing
from lunglens.model.runtime import Graph
from lunglens.training import augment, films
from lunglens.training.cache import Cache
from lunglens.training.distillation import Distillation
from lunglens.training.loop import Position, Schedule, fit
from lunglens.training.quantization import to_int8
from lunglens.training.recipe import load_recipe
from lunglens.training.stages.classifying import read_weights
from lunglens.training.starting import start
from lunglens.training.train import train

TINY = ["classify.pretrained=false", "classify.size=64", "classify.schedule.epochs=8"]


@pytest.fixture(scope="module")
def folder(children, tmp_path_factory):
    ill = children["bacterial"][:20] + children["viral"][:20]
    return class_folders(tmp_path_factory.mktemp("films"), NORMAL=children["normal"], PNEUMONIA=ill)


def test_a_killed_run_resumes_to_the_same_model(folder, tmp_path, rg1, chest):
    def command(out, *more):
        changes = [part for change in (*TINY, *more) for part in ("--set", change)]
        return ["train", str(folder), "--quick", "--out", str(tmp_path / out), *changes]

    with subprocess.Popen([*LUNGLENS, *command("killed")], stderr=subprocess.DEVNULL) as process:
        while not list(tmp_path.glob("killed/.unfinished/*.checkpoint")):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    assert "other data or settings" in run(*command("killed", "seed=1"), status=2).stderr
    assert "Resuming at step" in run(*command("killed")).stderr
    run(*command("whole"))
    killed, whole = (lunglens.load_model(tmp_path / name) for name in ("killed", "whole"))
    assert killed.predict(rg1) == whole.predict(rg1)
    assert killed.predict(255 - chest).status == "unsuitable"
    assert "already holds a finished model" in run(*command("whole"), status=2).stderr

    contents = b"".join(path.read_bytes() for path in killed.folder.iterdir())
    assert not any(private in contents for private in (bytes(folder), b"person1", b"site-packages"))

    run(
        "evaluate",
        folder,
        "--model",
        killed.folder,
        "--split",
        "test",
        "--explained",
        0,
        "--out",
        tmp_path,
    )
    assert json.loads((tmp_path / "metrics.json").read_text())["overlap"] == {
        "trained": 0,
        "calibrated": 0,
    }


def test_fine_tuning_to_three_classes(model, folder, children, tmp_path):
    recipe = load_recipe("default", ["fine_tune", "quick"], ["classify.int8=true"])
    train([load_dataset(folder, label_column="cause")], recipe, tmp_path / "model", model.folder)
    tuned = lunglens.load_model(tmp_path / "model")
    assert (tuned.spec.classes, tuned.spec.positive) == (
        ("bacterial", "normal", "viral"),
        ("bacterial", "viral"),
    )
    ill = [result for result in tuned.predict_many(children["viral"][20:]) if result.positive]
    assert len(ill) >= 14
    assert all("no guide to antibiotics" in result.summary for result in ill)
    assert any(result.regions for result in ill)  # from the class map, since there were no boxes
    assert (tuned.folder / "anatomy.onnx").read_bytes() == (
        model.folder / "anatomy.onnx"
    ).read_bytes()


def test_a_mistyped_label_stops_the_run(children, tmp_path):
    classes = {"normal": children["normal"], "pneumonia": children["viral"]}
    data = load_dataset(
        class_folders(tmp_path / "films", **classes, pnuemonia=children["bacterial"][:1])
    )
    with pytest.raises(lunglens.LunglensError, match="--map LABEL="):
        train([data], load_recipe("default"), tmp_path / "model")
    with pytest.raises(lunglens.LunglensError, match="--map 'pnuemonia=CLASS'"):
        train([data], load_recipe("default"), tmp_path / "model", positive=["pneumonia"])
    assert not (tmp_path / "model").exists()


def test_films_are_decoded_once(folder, tmp_path, monkeypatch):
    settings = Preprocessing(view_size=224, input_size=224)
    first = films.take_in([load_dataset(folder)], settings, Cache(tmp_path), seed=0)
    monkeypatch.setattr(films, "decode", None)
    assert films.take_in([load_dataset(folder)], settings, Cache(tmp_path), seed=0) == first


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("nonesuch", "seed=1", "no recipe 'nonesuch'"),
        ("default", "epochs=3", "classify.schedule.epochs"),
        ("default", "classify.schedule.epochs=0", ">= 1"),
        ("default", "clasify.size=3", "clasify"),
        ("default", "seed", "KEY=VALUE"),
        ("default", "suppress.coarse=false", "does not have"),
        ("default", "calibrate=off", "must end with"),
        ("xccnet+nonesuch", "seed=1", "no preset 'nonesuch'"),
        ("xccnet", "enhance.method=blur", "blur"),
        ("xccnet", "suppress.pairs=nowhere.csv", "nowhere.csv is no file"),
        ("xccnet", "xccnet.clip=typo", "no backbone named 'typo'"),
    ],
)
def test_wrong_settings_are_named(name, change, cause):
    with pytest.raises(lunglens.LunglensError, match=cause):
        load_recipe(name, changes=[change])


def test_a_preset_says_what_it_replaces_in_one_s_own_recipe(tmp_path, caplog):
    (path := tmp_path / "mine.toml").write_text("[classify]\nschedule.epochs = 9\n[calibrate]\n")
    load_recipe(str(path), ["quick"])
    assert "quick replaces classify.schedule.epochs" in caplog.text


def test_a_recipe_file_needs_only_what_it_changes(tmp_path):
    (path := tmp_path / "mine.toml").write_text("[classify]\nsize = 96\n[calibrate]\n")
    resolved = load_recipe(str(path), ["quick"], ["classify.balance=false"]).resolved()
    assert (resolved["name"], resolved["most_films"]) == ("mine", 320)
    assert (resolved["classify"]["size"], resolved["classify"]["balance"]) == (96, False)


def test_augmentation_cuts_where_prediction_cuts(chest):
    view, box = View(chest[:920:4, ::4]), Box(0.1, 0.2, 0.8, 0.9)
    warped = augment.warp(view.pixels, augment.plain_cut(box), 160)
    assert np.abs(warped.astype(float) - view.cut(box, 160).pixels).mean() < 0.5


@pytest.mark.parametrize("kernel", [3, 7])
def test_int8_keeps_a_stem_s_answers(kernel):
    torch.manual_seed(0)
    stem = torch.nn.Sequential(torch.nn.Conv2d(1, 16, kernel, stride=2, padding=kernel // 2))
    images = torch.randn(16, 1, 32, 32)
    found = Graph(to_int8(stem, images, ["maps"]))({"image": images.numpy()})["maps"]
    assert np.abs(found - stem(images).detach().numpy()).mean() < 0.02


class Overshoot:
    """Training pulls the weight to 10, and validation likes it best at 1."""

    def draws(self, epoch):
        return range(8)

    def example(self, draw):
        return {"x": np.ones(1, np.float32)}

    def loss(self, network, batch, position):
        return (network(batch["x"]) - 10).square().mean()

    def validation_loss(self, network, device):
        return abs(network.weight.item() - 1)


def test_the_loop_stops_early_and_keeps_the_best_epoch(tmp_path):
    network = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(network.weight)
    schedule = Schedule(epochs=100, batch_size=4, learning_rate=0.1, patience=3, precision="fp32")
    position = fit(network, Overshoot(), schedule, tmp_path / "checkpoint")
    assert position.step == 2 * (position.best_epoch + 3)
    assert network.weight.item() == pytest.approx(1, abs=0.11)


def test_the_running_mean_lags_behind_the_weights(tmp_path):
    class Climb(Overshoot):
        def validation_loss(self, network, device):
            return -network.weight.item()

    reached = []
    for average in (0, 1):
        network = torch.nn.Linear(1, 1, bias=False)
        torch.nn.init.zeros_(network.weight)
        schedule = Schedule(epochs=20, batch_size=4, decay="none", average=average)
        fit(network, Climb(), schedule, tmp_path / str(average))
        reached.append(network.weight.item())
    assert reached[1] == pytest.approx(reached[0] / 2, rel=0.05)


def test_a_pupil_follows_its_teacher_over_the_label():
    pupil, labels = torch.nn.Parameter(torch.zeros(1, 2)), torch.zeros(4, dtype=torch.long)
    opacity, taught = torch.nn.Parameter(torch.zeros(4, 1, 2, 2)), torch.full((4, 1, 6, 6), -9.0)
    taught[..., :3] = 9  # the left half is opaque
    run = SimpleNamespace(teachers=[lambda _: (torch.tensor([[0.0, 6.0]] * 4), taught)], split=list)
    run.preprocessor = SimpleNamespace(settings=Preprocessing(view_size=32, input_size=32))
    task = Distillation(run, balance=True, augmented=True, label_smoothing=0)
    batch = {"image": torch.randn(4, 1, 8, 8), "label": labels}
    batch |= {"opacity": torch.zeros(4, 1, 4, 4), "unboxed": torch.ones(4, dtype=torch.bool)}
    task.loss(lambda _: (pupil.expand(4, 2), opacity), batch, Position()).backward()
    assert pupil.grad[0, 1] < 0
    assert (opacity.grad[..., 0] < 0).all()
    assert (opacity.grad[..., 1] > 0).all()


def test_distilling_leaves_only_the_small_network(folder, tmp_path):
    changes = ['teach.backbones=["test_vit"]', "teach.pretrained=false", "teach.size=64"]
    changes += ["teach.enlarged=64", "classify.backbone=test_resnet", *TINY[:2]]
    train([load_dataset(folder)], load_recipe("distilled", ["quick"], changes), tmp_path)
    weights = read_weights(tmp_path)
    assert "features.backbone.layer4.0.conv1.weight" in weights
    assert not any("attn" in name for name in weights)


def test_fine_tuning_keeps_the_model_s_network_and_lets_it_teach(folder, tmp_path, model):
    earlier = model.spec.recipe["classify"]
    kept = load_recipe("default", base=model.folder).resolved()["classify"]
    assert (kept["backbone"], kept["size"]) == (earlier["backbone"], earlier["size"])
    changes = ['teach.backbones=["test_vit"]', "teach.pretrained=false", "teach.size=64"]
    changes += ["teach.enlarged=64", "teach.schedule.epochs=1", "variations=1"]
    recipe = load_recipe("distilled", ["quick"], changes, model.folder)
    with start([load_dataset(folder)], recipe, tmp_path, model.folder) as begun:
        recipe.stages["segment"].transform(begun)
        recipe.stages["teach"].fit(begun)
    assert len(begun.teachers) == 2
    assert begun.teachers[0].head.bias.equal(read_weights(model.folder)["head.bias"])
