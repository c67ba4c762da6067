"""CycleGAN's networks (Zhu et al. 2017), for images that run from -1 to 1."""

from itertools import pairwise

from torch import Tensor, nn

from lunglens.networks.blocks import InstanceNorm

LEAK = 0.2


def _layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    padding = (kernel - 1) // 2
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, padding, bias=False),
        InstanceNorm(),
        nn.LeakyReLU(LEAK),
    )


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(_layer(width, width), _layer(width, width)[:-1])

    def forward(self, x: Tensor) -> Tensor:
        summed: Tensor = x + self.body(x)
        return summed


class Translator(nn.Module):
    """Gives what to add to a film, so that training starts from the film and not from noise."""

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        widths = (width, 2 * width, 4 * width)
        last = nn.Conv2d(width, 1, 3, padding=1, bias=False)
        nn.init.zeros_(last.weight)
        self.layers = nn.Sequential(
            _layer(1, width, kernel=5),
            *(_layer(fine, coarse, stride=2) for fine, coarse in pairwise(widths)),
            *(Residual(widths[-1]) for _ in range(blocks)),
            *(
                nn.Sequential(_layer(coarse, fine), nn.Upsample(scale_factor=2, mode="bilinear"))
                for coarse, fine in pairwise(widths[::-1])
            ),
            last,
            nn.Tanh(),
        )

    def forward(self, image: Tensor) -> Tensor:
        change: Tensor = self.layers(image)
        return change


class PatchDiscriminator(nn.Sequential):
    """Scores each 70 px patch: 1 for real, 0 for made."""

    def __init__(self, width: int) -> None:
        super().__init__(
            nn.Conv2d(1, width, 4, 2, 1),
            nn.LeakyReLU(LEAK),
            _layer(width, 2 * width, kernel=4, stride=2),
            _layer(2 * width, 4 * width, kernel=4, stride=2),
            _layer(4 * width, 8 * width, kernel=4),
            nn.Conv2d(8 * width, 1, 4, padding=1),
        )
