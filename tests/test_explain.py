"""Explanations, against the grad-cam package and scikit-learn."""

import shutil

import msgspec
import numpy as np
import onnx
import pytest
import torch
from helpers import encoded, records, run
from PIL import Image
from pytorch_grad_cam import GradCAM, GradCAMPlusPlus, ScoreCAM
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import lunglens
from lunglens.explain import METHODS, explain
from lunglens.explain.lime import fit_line
from lunglens.images.reading import read_radiograph
from lunglens.images.views import standardize
from lunglens.model import folder as files
from lunglens.training.export import to_onnx
from lunglens.training.stages.classify import load_classifier


class LogOdds(torch.nn.Module):
    def __init__(self, classifier):
        super().__init__()
        self.classifier = classifier

    def forward(self, image):
        logits = self.classifier(image)[0]
        return logits - logits.flip(1)


@pytest.mark.parametrize(
    ("method", "peer", "least"),
    [
        ("gradcam", GradCAM, 0.99),
        ("gradcam++", GradCAMPlusPlus, 0.99),
        ("scorecam", ScoreCAM, 0.95),
    ],
)
def test_class_maps_agree_with_the_grad_cam_package(model, opacity, method, peer, least):
    examination = model.read(opacity).examination
    classifier = load_classifier(model.folder)
    image = torch.tensor(standardize(examination.crop.pixels)[None])
    cam = peer(LogOdds(classifier).eval(), [classifier.features.backbone.layer4])
    expected = cam(image, [lambda output: output[1]])[0]
    found = explain(model, examination, method).heat
    assert np.corrcoef(found.ravel(), expected.ravel())[0, 1] >= least


def test_limes_line_matches_scikit_learn():
    rng = np.random.default_rng(0)
    shown, scores = rng.random((200, 12)) < 0.5, rng.random(200)
    weights = np.sqrt(np.exp(-((1 - np.sqrt(shown.mean(1))) ** 2) / 0.25**2))
    assert fit_line(shown, scores) == pytest.approx(Ridge().fit(shown, scores, weights).coef_)


def test_lime_is_seeded(model, chest):
    examination = model.read(chest).examination
    first, again, other = (explain(model, examination, "lime", None, 64, s).heat for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_maps_land_on_the_films_own_pixels(model, opacity):
    pixels = np.asarray(read_radiograph(opacity, side=1024).image)
    plain, moved = (
        explain(model, model.read(film).examination).on_film(film.shape[::-1])
        for film in (pixels, np.pad(pixels, ((0, 200), (600, 0))))
    )
    assert moved[:, :590].max() == 0
    assert np.corrcoef(plain.ravel(), moved[:1024, 600:].ravel())[0, 1] > 0.95


@pytest.mark.parametrize("method", METHODS)
def test_the_command_keeps_names_and_folders(chest, tmp_path, method):
    for study in "ab":
        (tmp_path / "in" / study).mkdir(parents=True)
        (tmp_path / "in" / study / "IM000001").write_bytes(encoded(chest[::2, ::2]))
    (tmp_path / "in" / "empty.png").touch()
    arguments = ["in", "--method", method, "--samples", 32, "--out", "in/maps"]
    for _ in range(2):  # the second run must not take the first one's pictures for films
        printed = records(run("explain", *arguments, status=1, cwd=tmp_path))
        assert [record["status"] for record in printed] == ["ok", "ok", "error"]
    stem = tmp_path / "in" / "maps" / "b" / f"IM000001.{method}"
    assert np.load(f"{stem}.npy").shape == (488, 460)
    assert Image.open(f"{stem}.png").size == (460, 488)
    assert len(printed[0]["explanation"]["files"]) == (4 if method == "lime" else 2)


class Quarters(torch.nn.Module):
    """Two branches of different resolution; each of their channels sees one half of the image."""

    def forward(self, image):
        fine, coarse = (torch.nn.functional.avg_pool2d(image.abs(), step) for step in (16, 32))
        left, top = (torch.arange(8) < 4).float(), (torch.arange(4) < 2).float()[:, None]
        return torch.cat((fine * left, fine * (1 - left)), 1), torch.cat(
            (coarse * top, coarse * (1 - top)), 1
        )


class Pool(torch.nn.Module):
    def forward(self, fine, coarse):
        return torch.cat((fine.mean((2, 3)), coarse.mean((2, 3))), 1)


def two_branch_model(folder, head_kind, channel):
    """A model folder whose scikit-learn head has learnt to listen to one of four channels."""
    from skl2onnx import to_onnx as from_sklearn

    shutil.copytree(files.SHIPPED, folder)
    side = files.read_spec(folder).preprocessing.input_size
    image = torch.rand(2, 1, side, side)
    (folder / files.FEATURES).write_bytes(to_onnx(Quarters(), {"image": image}, ["fine", "coarse"]))
    maps = dict(zip(("fine", "coarse"), Quarters()(image), strict=True))
    pool = onnx.load_from_string(to_onnx(Pool(), maps, ["pooled"]))

    points = np.random.default_rng(0).uniform(0, 0.8, (600, 4)).astype(np.float32)
    if head_kind == "smooth":
        learner, options = (
            SVC(gamma=0.5).fit(points, points[:, channel] > 0.4),
            {"raw_scores": True, "zipmap": False},
        )
    else:
        learner = RandomForestRegressor(10, random_state=0).fit(
            points, points[:, [channel]] * (-1, 1)
        )
        options = None
    head = from_sklearn(
        learner, points[:1], options=options, target_opset={"": 18, "ai.onnx.ml": 3}
    )
    head.ir_version = pool.ir_version
    del head.opset_import[:]
    head.opset_import.extend([*pool.opset_import, onnx.helper.make_opsetid("ai.onnx.ml", 3)])
    scores = head.graph.output[-1].name
    head.graph.node.append(onnx.helper.make_node("Identity", [scores], ["logits"]))
    head.graph.output.append(
        onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [None, 2])
    )
    onnx.save(
        onnx.compose.merge_models(pool, head, [("pooled", "X")], outputs=["logits"]),
        folder / files.HEAD,
    )
    files.write_spec(folder, msgspec.structs.replace(files.read_spec(folder), head=head_kind))
    return lunglens.load_model(folder)


@pytest.mark.parametrize(("head_kind", "label"), [("smooth", "gradcam"), ("stepped", "ablation")])
@pytest.mark.parametrize(
    ("channel", "part"), [(1, np.s_[:, 64:]), (2, np.s_[:72])], ids=["right", "top"]
)
def test_branches_combine_under_any_head(chest, tmp_path, head_kind, label, channel, part):
    model = two_branch_model(tmp_path / "model", head_kind, channel)
    examination = model.read(chest).examination
    explanation = explain(model, examination, "gradcam", "pneumonia")
    assert explanation.method == label
    assert explanation.heat[part].sum() > 0.85 * explanation.heat.sum()
    for method in ("scorecam", "lime"):
        assert explain(model, examination, method, "pneumonia", samples=200).heat.max() == 1
