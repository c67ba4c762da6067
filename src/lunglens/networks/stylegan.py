"""The StyleGAN (Karras et al. 2019) of XCCNet's ADA unit, conditioned on the class.

Each level adds to the image, and the discriminator is residual, in place of progressive growing
(Karras et al. 2020).
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.networks.blocks import InstanceNorm

LATENT = 128
FIRST_SIDE = 4
LEAK = 0.2


class Dense(nn.Linear):
    """With an equalised learning rate: weights have unit size, and are scaled as they are used."""

    def __init__(self, inputs: int, outputs: int, pace: float = 1.0) -> None:
        super().__init__(inputs, outputs)
        nn.init.normal_(self.weight, std=1 / pace)
        nn.init.zeros_(self.bias)
        self.gain, self.pace = pace / math.sqrt(inputs), pace

    def forward(self, x: Tensor) -> Tensor:
        return F.linear(x, self.weight * self.gain, self.bias * self.pace)


class Conv(nn.Conv2d):
    """A convolution with an equalised learning rate."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 3, gain: float = 2**0.5) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2)
        assert self.bias is not None
        nn.init.normal_(self.weight)
        nn.init.zeros_(self.bias)
        self.gain = gain / math.sqrt(inputs * kernel**2)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight * self.gain, self.bias, padding=self.padding)


class Mapping(nn.Module):
    """From noise z and a class to a style w."""

    def __init__(self, classes: int, layers: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(classes, LATENT)
        sizes = pairwise((2 * LATENT, *[LATENT] * layers))
        self.layers = nn.ModuleList(Dense(inputs, outputs, pace=0.05) for inputs, outputs in sizes)

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        w = torch.cat([z, self.embed(labels)], 1)
        for layer in self.layers:
            w = F.leaky_relu(layer(w), LEAK) * 2**0.5
        return w  # (batch, LATENT)


class StyledConv(nn.Module):
    """Convolution, noise, and AdaIN (equation 3): the style sets each channel's mean and spread."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv, self.style = Conv(inputs, outputs), Dense(LATENT, 2 * outputs)
        self.norm = InstanceNorm()
        self.noise = nn.Parameter(torch.zeros(outputs, 1, 1))

    def forward(self, x: Tensor, w: Tensor) -> Tensor:
        x = self.conv(x)
        x = F.leaky_relu(x.addcmul(self.noise.to(x.dtype), torch.randn_like(x[:, :1])), LEAK)
        scale, shift = (0.3 * self.style(w))[:, :, None, None].chunk(2, 1)
        styled: Tensor = self.norm(x, 1 + scale) + shift
        return styled


class Level(nn.Module):
    """Doubles the size of the features and of the image so far."""

    def __init__(self, inputs: int, outputs: int, convs: int) -> None:
        super().__init__()
        self.convs = nn.ModuleList(map(StyledConv, (inputs, outputs), [outputs] * convs))
        self.to_image = Conv(outputs, 1, kernel=1, gain=0.08)

    def forward(self, x: Tensor, image: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        x = F.interpolate(x, scale_factor=2.0, mode="bilinear")
        for conv in self.convs:
            x = conv(x, w)
        return x, F.interpolate(image, scale_factor=2.0, mode="bilinear") + self.to_image(x)


class Generator(nn.Module):
    """Images run from -1 to 1. They are added to `base`, which starts as the mean film."""

    def __init__(self, widths: list[int], classes: int, mapping_layers: int) -> None:
        super().__init__()
        side = FIRST_SIDE * 2 ** (len(widths) - 1)
        self.mapping = Mapping(classes, mapping_layers)
        self.start = nn.Parameter(torch.randn(1, widths[0], FIRST_SIDE, FIRST_SIDE))
        self.first = StyledConv(widths[0], widths[0])
        convs = [2] * (len(widths) - 2) + [1]  # the finest level is by far the dearest
        self.levels = nn.ModuleList(map(Level, widths, widths[1:], convs))
        self.base = nn.Buffer(torch.zeros(side, side))

    def synthesize(self, coarse: Tensor, fine: Tensor, crossover: int) -> Tensor:
        """Style mixing: levels before `crossover` take the one style, and the rest the other."""
        x = self.first(self.start.expand(len(coarse), -1, -1, -1), coarse)
        image = torch.zeros_like(x[:, :1], dtype=torch.float32)
        for number, level in enumerate(self.levels):
            x, image = level(x, image, coarse if number < crossover else fine)
        return image + self.base

    def forward(self, z: Tensor, labels: Tensor) -> Tensor:
        w = self.mapping(z, labels)
        return self.synthesize(w, w, 0)


class Down(nn.Module):
    """A residual block that halves the size."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = Conv(inputs, inputs), Conv(inputs, outputs)
        self.shortcut = Conv(inputs, outputs, kernel=1, gain=1)

    def forward(self, x: Tensor) -> Tensor:
        body = self.second(F.avg_pool2d(F.leaky_relu(self.first(x), LEAK), 2))
        summed: Tensor = F.leaky_relu(body, LEAK) + self.shortcut(F.avg_pool2d(x, 2))
        return summed / 2**0.5


class Discriminator(nn.Module):
    """Gives the logit that an image is a real film of its class."""

    def __init__(self, widths: list[int], classes: int) -> None:
        super().__init__()
        widths = widths[-2::-1]
        self.stem = nn.Sequential(nn.PixelUnshuffle(2), Conv(4, widths[0]), nn.LeakyReLU(LEAK))
        self.downs = nn.Sequential(*map(Down, widths, widths[1:]))
        self.judge = nn.Sequential(
            Conv(widths[-1] + 1, widths[-1]),
            nn.LeakyReLU(LEAK),
            nn.Flatten(),
            Dense(widths[-1] * FIRST_SIDE**2, widths[-1]),
            nn.LeakyReLU(LEAK),
            Dense(widths[-1], 1 + classes),
        )

    def forward(self, image: Tensor, labels: Tensor) -> Tensor:
        x = self.downs(self.stem(image).contiguous(memory_format=torch.channels_last))
        # How varied the batch is, so that a generator that repeats itself is found out.
        variety = (x.float().var(0, correction=0) + 1e-8).sqrt().mean().expand_as(x[:, :1])
        logits: Tensor = self.judge(torch.cat([x, variety.to(x.dtype)], 1)).float()
        return logits[:, 0] + logits.gather(1, 1 + labels[:, None])[:, 0]


def level_widths(size: int, finest: int) -> list[int]:
    """Give the channels from 4 px to `size`: `finest` there, and up to eight times as many."""
    levels = int(math.log2(size // FIRST_SIDE)) + 1
    return [finest * 2 ** min(level, 3) for level in reversed(range(levels))]
