"""Training the CycleGAN, and translating films with it."""

import copy
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array, Flags, Floats, Pixels
from lunglens.networks.cyclegan import PatchDiscriminator, Translator
from lunglens.training.augment import to_pixels
from lunglens.training.films import Film
from lunglens.training.loop import PASS_BATCH, autocast
from lunglens.training.run import Run
from lunglens.training.synthesis.gan import Gan, held, tile, update_average

CYCLE_WEIGHT, IDENTITY_WEIGHT = 10.0, 5.0
LEAST_CHANGE = 1.0  # grey levels, beyond a change of exposure; with less, only the label changed
SHEET_COLUMNS, SHEET_ROWS = 3, 2  # of triples; rows for each class
DIFFERENCE_GAIN = 3


class Players(nn.Module):
    """A translator into each class, and a discriminator for each: with two classes, Zhu's four."""

    def __init__(self, classes: int, width: int, blocks: int) -> None:
        super().__init__()
        self.translators = nn.ModuleList(Translator(width, blocks) for _ in range(classes))
        self.discriminators = nn.ModuleList(PatchDiscriminator(width) for _ in range(classes))
        self.average = copy.deepcopy(self.translators)

    def forward(self, real: Tensor, step: int) -> Tensor:
        """`real` is (batch, classes, 1, rows, columns): unrelated films, one of each class."""
        update_average(self.average, self.translators, step)
        classes, losses = real.size(1), []
        for source, films in enumerate(real.unbind(1)):
            target = (source + 1 + step % (classes - 1)) % classes
            there, back = self.translators[target], self.translators[source]
            judge = self.discriminators[target]
            fake = films + there(films)
            # One pass serves both: the way back, and a film that is of that class already.
            returned, needless = back(torch.cat([fake, films])).chunk(2)
            on_real, on_fake = judge(torch.cat([real[:, target], fake.detach()])).float().chunk(2)
            losses += [
                (held(judge, fake).float() - 1).square().mean(),
                CYCLE_WEIGHT * F.l1_loss(fake + returned, films),
                IDENTITY_WEIGHT * needless.float().abs().mean(),
                ((on_real - 1).square().mean() + on_fake.square().mean()) / 2,
            ]
        return torch.stack(losses).sum()


class CycleGAN(Gan[tuple[int, ...]]):
    """It learns a change at `size`, and adds that to the whole view, which so keeps its detail."""

    def __init__(self, run: Run, size: int, width: int, blocks: int) -> None:
        super().__init__(run, size)
        self.network = players = Players(len(run.classes), width, blocks)
        self.average = self.translators = players.average
        self.side, self.labels = run.preprocessor.settings.view_size, run.labels(self.films)

    def draws(self, epoch: int) -> list[tuple[int, ...]]:
        """Give as many films as there are, in unrelated groups of one from each class."""
        rng, classes = np.random.default_rng((self.run.seed, epoch)), len(self.run.classes)
        members = [rng.permutation(np.flatnonzero(self.labels == c)) for c in range(classes)]
        count = len(self.films) // classes
        return list(zip(*(np.resize(places, count).tolist() for places in members), strict=True))

    def example(self, draw: tuple[int, ...]) -> dict[str, Array]:
        return {"real": np.stack([self.image(self.films[place]) for place in draw])}

    @torch.no_grad()
    def sample(self, labels: Sequence[int], seed: int) -> Pixels:
        device, sources = next(self.average.parameters()).device, self._sources(labels, seed)
        images = self._views(sources)
        for label, translate in enumerate(self.translators):
            wanted = np.flatnonzero(np.array(labels) == label)
            for start in range(0, len(wanted), PASS_BATCH):
                places = wanted[start : start + PASS_BATCH]
                films = np.stack([self.image(sources[place]) for place in places])
                with autocast(device):
                    change = translate(torch.tensor(films, device=device))
                change = F.interpolate(change.float(), self.side, mode="bicubic")
                images[places] = to_pixels(images[places] + 127.5 * change[:, 0].cpu().numpy())
        return images

    def sheet(self) -> Pixels:
        """Show each film beside its translation and their difference, in which grey is none."""
        labels = np.arange(len(self.run.classes)).repeat(SHEET_COLUMNS * SHEET_ROWS).tolist()
        before, after = self._views(self._sources(labels, 0)), self.sample(labels, 0)
        difference = to_pixels(128 + DIFFERENCE_GAIN * (after - before.astype(np.float32)))
        triples = np.stack([before, after, difference], 1)
        return tile(triples.reshape(-1, self.side, self.side), 3 * SHEET_COLUMNS)

    def copies(self, images: Pixels, labels: Sequence[int], seed: int) -> tuple[Flags, Floats]:
        """Every translation shows its patient. It is a mere copy if it has hardly changed."""
        pairs = list(zip(images, self._views(self._sources(labels, seed)), strict=True))
        change = np.array([(after - before.astype(np.float32)).std() for after, before in pairs])
        likeness = [cv2.matchTemplate(*pair, cv2.TM_CCOEFF_NORMED).item() for pair in pairs]
        return change < LEAST_CHANGE, np.array(likeness)

    def _sources(self, labels: Sequence[int], seed: int) -> list[Film]:
        """Pick a film of another class for each label, and none twice while others are left."""
        rng, wanted = np.random.default_rng(seed), np.array(labels)
        places = np.zeros(len(wanted), int)
        for label in np.unique(wanted):
            others = rng.permutation(np.flatnonzero(self.labels != label))
            places[wanted == label] = np.resize(others, (wanted == label).sum())
        return [self.films[place] for place in places]

    def _views(self, films: Sequence[Film]) -> Pixels:
        return np.stack([film.view(self.run.cache).pixels for film in films])
