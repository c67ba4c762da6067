"""Building blocks that several networks share."""

from torch import Tensor, nn


def conv_block(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU, keeping the size."""
    padding = dilation * (kernel // 2)
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class InstanceNorm(nn.Module):
    """Written out, because PyTorch's own normalisation is many times slower to train on a CPU."""

    def forward(self, x: Tensor, scale: Tensor | float = 1.0) -> Tensor:
        cells = x.size(2) * x.size(3)  # `mean` would give its gradient another memory layout
        x = x - x.sum((2, 3), keepdim=True) / cells
        spread = ((x * x).sum((2, 3), keepdim=True) / cells + 1e-5).sqrt()
        return x * (scale / spread).to(x.dtype)


class ResidualBlock(nn.Module):
    """He et al. 2016."""

    def __init__(self, inputs: int, outputs: int, dilation: int = 1) -> None:
        super().__init__()
        self.body = nn.Sequential(
            conv_block(inputs, outputs, dilation=dilation),
            nn.Conv2d(outputs, outputs, 3, padding=1),
        )
        self.shortcut = nn.Identity() if inputs == outputs else nn.Conv2d(inputs, outputs, 1)

    def forward(self, x: Tensor) -> Tensor:
        summed: Tensor = self.shortcut(x) + self.body(x)
        return summed
