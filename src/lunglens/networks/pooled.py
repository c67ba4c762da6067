"""EDLNet's heads (Biswas et al. 2025): scikit-learn's fitted classifiers, as tensor arithmetic.

In this form they export with a gradient, and run as matrix products. Explaining a film through
ONNX's own operators for SVMs and neighbours would take seconds.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lunglens.arrays import Array

VOTE_FLOOR = 0.01  # added to a share of the votes, whose logarithm is the logit


def _buffer(values: Any) -> Tensor:
    tensor = torch.tensor(np.asarray(values))
    return nn.Buffer(tensor.float() if tensor.is_floating_point() else tensor)


def _squared_distances(x: Tensor, points: Tensor) -> Tensor:
    return x.square().sum(1, keepdim=True) - 2 * x @ points.T + points.square().sum(1)


def _both_sides(scores: Tensor) -> Tensor:
    """scikit-learn gives two classes one score."""
    return F.pad(scores, (1, 0)) if scores.size(1) == 1 else scores


class PooledHead(nn.Module):
    """Pools the branches' maps, keeps the `chosen` channels, standardises them, and decides."""

    def __init__(self, chosen: Array, centre: Array, spread: Array, decide: nn.Module) -> None:
        super().__init__()
        self.chosen, self.centre, self.spread = map(_buffer, (chosen, centre, spread))
        self.decide = decide

    def forward(self, *maps: Tensor) -> Tensor:
        pooled = torch.cat([values.mean((2, 3)) for values in maps], 1)
        logits: Tensor = self.decide(
            (pooled.index_select(1, self.chosen) - self.centre) / self.spread
        )
        return logits


class Dense(nn.Module):
    """From a `LogisticRegression`: one dense layer with a softmax."""

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        self.weight, self.bias = _buffer(fitted.coef_), _buffer(fitted.intercept_)

    def forward(self, x: Tensor) -> Tensor:
        return _both_sides(F.linear(x, self.weight, self.bias))


class SupportVectors(nn.Module):
    """From a `OneVsRestClassifier` of `SVC`s with the RBF kernel and one numeric gamma."""

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        machines = fitted.estimators_
        self.gamma = float(machines[0].gamma)
        self.vectors = _buffer(np.concatenate([m.support_vectors_ for m in machines]))
        self.weight = _buffer(torch.block_diag(*(torch.tensor(m.dual_coef_) for m in machines)))
        self.bias = _buffer(np.concatenate([m.intercept_ for m in machines]))

    def forward(self, x: Tensor) -> Tensor:
        kernel = torch.exp(-self.gamma * _squared_distances(x, self.vectors))
        return _both_sides(F.linear(kernel, self.weight, self.bias))


class NaiveBayes(nn.Module):
    """From a `GaussianNB`. The logits are log-likelihoods per feature, or they would be huge."""

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        self.mean, self.variance = _buffer(fitted.theta_), _buffer(fitted.var_)
        self.bias = _buffer(
            np.log(fitted.class_prior_) - np.log(2 * np.pi * fitted.var_).sum(1) / 2
        )

    def forward(self, x: Tensor) -> Tensor:
        misfit = ((x[:, None] - self.mean).square() / self.variance).sum(2) / 2
        return (self.bias - misfit) / x.size(1)


class Neighbours(nn.Module):
    """From a `KNeighborsClassifier` with equal votes, and the rows that it was fitted to."""

    def __init__(self, fitted: Any, rows: Array, labels: Array) -> None:
        super().__init__()
        self.count = int(fitted.n_neighbors)
        self.rows, self.votes = _buffer(rows), _buffer(np.eye(len(fitted.classes_))[labels])

    def forward(self, x: Tensor) -> Tensor:
        nearest = _squared_distances(x, self.rows).topk(self.count, largest=False).indices
        return (self.votes[nearest].mean(1) + VOTE_FLOOR).log()


class Forest(nn.Module):
    """From a `RandomForestClassifier`. All trees descend together; a leaf leads to itself."""

    def __init__(self, fitted: Any) -> None:
        super().__init__()
        trees = [estimator.tree_ for estimator in fitted.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        for tree, root in zip(trees, roots, strict=True):
            pairs = np.column_stack((tree.children_left, tree.children_right))
            children.append(root + np.where(pairs < 0, np.arange(len(pairs))[:, None], pairs))
        self.depth = max(tree.max_depth for tree in trees)
        self.roots, self.below = _buffer(roots), _buffer(np.concatenate(children).ravel())
        self.feature = _buffer(np.concatenate([tree.feature.clip(min=0) for tree in trees]))
        self.threshold = _buffer(np.concatenate([tree.threshold for tree in trees]))
        self.votes = _buffer(np.concatenate([tree.value[:, 0] for tree in trees]))

    def forward(self, x: Tensor) -> Tensor:
        nodes = self.roots.expand(x.size(0), -1)  # (batch, trees)
        for _ in range(self.depth):
            goes_right = x.gather(1, self.feature[nodes]) > self.threshold[nodes]
            nodes = self.below[2 * nodes + goes_right.long()]
        return (self.votes[nodes].mean(1) + VOTE_FLOOR).log()
