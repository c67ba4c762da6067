"""The two systems on frozen backbones, against timm, PyTorch and scikit-learn."""

import csv
import json

import numpy as np
import pytest
import timm
import torch
from helpers import class_folders, records, run
from scipy.special import softmax
from sklearn.metrics import average_precision_score, roc_auc_score

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.evaluation.evaluate import evaluate
from lunglens.explain import explain, methods_of
from lunglens.images.views import standardize
from lunglens.model import folder as files
from lunglens.model.runtime import Graph
from lunglens.networks import ensemble, pooled
from lunglens.reports.evaluation_report import write_evaluation
from lunglens.training import kept
from lunglens.training.backbones import create_frozen
from lunglens.training.branches import CachedBranches
from lunglens.training.cache import Cache
from lunglens.training.compare import expand_studies
from lunglens.training.export import to_onnx
from lunglens.training.recipe import load_recipe
from lunglens.training.search import learners
from lunglens.training.search.search import Features, Search
from lunglens.training.stages.classifying import read_weights
from lunglens.training.train import train

BACKBONES = ["test_resnet@96", "test_convnext@64"]
TINY = [f"extract.backbones={json.dumps(BACKBONES)}", "extract.pretrained=false"]
TINY += ["extract.views=2"]


@pytest.fixture(scope="module")
def films(children, tmp_path_factory):
    return load_dataset(class_folders(tmp_path_factory.mktemp("films"), **children))


def trained(films, recipe, out, *changes, base=None):
    train([films], load_recipe(recipe, ["quick"], [*TINY, *changes]), out, base)
    return lunglens.load_model(out)


@pytest.fixture(scope="module")
def transformer(films, tmp_path_factory):
    return trained(films, "ensemble-transformer", tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("shift", [0, 1])
def test_masked_attention_is_swin_s(shift):
    torch.manual_seed(0)
    ours = ensemble.SwinBlock(16, heads=4, shift=shift).eval()
    torch.nn.init.normal_(ours.attention.bias)
    theirs = timm.models.swin_transformer.SwinTransformerBlock(
        16, (4, 4), num_heads=4, window_size=2, shift_size=shift
    ).eval()
    theirs.attn.relative_position_bias_table = ours.attention.bias
    theirs.norm1, theirs.attn.qkv = ours.norm, ours.attention.qkv
    theirs.attn.proj, theirs.norm2, theirs.mlp = ours.attention.project, ours.mlp[0], ours.mlp[1:]
    tokens = torch.randn(3, 16, 16)
    expected = theirs(tokens.view(3, 4, 4, 16)).flatten(1, 2)
    assert torch.allclose(ours(tokens)[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "shape"),
    [("inception_v3", (2048, 8, 8)), ("densenet121@64", (1024, 2, 2)), ("test_vit@64", (64, 4, 4))],
)
def test_each_backbone_has_its_own_size(name, shape):
    assert create_frozen(name, pretrained=False)(torch.randn(1, 1, 224, 224)).shape[1:] == shape


def test_the_exported_transformer_agrees_with_pytorch(transformer, chest):
    examination, maps = transformer.read(chest).examination, []
    image = torch.tensor(standardize(examination.crop.pixels)[None])
    for name in BACKBONES:
        torch.manual_seed(0)
        maps.append(create_frozen(name, pretrained=False)(image).requires_grad_())
    head = ensemble.Transformer([m.shape[1:] for m in maps], 3, heads=8, width=64).eval()
    head.load_state_dict(read_weights(transformer.folder))
    logits = head(*maps)[0]
    assert examination.logits == pytest.approx(logits.detach().numpy(), abs=1e-3)

    ill = torch.tensor(transformer.positive)
    slopes = torch.autograd.grad(logits[ill].logsumexp(0) - logits[~ill].logsumexp(0), maps)
    weights = transformer.network.channel_weights(examination.maps, transformer.positive)
    for found, slope in zip(weights.values(), slopes, strict=True):
        expected = slope[0].sum((1, 2)).numpy()
        assert found == pytest.approx(expected, abs=0.01 * float(np.abs(expected).max()))


def test_the_command_shows_attention(transformer, model, rg1, tmp_path):
    command = ["explain", rg1, "--method=attention", "--out", tmp_path]
    (record,) = records(run(*command, "--model", transformer.folder))
    endings = {name.partition(".attention")[2] for name in record["explanation"]["files"]}
    assert endings == {".png", ".npy", ".segments.png", ".positions.png", ".matrix.png"}
    assert "no guide to antibiotics" in record["caution"]
    with pytest.raises(lunglens.LunglensError, match="no method 'attention'"):
        explain(model, model.read(rg1).examination, "attention")


def test_three_classes_are_averaged_as_scikit_learn_does(transformer, films, tmp_path):
    result = evaluate(transformer, films, None)
    truth, chances = (
        np.column_stack([getattr(question, part) for question in result.by_class.values()])
        for part in ("truth", "chance")
    )
    for average, found in result.metrics["averages"].items():
        assert found["auc"] == pytest.approx(roc_auc_score(truth, chances, average=average))
        expected = average_precision_score(truth, chances, average=average)
        assert found["average_precision"] == pytest.approx(expected)
        assert found["intervals"]["auc"][0] < found["auc"] < found["intervals"]["auc"][1]
    write_evaluation(result, tmp_path, images=False)
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("ROC by class", "micro", "no guide to antibiotics"))


def test_other_heads_reuse_the_features(transformer, films, chest, tmp_path, monkeypatch):
    monkeypatch.setattr(kept, "show", None)
    plain = trained(films, "ensemble-transformer+plain", tmp_path / "plain")
    searched = trained(films, "edlnet", tmp_path / "searched")
    neighbours = trained(films, "edlnet", tmp_path / "knn", 'edlnet.classifiers=["knn"]')
    tuned = trained(films, "ensemble-transformer", tmp_path / "tuned", base=transformer.folder)
    for model in (plain, searched, neighbours, tuned):
        examination = model.read(chest).examination
        for method in methods_of(model):
            heats = [explain(model, examination, method, None, 64).heat]
            assert np.isfinite(heats).all()
            assert np.shape(heats) == (1, 128, 128)
    assert "holds patients' features" in (neighbours.folder / "card.md").read_text()
    assert "holds patients' features" not in (plain.folder / "card.md").read_text()
    table = list(csv.DictReader((searched.folder / "search.csv").open()))
    assert [row["phase"][0] for row in table] == list("bbbssssccccc")
    best = max(table[-5:], key=lambda row: row["auc"])
    assert searched.spec.chosen.endswith(f"classifier {best['classifier']}")
    with pytest.raises(lunglens.LunglensError, match="no weights to fine-tune"):
        trained(films, "edlnet", tmp_path / "again", base=searched.folder)


def test_cached_branches_give_the_whole_graph_s_maps(transformer):
    joined = files.read_file(transformer.folder, files.FEATURES)
    image = {"image": np.random.default_rng(0).normal(size=(1, 1, 128, 128)).astype("f")}
    found = CachedBranches(joined, Cache())(image)
    for name, expected in Graph(joined)(image).items():
        assert found[name] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "classes"), [*((name, 3) for name in learners.KINDS), ("svm", 2), ("dense", 2)]
)
def test_exported_classifiers_agree_with_scikit_learn(name, classes):
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=200)
    rows = (rng.normal(size=(200, 6)) + labels[:, None] * rng.normal(size=6)).astype("f")
    fitted = learners.fit_classifier(name, rows[:60], labels[:60], seed=0)
    decide = learners.as_module(name, fitted, rows[:60], labels[:60])
    head = pooled.PooledHead(np.arange(6), np.zeros(6), np.ones(6), decide)
    graph = Graph(to_onnx(head, {"maps": torch.randn(2, 6, 3, 3)}, ["logits"], any_size=True))
    logits = graph({"maps": rows[60:, :, None, None]})["logits"]
    if name == "svm":
        found = logits[:, 1] if classes == 2 else logits
        assert found == pytest.approx(fitted.decision_function(rows[60:]), abs=1e-4)
        return
    chances = {"dense": softmax(logits, 1), "bayes": softmax(6 * logits, 1)}
    found = chances.get(name, np.exp(logits) - pooled.VOTE_FLOOR)
    assert found == pytest.approx(fitted.predict_proba(rows[60:]), abs=1e-4)


@pytest.mark.parametrize("selector", ["anova", "rfe", "forest"])
def test_selection_finds_the_telling_features(selector):
    rng = np.random.default_rng(0)
    labels, rows = rng.integers(2, size=300), rng.normal(size=(300, 40))
    rows[:, [3, 17]] += 2 * labels[:, None]
    assert learners.select(selector, rows, labels, 2, seed=0).tolist() == [3, 17]


def test_the_search_is_not_fooled_by_noise_or_by_patients():
    """Selecting outside the folds, or splitting a patient, would score near 1 here."""
    rng = np.random.default_rng(0)
    patients = np.arange(60).repeat(3)
    features = rng.normal(size=(60, 1, 1500))[patients] + rng.normal(0, 0.1, (180, 1, 1500))
    search = Search(Features({"noise": features.astype("f")}, patients % 2, patients), 20, 3, 0)
    search.run(True, ["anova"], ["svm", "knn"])
    assert max(trial.auc for trial in search.trials) < 0.7


def test_every_study_and_paper_preset_loads():
    studies = ["ensemble-ladder", "ensemble-others", "ensemble-heads", "edlnet-ladder"]
    for name in expand_studies([*studies, "edlnet+paper", "ensemble-transformer+paper"]):
        assert "extract" in load_recipe(name).stages


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("extract=off", "must end with"),
        ("ensemble.heads=7", "do not divide"),
        ('extract.backbones=["vgg16@big"]', "size after @"),
        ('extract.backbones=["vgg16", "vgg16"]', "twice"),
    ],
)
def test_wrong_settings_are_named(change, cause):
    with pytest.raises(lunglens.LunglensError, match=cause):
        load_recipe("ensemble-transformer", changes=[change])
