"""XCCNet: its parts at the paper's sizes, and the whole recipe on a few real films."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import class_folders, encoded
from PIL import Image

import lunglens
from lunglens.datasets.loading import load_dataset
from lunglens.explain import explain
from lunglens.networks.segmenters import SEGMENTERS
from lunglens.networks.suppressor import RibSuppressor
from lunglens.networks.xccnet import contrastive_loss
from lunglens.training.backbones import create_backbone
from lunglens.training.cache import Cache
from lunglens.training.compare import expand_studies
from lunglens.training.recipe import load_recipe
from lunglens.training.ribs.pairs import read_pairs
from lunglens.training.stages.classifying import read_weights
from lunglens.training.synthesis.stylegan import Players
from lunglens.training.train import train

PAPER = load_recipe("xccnet+paper").stages
TINY = ["segment.network=unet", "segment.schedule.epochs=10", "xccnet.blocks=1", "variations=1"]


def descend(network, loss, steps=2):
    """Take a few small steps, and give the loss before each."""
    optimizer, losses = torch.optim.Adam(network.parameters(), 1e-5), []
    for _ in range(steps):
        torch.manual_seed(0)
        optimizer.zero_grad()
        losses.append(loss())
        losses[-1].backward()
        optimizer.step()
    return [value.item() for value in losses]


def test_the_classifier_has_the_paper_s_sizes():
    network = PAPER["xccnet"].build(classes=2, pretrained=False)
    image, labels = torch.randn(2, 1, 256, 256), torch.tensor([0, 1])
    assert network.head.sizes == [2304, 512]
    assert network.head.dense[0].in_features == 2816
    assert [tuple(maps.shape[1:]) for maps in network.features(image)] == [(256, 8, 8), (512, 8, 8)]

    def loss():
        logits, embeddings = network(image)
        contrast = contrastive_loss(embeddings, labels, 0.1)
        return contrast + torch.nn.functional.cross_entropy(logits, labels)

    first, second = descend(network, loss)
    assert second < first


@pytest.mark.parametrize("name", SEGMENTERS)
def test_segmenters_learn_at_the_paper_s_size(name):
    stage, image = PAPER["segment"], torch.randn(2, 1, 256, 256)
    network = SEGMENTERS[name](*create_backbone(stage.backbone, False), stage.width)
    first, second = descend(network, lambda: (network(image) - image).square().mean())
    assert second < first


def test_the_suppressor_learns_at_the_paper_s_size():
    stage, image = PAPER["suppress"], torch.rand(2, 1, 48, 48)
    network = RibSuppressor(stage.widths, stage.coarse)
    assert stage.widths == (16, 32, 64, 128, 256)
    assert torch.allclose(network(image), image, atol=2e-3)
    first, second = descend(network, lambda: (network(image) - 0.9 * image).square().mean())
    assert second < first


def test_the_gan_steps_at_the_paper_s_size():
    stage = PAPER["synthesize"]
    gan = Players(stage.size, stage.width, 2, stage.mapping_layers)
    gan(torch.randn(2, 1, 256, 256), torch.tensor([0, 1]), step=1).backward()
    for player in (gan.generator, gan.discriminator):
        assert all(weights.grad.isfinite().all() for weights in player.parameters())
    assert gan.average(torch.randn(1, 128), torch.tensor([1])).shape == (1, 1, 256, 256)


def test_the_contrastive_loss_follows_its_equations():
    embeddings, labels = torch.randn(2, 5, 8), torch.tensor([0, 1, 1, 0, 1])
    vectors, classes = embeddings.flatten(0, 1), labels.tolist() * 2
    scores = (torch.cosine_similarity(vectors[:, None], vectors, dim=2) / 0.5).exp()
    pairs = [(x, y) for x in range(10) for y in range(10) if x != y and classes[x] == classes[y]]
    terms = [-(scores[x, y] / (scores[x].sum() - scores[x, x])).log() for x, y in pairs]
    assert contrastive_loss(embeddings, labels, 0.5) == pytest.approx(np.mean(terms), rel=1e-4)


def test_each_ablation_row_changes_the_recipe():
    rows = [load_recipe(name).resolved() for name in expand_studies(["xccnet-ablation"])]
    assert len({str(row | {"name": ""}) for row in rows}) == len(rows) == 15
    assert "segment" not in load_recipe("xccnet", changes=["segment=off"]).stages


def test_real_pairs_are_brought_to_one_scale(chest, tmp_path):
    Image.fromarray(chest).save(tmp_path / "film.png")
    Image.fromarray(200 - chest // 2).save(tmp_path / "soft.png")
    Image.fromarray(np.random.default_rng(0).permuted(chest)).save(tmp_path / "other.png")
    (table := tmp_path / "pairs.csv").write_text("Image;Target\nfilm.png;soft.png\n")
    film, tissue = read_pairs(table, Cache())[0].images(None)
    assert np.abs(film - tissue).mean() < 1
    table.write_text("image,target\nfilm.png,other.png\n")
    with pytest.raises(lunglens.LunglensError, match=r"row 2.*same film"):
        read_pairs(table, Cache())


@pytest.fixture(scope="module")
def films(data, children, tmp_path_factory):
    classes = {"NORMAL": children["normal"][:30], "PNEUMONIA": children["bacterial"]}
    root = class_folders(tmp_path_factory.mktemp("xccnet") / "films", **classes)
    for film in root.glob("*/*"):
        name = film.relative_to(root).with_suffix(".png")
        if (mask := data / "kermany-masks" / "train" / name).exists():
            (root.with_name("films-masks") / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(mask, root.with_name("films-masks") / name)
    return load_dataset(root)


@pytest.fixture(scope="module")
def xccnet(films, tmp_path_factory):
    train([films], load_recipe("xccnet", ["quick"], TINY), out := tmp_path_factory.mktemp("model"))
    return lunglens.load_model(out)


def test_the_recipe_ends_in_an_ordinary_model(xccnet, films, chest):
    assert any(sample.mask for sample in films.samples)
    assert xccnet.spec.preprocessing.filters == ("clahe", "ribs")
    assert xccnet.network.branches == ["sfx", "cotfx"]
    assert xccnet.predict(encoded(255 - chest)).status == "unsuitable"
    examination = xccnet.read(films.samples[-1].path).examination
    outside = ~examination.lungs_in_crop(96)
    assert 0.1 < outside.mean() < 0.9  # a rough mask, from 47 films
    assert examination.crop.pixels[outside].mean() < 2
    assert explain(xccnet, examination).heat.shape == (96, 96)


@pytest.mark.parametrize("lungs", ["none", "one"])
def test_a_bad_mask_gives_no_confident_answer(xccnet, films, lungs):
    def segmenter(values):
        logits = np.full((1, 1, 64, 64), -5, np.float32)
        logits[..., 10:50, 8:28] = 5 if lungs == "one" else -5
        return {"lungs": logits}

    segmenter.side = 64
    model = lunglens.load_model(xccnet.folder)
    model.preprocessor = replace(model.preprocessor, segmenter=segmenter)
    result = model.predict(films.samples[0].path)
    assert result.uncertain
    assert result.status == "unsuitable" or "two lungs could not be outlined" in result.doubts


def test_the_next_run_repeats_no_stage(xccnet, films, tmp_path, caplog):
    train([films], load_recipe("xccnet+sfx", ["quick"], TINY), tmp_path)
    assert [m for m in caplog.messages if m.startswith("Training")] == ["Training the classifier"]
    assert not any("cotfx" in name for name in read_weights(tmp_path))
    with pytest.raises(lunglens.LunglensError, match="give the recipe that made it"):
        train([films], load_recipe("default"), tmp_path / "tuned", base=xccnet.folder)
