"""Heads over the fused maps of several backbones (Ukwuoma et al. 2023)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

GRID = 8  # every branch is resampled to this side, so that their cells cover the same anatomy
PATCH = 2
SIDE = GRID // PATCH  # of the grid of tokens
WINDOW = 2
PLAIN_WIDTH = 32
DROPOUT, LAST_DROPOUT = 0.01, 0.5

Shape = Sequence[int]  # channels, rows, columns


class Aligned(nn.Module):
    """Brings one branch to the common grid, and to a common scale."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        channels, rows, columns = shape
        self.centre = nn.Buffer(torch.zeros(channels))
        self.spread = nn.Buffer(torch.ones(()))
        # Resampling as a matrix product is quicker to train through, and its gradient exports.
        cells = torch.eye(rows * columns).view(-1, 1, rows, columns)
        resampled = F.interpolate(cells, GRID, mode="bilinear", antialias=True)
        self.resample = nn.Buffer(resampled.flatten(1).T.contiguous(), persistent=False)

    def adapt(self, maps: Tensor) -> None:
        """Take the scale from some training films: backbones differ in it a hundredfold."""
        self.centre.copy_(maps.mean((0, 2, 3)))
        self.spread.copy_((maps - self.centre[:, None, None]).std().clamp(min=1e-6))

    def forward(self, maps: Tensor) -> Tensor:
        cells = self.resample @ maps.flatten(2).transpose(1, 2)
        return (cells - self.centre) / self.spread  # (batch, GRID * GRID, channels)


def squares(cells: Tensor, side: int) -> Tensor:
    """Group cells in squares: (batch, cells, channels) to (batch, squares, 4, channels)."""
    grid = torch.unflatten(cells, 1, (side // 2, 2, side // 2, 2))
    return grid.transpose(2, 3).flatten(3, 4).flatten(1, 2)


class WindowAttention(nn.Module):
    """Swin's attention (Liu et al. 2021). With 16 tokens, a mask does the work of windows."""

    def __init__(self, width: int, heads: int, shift: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.project = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.dropout = nn.Dropout(DROPOUT)
        reach = 2 * WINDOW - 1
        self.bias = nn.Parameter(0.02 * torch.randn(reach**2, heads))
        places = torch.cartesian_prod(torch.arange(SIDE), torch.arange(SIDE))
        offsets = (places[:, None] - places + WINDOW - 1).clamp(0, reach - 1)
        self.offsets = nn.Buffer(offsets[..., 0] * reach + offsets[..., 1], persistent=False)
        windows = (places + shift) // WINDOW
        self.apart = nn.Buffer(-1e4 * (windows[:, None] != windows).any(2), persistent=False)

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """Give the mixed tokens, and the attention as (batch, heads, tokens, tokens)."""
        q, k, v = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        scores = q @ k.transpose(2, 3) / q.size(3) ** 0.5
        attention = (scores + self.bias[self.offsets].permute(2, 0, 1) + self.apart).softmax(3)
        mixed = (self.dropout(attention) @ v).transpose(1, 2).flatten(2)
        return self.dropout(self.project(mixed)), attention


class SwinBlock(nn.Module):
    def __init__(self, width: int, heads: int, shift: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.attention = WindowAttention(width, heads, shift)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, 4 * width),
            nn.GELU(),
            nn.Dropout(DROPOUT),
            nn.Linear(4 * width, width),
            nn.Dropout(DROPOUT),
        )

    def forward(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        mixed, attention = self.attention(self.norm(tokens))
        tokens = tokens + mixed
        return tokens + self.mlp(tokens), attention


class Transformer(nn.Module):
    """The paper's encoder: patches of the fused maps, two Swin blocks, merging and pooling."""

    def __init__(self, shapes: Sequence[Shape], classes: int, heads: int, width: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(map(Aligned, shapes))
        self.embed = nn.Linear(PATCH**2 * sum(shape[0] for shape in shapes), width)
        self.positions = nn.Parameter(0.02 * torch.randn(SIDE**2, width))
        self.blocks = nn.ModuleList(SwinBlock(width, heads, shift) for shift in (0, WINDOW // 2))
        self.merge = nn.Sequential(nn.LayerNorm(4 * width), nn.Linear(4 * width, 2 * width))
        self.dense = nn.Sequential(
            nn.Linear(2 * width, width),
            nn.ReLU(),
            nn.Dropout(LAST_DROPOUT),
            nn.Linear(width, classes),
        )

    def encode(self, maps: Sequence[Tensor]) -> tuple[Tensor, list[Tensor]]:
        fused = torch.cat([align(m) for align, m in zip(self.branches, maps, strict=True)], 2)
        tokens, attentions = self.embed(squares(fused, GRID).flatten(2)) + self.positions, []
        for block in self.blocks:
            tokens, attention = block(tokens)
            attentions.append(attention)
        return tokens, attentions

    def forward(self, *maps: Tensor) -> Tensor:
        tokens, _ = self.encode(maps)
        logits: Tensor = self.dense(self.merge(squares(tokens, SIDE).flatten(2)).mean(1))
        return logits


class Attention(nn.Module):
    """A view into a transformer, for `explain`."""

    def __init__(self, transformer: Transformer) -> None:
        super().__init__()
        self.transformer = transformer

    def forward(self, *maps: Tensor) -> tuple[Tensor, Tensor]:
        """Give (batch, blocks, heads, tokens, tokens), and the positions' cosine similarities."""
        positions = F.normalize(self.transformer.positions, dim=1)
        return torch.stack(self.transformer.encode(maps)[1], 1), positions @ positions.T


class Plain(nn.Module):
    """The paper's baseline: each branch is pooled 2 x 2 and projected; a dense layer joins them."""

    def __init__(self, shapes: Sequence[Shape], classes: int) -> None:
        super().__init__()
        self.branches = nn.ModuleList(map(Aligned, shapes))
        self.projections = nn.ModuleList(nn.Linear(SIDE**2 * s[0], PLAIN_WIDTH) for s in shapes)
        self.dense = nn.Sequential(
            nn.ReLU(),
            nn.Linear(len(shapes) * PLAIN_WIDTH, PLAIN_WIDTH),
            nn.ReLU(),
            nn.Linear(PLAIN_WIDTH, classes),
        )

    def forward(self, *maps: Tensor) -> Tensor:
        parts = zip(self.branches, self.projections, maps, strict=True)
        vectors = [
            project(squares(align(m), GRID).mean(2).flatten(1)) for align, project, m in parts
        ]
        logits: Tensor = self.dense(torch.cat(vectors, 1))
        return logits
