"""Simulated federations, end to end, on a few real films."""

import json
import shutil
from dataclasses import replace

import msgspec
import numpy as np
import pytest
from helpers import class_folders
from sklearn.feature_selection import f_classif

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.evaluation.evaluate import evaluate
from lunglens.federation.client import Client
from lunglens.federation.cutting import cut
from lunglens.federation.films import open_site, read_data
from lunglens.federation.finishing import server_learner, write_model
from lunglens.federation.grids import LocalGrid
from lunglens.federation.messages import Design, Request
from lunglens.federation.plan import make_plan
from lunglens.federation.privacy import CLIP
from lunglens.federation.server import Server
from lunglens.federation.simulation import Setting, simulate
from lunglens.federation.site import Site
from lunglens.federation.weights import Weights
from lunglens.federation.wishes import Wishes
from lunglens.images.geometry import WHOLE
from lunglens.model.folder import ANATOMY, SHIPPED, read_spec
from lunglens.training.recipe import load_recipe
from lunglens.training.stages.classify import load_classifier

CLASSES = ("normal", "pneumonia")
NAMES = ("a", "b", "c")
TINY = [
    "variations=2",
    "classify.backbone=test_resnet",
    "classify.pretrained=false",
    "classify.size=48",
    "classify.schedule.batch_size=8",
]
FROZEN = [
    'extract.backbones=["test_resnet@64", "test_convnext@32"]',
    "extract.pretrained=false",
    "extract.size=64",
    "extract.views=2",
    "edlnet.selected=24",
]


def plan_for(recipe="default", changes=TINY, sites=NAMES, base=None, classes=CLASSES, **wishes):
    loaded = load_recipe(recipe, (), changes)
    return make_plan(loaded, base, classes, (), sites, Wishes(**{"epochs": 3} | wishes))


@pytest.fixture(scope="module")
def dataset(children, tmp_path_factory):
    ill = children["bacterial"][:20] + children["viral"][:20]
    folder = tmp_path_factory.mktemp("films") / "clinic"
    return load_dataset(class_folders(folder, NORMAL=children["normal"], PNEUMONIA=ill))


@pytest.fixture
def sites_of(dataset, tmp_path):
    def sites_of(plan, data=dataset):
        run = read_data(plan, [data], tmp_path)
        parts = zip(plan.sites, cut(run.films, len(plan.sites), 0, 0), strict=True)
        runs = {name: replace(run, films=own, scratch=tmp_path / name) for name, own in parts}
        return {name: open_site(name, plan, own, [data]) for name, own in runs.items()}

    return sites_of


def server_of(plan, sites, folder, base=None):
    grid = LocalGrid({name: Client(site) for name, site in sites.items()})
    return Server(plan, server_learner(plan, folder, base), grid)


@pytest.mark.parametrize(
    ("recipe", "changes", "baselines"),
    [("default", TINY, ("alone", "pooled")), ("edlnet+published", FROZEN, ())],
)
def test_the_report_is_true_of_the_model_folder(dataset, tmp_path, recipe, changes, baselines):
    setting = Setting([dataset], 3, baselines=baselines)
    plan = plan_for(recipe, changes, setting.site_names(), epochs=2)
    simulate(plan, setting, tmp_path)
    results = json.loads((tmp_path / "federation.json").read_text())
    rows = {row["recipe"]: row for row in results["tables"]["clinic"]}
    alone = [f"{name} alone" for name in plan.sites]
    assert list(rows) == ["federated", *(["pooled", *alone] if baselines else [])]
    assert all(done["bytes_from_sites"] and len(done["sites"]) == 3 for done in results["rounds"])

    model = lunglens.load_model(tmp_path)
    metrics = evaluate(model, dataset, "test").metrics
    for figure in ("films", "accuracy", "auc", "brier"):
        assert rows["federated"][figure] == pytest.approx(metrics[figure], abs=2e-3)
    assert results["overall"]["accuracy"] == pytest.approx(metrics["accuracy"])
    assert sum(site["test"]["films"] for site in results["sites"].values()) == metrics["films"]

    assert metrics["overlap"] == {"trained": None, "calibrated": None}
    assert not model.spec.holds_features
    contents = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert not any(text in contents for text in (bytes(dataset.root), b"person1", b"IM-01"))
    with pytest.raises(lunglens.LunglensError, match="already holds a finished model"):
        simulate(plan, setting, tmp_path)


def test_selection_from_masked_means_is_that_of_the_pooled_films(sites_of, tmp_path):
    plan = plan_for("edlnet", [*FROZEN, 'edlnet.selectors=["anova"]'], epochs=1)
    sites = sites_of(plan)
    design = server_of(plan, sites, tmp_path).train(tmp_path / "rounds", "").record.design
    learners = [site.learner for site in sites.values()]
    rows = np.concatenate([one.train_rows.reshape(-1, one.train_rows.shape[2]) for one in learners])
    labels = np.concatenate([one.labels.repeat(2) for one in learners])
    varying = np.flatnonzero(rows.std(0) > 1e-4)
    best = varying[np.argsort(-f_classif(rows[:, varying].astype(float), labels)[0])[:24]]
    assert len(set(best) & set(design.chosen)) >= 23  # a near tie may fall either way
    assert design.centre == pytest.approx(rows.mean(0)[list(design.chosen)], abs=1e-4)


def test_a_generator_trains_at_each_site_and_only_the_head_travels(sites_of, dataset, tmp_path):
    fewer = [s for i, s in enumerate(dataset.samples) if s.label == "pneumonia" or i % 2]
    gan = ["synthesize.size=32", "synthesize.width=4", "synthesize.blocks=1"]
    changes = [*FROZEN, *gan, "synthesize.schedule.epochs=1"]
    plan = plan_for("edlnet+cyclegan", changes, ("a", "b"), epochs=1, server_sees_updates=True)
    sites = sites_of(plan, replace(dataset, samples=fewer))
    outcome = server_of(plan, sites, tmp_path).train(tmp_path / "rounds", "")
    assert all(list((tmp_path / name / "sheets").iterdir()) for name in sites)
    assert outcome.weights.shape == (2 * 24 + 2,)


def test_the_shipped_model_is_the_start_and_classes_match_by_name(tmp_path):
    classes = ("bacterial", "normal", "viral")
    backbone = read_spec(SHIPPED).recipe["classify"]["backbone"]
    plan = plan_for(changes=[f"classify.backbone={backbone}"], base=SHIPPED, classes=classes)
    network = server_learner(plan, tmp_path, SHIPPED).network(Design(films=1))
    shipped = load_classifier(SHIPPED)
    assert network.head.weight[1].equal(
        shipped.head.weight[read_spec(SHIPPED).classes.index("normal")]
    )
    assert next(network.parameters()).equal(next(shipped.parameters()))


def test_a_site_may_lack_a_class_but_not_bring_its_own(dataset, tmp_path):
    plan = plan_for()
    ill = replace(dataset, samples=[s for s in dataset.samples if s.label == "pneumonia"])
    site = open_site("a", plan, read_data(plan, [ill], tmp_path), [ill])
    assert site.description.train["normal"] == 0
    assert site.learner.task().example((0, 0))["label"] == CLASSES.index("pneumonia")
    odd = replace(dataset, samples=[replace(s, label="opacity") for s in ill.samples])
    with pytest.raises(lunglens.LunglensError, match="--map 'opacity=CLASS'"):
        read_data(plan, [odd], tmp_path)


def test_fedprox_holds_a_site_nearer_and_fixed_norms_stay(sites_of, tmp_path):
    def first_round(**wishes):
        plan = plan_for(epochs=4, rounds=1, **wishes)
        server = server_of(plan, sites_of(plan), tmp_path)
        server.members.require_quorum()
        weights = Weights(server.learner.network(design := Design(films=16)))
        update = server.members.average(Request("train", design, 1), weights.read())[0]
        return np.split(update, [-sum(values.numel() for values in weights.trainable)])

    live, free = first_round(live_norms=1)
    fixed, _ = first_round(live_norms=0)
    _, held = first_round(live_norms=1, strategy="fedprox", mu=100)
    assert np.abs(fixed).max() < 1e-5 < 0.1 < np.abs(live).max()
    assert np.linalg.norm(held) < 0.7 * np.linalg.norm(free)


def test_a_bad_aggregate_is_rolled_back_and_a_stopped_server_resumes(sites_of, tmp_path):
    """The shipped model reads these films well, so there is much to lose."""
    trained = read_spec(SHIPPED).recipe["classify"]
    changes = ["variations=2", f"classify.backbone={trained['backbone']}", "classify.size=96"]
    changes += ["classify.schedule.batch_size=4", "classify.schedule.learning_rate=1e-6"]
    wishes = {"epochs": 1, "rounds": 3, "live_norms": 0, "server_sees_updates": True}
    plan = plan_for(changes=changes, sites=("a", "b"), base=SHIPPED, **wishes)
    sites, starts = sites_of(plan), []
    honest = sites["b"].contribute

    def faulty(request, vector, mu):
        starts.append(vector)
        if len(starts) == 3:
            raise KeyboardInterrupt
        return -np.clip(2 * vector, -9, 9) if request.round == 2 else honest(request, vector, mu)

    sites["b"].contribute = faulty
    with pytest.raises(KeyboardInterrupt):
        server_of(plan, sites, tmp_path, SHIPPED).train(tmp_path / "rounds", "this")
    server = server_of(plan, sites, tmp_path, SHIPPED)
    with pytest.raises(lunglens.LunglensError, match="other data or settings"):
        server.train(tmp_path / "rounds", "that")
    record = server.train(tmp_path / "rounds", "this").record
    assert [done.rolled_back for done in record.rounds] == [False, True, False]
    assert len(starts) == 4
    assert np.array_equal(starts[1], starts[3])
    assert not np.array_equal(starts[0], starts[1])


def test_the_model_has_the_anatomy_graph_that_the_sites_cropped_with(tmp_path, monkeypatch):
    older = shutil.copytree(SHIPPED, tmp_path / "older")
    shutil.copyfile(older / "head.onnx", older / ANATOMY)
    spec = read_spec(older)
    plan = plan_for(changes=[f"classify.backbone={spec.recipe['classify']['backbone']}"])
    learner = server_learner(plan, tmp_path, older)
    assert learner.frozen == server_learner(plan, tmp_path, None).frozen
    monkeypatch.setattr(learner, "export", lambda network: None)  # it is slow, and tested above
    write_model(learner, design := Design(films=1), Weights(learner.network(design)).read(), spec)
    assert (tmp_path / ANATOMY).read_bytes() == (SHIPPED / ANATOMY).read_bytes()


def test_other_frozen_backbones_have_another_hash(tmp_path):
    plans = [plan_for("edlnet", [*FROZEN, f"seed={seed}"]) for seed in (0, 0, 1)]
    first, again, other = (server_learner(plan, tmp_path, None).frozen for plan in plans)
    assert first == again != other


def test_differential_privacy_bounds_a_patient_and_keeps_its_budget(sites_of, tmp_path):
    plan = plan_for(epsilon=4, rounds=2)
    sites = sites_of(plan)
    server = server_of(plan, sites, tmp_path)
    outcome = server.train(tmp_path / "rounds", "")
    weights = Weights(server.learner.network(design := outcome.record.design))
    head = sum(values.numel() for values in weights.network.head.parameters())
    changed = np.flatnonzero(weights.as_stored(weights.read()) != outcome.weights)
    assert changed.min() == len(outcome.weights) - head

    private = sites["a"]._training
    rows = private.features[0]
    families = np.array([film.family for film in sites["a"].learner.films("train")])
    for replaced in (-1e3 * rows, np.nan):
        other = np.where((families == families[0])[:, None], replaced, rows)
        gap = np.linalg.norm(private._clipped_sum(rows, rows) - private._clipped_sum(other, other))
        assert 0 < gap <= 2 * CLIP + 1e-6
    draws = np.array([private._step() for _ in range(2)])
    assert not np.allclose(*draws)

    restarted = Site(plan, sites["a"].learner, None, sites["a"].ledger)
    again = [
        s.contribute(Request("train", design, 2), outcome.weights, 0) for s in (restarted,) * 2
    ]
    assert np.array_equal(*again)
    with pytest.raises(lunglens.LunglensError, match="budget is spent"):
        restarted.contribute(Request("train", design, 1), outcome.weights, 0)

    learner = sites["a"].learner
    learner.run.films = [replace(film, boxes=(WHOLE,)) for film in learner.run.films]
    told = [Site(p, learner, None, tmp_path).description for p in (plan, plan.alone("a"))]
    assert [description.has_boxes for description in told] == [False, True]


def test_cutting_keeps_patients_whole_and_can_skew(dataset, tmp_path):
    films = read_data(plan_for(), [dataset], tmp_path).films
    films = [replace(film, split="train", family=film.family // 2) for film in films]
    shares = {}
    for skew in (0, 2):
        parts = cut(films, 4, skew, seed=0)
        assert sorted(f.key for part in parts for f in part) == sorted(f.key for f in films)
        assert sum(len({f.family for f in part}) for part in parts) == len(
            {f.family for f in films}
        )
        shares[skew] = [np.mean([f.sample.label == "normal" for f in part]) for part in parts]
    assert np.ptp(shares[0]) < 0.2 < 0.4 < np.ptp(shares[2])


@pytest.mark.parametrize(
    ("asked", "problem"),
    [
        ({"sites": ("a", "b")}, "--server-sees-updates"),
        ({"sites": tuple("abcd"), "quorum": 2}, "from 3 to 4"),
        ({"recipe": "xccnet", "changes": []}, "does not federate"),
        ({"changes": ["segment.network=unet"]}, "trained segmenter"),
        ({"recipe": "edlnet", "changes": ['edlnet.classifiers=["knn"]']}, "hinge-loss"),
        ({"recipe": "default+cyclegan", "epsilon": 1}, "cannot cover a generator"),
        ({"recipe": "edlnet", "changes": [], "base": SHIPPED}, "cannot fine-tune"),
    ],
)
def test_a_plan_that_cannot_be_kept_is_refused(asked, problem):
    with pytest.raises(lunglens.LunglensError, match=problem):
        plan_for(**asked)


def test_a_plan_survives_its_file():
    plan = plan_for("timm:test_resnet", [], tuple("abcdefg"))
    assert (plan.secure, plan.quorum) == (True, 4)
    assert msgspec.json.decode(msgspec.json.encode(plan), type=type(plan)).stages() == plan.stages()
