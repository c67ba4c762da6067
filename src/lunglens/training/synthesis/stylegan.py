"""Training the StyleGAN, and sampling from it."""

import copy
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array, Flags, Floats, Pixels
from lunglens.networks.stylegan import LATENT, Discriminator, Generator, level_widths
from lunglens.training.films import balanced_draws
from lunglens.training.loop import PASS_BATCH, autocast
from lunglens.training.run import Run
from lunglens.training.synthesis.copying import nearest
from lunglens.training.synthesis.gan import Gan, held, tile, update_average

MIXING = 0.5  # share of the steps with two styles
R1_WEIGHT, R1_EVERY = 0.5, 16  # the gradient penalty on real films (Mescheder et al. 2018)
UNIT_WEIGHT = 0.1  # equation 6's pull of the styles towards unit size
MEAN_OF = 500  # films
SHEET_COLUMNS, SHEET_ROWS = 8, 2  # rows for each class


class Players(nn.Module):
    def __init__(self, size: int, width: int, classes: int, mapping_layers: int) -> None:
        super().__init__()
        widths = level_widths(size, width)
        self.generator = Generator(widths, classes, mapping_layers)
        self.discriminator = Discriminator(widths, classes)
        self.average = copy.deepcopy(self.generator)

    def forward(self, real: Tensor, labels: Tensor, step: int) -> Tensor:
        """Equation 6."""
        update_average(self.average, self.generator, step)
        z = torch.randn(2, len(real), LATENT, device=real.device)
        coarse, fine = (self.generator.mapping(noise, labels) for noise in z)
        crossover = int(torch.randint(int(len(self.generator.levels) / MIXING), ()))
        fake = self.generator.synthesize(coarse, fine, crossover)

        fooled = held(self.discriminator, fake, labels)
        unit = (coarse.float().square().mean(1).sqrt() - 1).square().mean()
        generator_loss = F.softplus(-fooled).mean() + UNIT_WEIGHT * unit

        is_penalised = step % R1_EVERY == 0
        on_real = self.discriminator(real.requires_grad_(is_penalised), labels)
        on_fake = self.discriminator(fake.detach(), labels)
        loss: Tensor = generator_loss + F.softplus(-on_real).mean() + F.softplus(on_fake).mean()
        if is_penalised:
            (slope,) = torch.autograd.grad(on_real.sum(), real, create_graph=True)
            loss = loss + R1_WEIGHT * R1_EVERY / 2 * slope.square().sum((1, 2, 3)).mean()
        return loss


class StyleGAN(Gan[int]):
    def __init__(self, run: Run, size: int, width: int, mapping_layers: int) -> None:
        super().__init__(run, size)
        self.network = players = Players(size, width, len(run.classes), mapping_layers)
        self.average, self.side = players.average, size
        mean = np.mean([self.image(self.films[draw])[0] for draw in self.draws(0)[:MEAN_OF]], 0)
        for generator in (players.generator, players.average):
            generator.base.copy_(torch.tensor(mean))

    def draws(self, epoch: int) -> list[int]:
        return balanced_draws(self.films, np.random.default_rng((self.run.seed, epoch)))

    def example(self, draw: int) -> dict[str, Array]:
        film = self.films[draw]
        return {"real": self.image(film), "labels": self.run.labels([film]).squeeze()}

    @torch.no_grad()
    def sample(self, labels: Sequence[int], seed: int) -> Pixels:
        device, images = next(self.average.parameters()).device, []
        with torch.random.fork_rng([]), autocast(device):
            torch.manual_seed(seed)
            for part in torch.tensor(labels, device=device).split(PASS_BATCH):
                images.append(self.average(torch.randn(len(part), LATENT, device=device), part))
        return (torch.cat(images)[:, 0] * 127.5 + 128).clamp(0, 255).byte().cpu().numpy()

    def sheet(self) -> Pixels:
        labels = np.arange(len(self.run.classes)).repeat(SHEET_COLUMNS * SHEET_ROWS)
        return tile(self.sample(labels.tolist(), 0), SHEET_COLUMNS)

    def copies(self, images: Pixels, labels: Sequence[int], seed: int) -> tuple[Flags, Floats]:
        likeness = nearest(images, (film.view(self.run.cache).pixels for film in self.films))
        return likeness.is_copy, likeness.whole
