"""What a federation averages, and how: masks, quorums, BatchNorm, counts and noise."""

import copy
import os
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from torch import nn

from lunglens import LunglensError
from lunglens.evaluation.calibration import Outputs, fit_calibration
from lunglens.evaluation.metrics import Decisions, measure_once
from lunglens.federation import counts, masking
from lunglens.federation.client import Client, failure
from lunglens.federation.grids import LocalGrid
from lunglens.federation.members import Members
from lunglens.federation.messages import LIMITS, NOTHING, Description, Request
from lunglens.federation.plan import make_plan
from lunglens.federation.privacy import DELTA, noise_multiplier
from lunglens.federation.site import Site
from lunglens.federation.weights import Weights
from lunglens.federation.wishes import Wishes
from lunglens.training.recipe import load_recipe

FILMS = {"a": 12_000, "b": 3_000, "c": 40, "d": 700}  # Flower's default clips weights above 1,000
STEP = Request("moments")
SECAGG = "secaggplus_configs"


def plan_for(**wishes):
    classes = ("normal", "pneumonia")
    return make_plan(load_recipe("default"), None, classes, (), list(FILMS), Wishes(**wishes))


class Given(Site):
    """A site whose part of each mean is given."""

    def __init__(self, plan, films, part):
        self.plan, self.learner = plan, SimpleNamespace(statistic=lambda *_: part)
        self.description = Description(train={"normal": films}, val={}, has_boxes=False, ages=None)


def members_of(plan, parts, wrap=lambda name, client: client, server_plan=None):
    clients = {n: wrap(n, Client(Given(plan, FILMS[n], part))) for n, part in parts.items()}
    return Members(LocalGrid(clients), server_plan or plan)


@pytest.fixture
def parts():
    """Flower's default clips values above 8."""
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 300, 5000).astype(np.float32) for name in FILMS}


def plain_mean(parts, names):
    values = np.array([parts[name] for name in names], float)
    return np.average(values, axis=0, weights=[FILMS[name] for name in names])


def quantisation_error(plan, names):
    """Each site rounds by under a step, in units of the largest site's weight."""
    step = 2 * LIMITS[STEP.step] / masking.levels(plan)
    return len(names) * step * max(FILMS.values()) / sum(FILMS[name] for name in names)


def stage_of(message):
    return message.content.config_records.get(SECAGG, {}).get("stage")


def test_the_masked_mean_is_the_plain_mean_and_no_part_shows(parts):
    plan, sent = plan_for(), []

    def listen(name, client):
        return lambda message: sent.append(client(message)) or copy.deepcopy(sent[-1])

    mean, summed = members_of(plan, parts, listen).average(STEP, NOTHING)
    assert summed == list(FILMS)
    assert np.abs(mean - plain_mean(parts, FILMS)).max() <= quantisation_error(plan, FILMS)
    unmasked = members_of(plan_for(server_sees_updates=True), parts).average(STEP, NOTHING)[0]
    assert unmasked == pytest.approx(mean, abs=1e-3)

    assert not any(arrays for reply in sent for arrays in reply.content.array_records.values())
    records = [reply.content.config_records.get(SECAGG, {}) for reply in sent]
    masked = [record["masked_params"][1] for record in records if "masked_params" in record]
    for content, part in zip(masked, parts.values(), strict=True):
        assert abs(np.corrcoef(masking.bytes_to_ndarray(content), part)[0, 1]) < 0.1


@pytest.mark.parametrize("stage", ["setup", "share_keys", "collect_masked_vectors", "unmask"])
def test_a_site_may_die_at_any_stage(parts, stage):
    def dying(name, client):
        return lambda m: failure(m, "dead") if (name, stage_of(m)) == ("a", stage) else client(m)

    plan = plan_for()
    mean, summed = members_of(plan, parts, dying).average(STEP, NOTHING)
    assert summed == list("abcd" if stage == "unmask" else "bcd")
    assert np.abs(mean - plain_mean(parts, summed)).max() <= 1.5 * quantisation_error(plan, summed)


@pytest.mark.parametrize("fault", [np.nan, 1e9])
def test_a_site_keeps_a_bad_update_to_itself(parts, fault, caplog):
    parts["b"][7] = fault
    mean, summed = members_of(plan_for(), parts).average(STEP, NOTHING)
    assert summed == list("acd")
    assert mean == pytest.approx(plain_mean(parts, summed), abs=1e-3)
    assert "No answer from b: its update is not finite or far too large" in caplog.text


def test_two_sites_are_never_summed(parts):
    parts["a"][0] = parts["b"][0] = np.nan
    stages = set()

    def listen(name, client):
        return lambda message: stages.add(stage_of(message)) or client(message)

    with pytest.raises(LunglensError, match="no quorum of 3"):
        members_of(plan_for(), parts, listen).average(STEP, NOTHING)
    assert "collect_masked_vectors" in stages
    assert "unmask" not in stages


@pytest.mark.parametrize(
    ("change", "refusal"), [({"secure": False}, "unmasked"), ({"quorum": 2}, "weaker masking")]
)
def test_sites_hold_the_server_to_the_plan(parts, change, refusal, caplog):
    plan = plan_for()
    members = members_of(plan, parts, server_plan=msgspec.structs.replace(plan, **change))
    with pytest.raises(LunglensError, match="no quorum"):
        members.average(STEP, NOTHING)
    assert refusal in caplog.text
    assert members.tell(STEP, NOTHING, object, members.grid.get_node_ids()) == {}


def test_another_name_for_the_step_does_not_skip_the_masks(parts, caplog):
    def renaming(name, client):
        def call(message):
            if stage_of(message) == "collect_masked_vectors":
                message.metadata.message_type = "train.default"
            return client(message)

        return call

    with pytest.raises(LunglensError, match="no quorum"):
        members_of(plan_for(), parts, renaming).average(STEP, NOTHING)
    assert "asked for it unmasked" in caplog.text


def test_a_silent_site_is_left_behind_at_the_deadline(parts, caplog):
    members = members_of(plan_for(server_sees_updates=True, deadline=0.2), parts)
    members.require_quorum()
    pull, silent = members.grid.pull_messages, str(members.grid.get_node_ids()[0])
    members.grid.pull_messages = lambda ids: pull([one for one in ids if one != silent])
    assert members.average(STEP, NOTHING)[1] == list("bcd")
    assert "No answer from a: it missed the deadline" in caplog.text


def test_masks_depend_on_the_whole_secret():
    """To Flower's own generator, these two secrets are one."""
    from flwr.server.workflow.secure_aggregation import secaggplus_workflow

    draw = secaggplus_workflow.pseudo_rand_gen
    assert draw is masking.secaggplus_mod.__globals__["pseudo_rand_gen"]
    one, other = (draw(seed, 2**32, [(64,)])[0] for seed in (bytes(32), b"\1" * 32))
    assert (one != other).all()


def test_flower_phones_nobody():
    from flwr.supercore import telemetry

    assert telemetry.FLWR_TELEMETRY_ENABLED == "0"
    assert os.environ["FLWR_DISABLE_UPDATE_CHECK"] == "1"
    assert os.environ["FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION"] == "1"


@given(st.integers(0, 2**32 - 1))
def test_averaged_batchnorm_has_the_statistics_of_all_the_films(seed):
    rng = np.random.default_rng(seed)
    network = nn.Sequential(nn.BatchNorm1d(3, momentum=1.0), nn.Linear(3, 2), nn.Linear(2, 2))
    network[1].requires_grad_(False)
    weights = Weights(network)
    start, sizes, updates = weights.read(), rng.integers(2000, 6000, 3), []
    assert len(start) == 4 * 3 + 6  # neither the frozen layer nor the counter
    batches = [rng.normal(rng.uniform(-3, 3, 3), rng.uniform(0.2, 3, 3), (n, 3)) for n in sizes]
    for batch in batches:
        weights.write(start)
        network(torch.tensor(batch).float())
        updates.append(weights.update(start))
    weights.write(weights.advanced(start, np.average(updates, axis=0, weights=sizes)))
    pooled = np.concatenate(batches)
    assert network[0].running_mean.numpy() == pytest.approx(pooled.mean(0), abs=1e-4)
    assert network[0].running_var.numpy() == pytest.approx(pooled.var(0), rel=2e-3)
    assert network[0].num_batches_tracked.dtype == torch.int64


@pytest.mark.parametrize("classes", [2, 3])
def test_counts_calibrate_as_the_films_would(classes):
    rng, positive = np.random.default_rng(0), np.arange(classes) > 0
    labels = np.tile(np.arange(classes), 600)
    logits = 3 * np.eye(classes)[labels] + rng.normal(0, 2, (len(labels), classes))
    halves = zip(np.split(logits, 2), np.split(labels, 2), strict=True)
    sites = [counts.count_logits(own, truth, 0 * truth) for own, truth in halves]
    found = fit_calibration(counts.as_outputs(sites, positive), 0.9, 0.95)
    exact = fit_calibration(Outputs(logits, labels, np.ones(len(labels)), positive), 0.9, 0.95)
    assert found.temperature == pytest.approx(exact.temperature, rel=0.01)
    assert found.threshold == pytest.approx(exact.threshold, abs=0.01)
    assert found.uncertain_band == pytest.approx(exact.uncertain_band, abs=0.03)


def test_counts_give_the_figures_of_the_films():
    rng = np.random.default_rng(0)
    truth = rng.random(2000) < 0.3
    chance = 1 / (1 + np.exp(2 - 4 * truth - rng.normal(0, 2, 2000)))
    called = chance > 0.4
    decisions = Decisions(truth, called, chance, called == truth, np.arange(2000))
    figures = measure_once(counts.as_decisions(counts.count_decisions(decisions)))
    assert figures["accuracy"] == pytest.approx((called == truth).mean())
    assert figures["auc"] == pytest.approx(roc_auc_score(truth, chance), abs=2e-4)


@pytest.mark.parametrize(("epsilon", "rounds"), [(0.5, 1), (2, 30), (8, 200)])
def test_the_noise_spends_just_the_budget(epsilon, rounds):
    """Delta is the mass by which one Gaussian exceeds exp(epsilon) times its neighbour."""
    apart = np.sqrt(rounds) / noise_multiplier(epsilon, rounds)

    def excess(x):
        return max(norm.pdf(x, apart) - np.exp(epsilon) * norm.pdf(x), 0)

    assert quad(excess, 0, 15, points=range(15), epsabs=1e-12)[0] == pytest.approx(DELTA, rel=0.01)
