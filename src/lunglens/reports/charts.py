"""The evaluation report's charts."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.manifold import TSNE
from sklearn.metrics import precision_recall_curve, roc_curve

from lunglens.arrays import Array
from lunglens.evaluation.evaluate import Evaluation
from lunglens.evaluation.faithfulness import STEPS
from lunglens.evaluation.metrics import Decisions, bins_of
from lunglens.reports.pages import data_url

STYLE: Any = {
    "text.parse_math": False,  # class names are users' text
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
MOST_POINTS = 1000
LEAST_POINTS = 10


class Charts(dict[str, str]):
    """Each chart's title, and a URL that holds it."""

    @contextmanager
    def draw(self, title: str, across: str, up: str) -> Iterator[Axes]:
        with matplotlib.rc_context(STYLE):
            figure = Figure((3.6, 3.3))
            figure.subplots_adjust(0.17, 0.15, 0.97, 0.97)
            yield figure.add_subplot(xlabel=across, ylabel=up)
            figure.savefig(content := io.BytesIO(), format="svg", metadata={"Date": None})
        self[title] = data_url(content.getvalue(), "image/svg+xml")

    def draw_tsne(self, title: str, features: Array, kinds: Array) -> None:
        """Map films by their features, coloured by kind, if there are enough of them."""
        chosen = np.random.default_rng(0).permutation(len(kinds))[:MOST_POINTS]
        if len(chosen) < LEAST_POINTS:
            return
        perplexity = min(30, len(chosen) / 4)
        embed = TSNE(perplexity=perplexity, max_iter=500, init="random", random_state=0)
        points = embed.fit_transform(features[chosen])
        with self.draw(title, "", "") as axes:
            for name in np.unique(kinds):
                x, y = points[kinds[chosen] == name].T
                axes.scatter(x, y, s=6, label=name)
            axes.set(xticks=[], yticks=[])
            axes.legend()


def draw_charts(evaluation: Evaluation) -> Charts:
    charts, decisions, metrics = Charts(), evaluation.decisions, evaluation.metrics
    if metrics["auc"] is not None:
        with charts.draw("ROC curve", "1 - specificity", "Sensitivity") as axes:
            axes.plot(*roc_curve(decisions.truth, decisions.chance)[:2])
            axes.plot(1 - metrics["specificity"], metrics["sensitivity"], "o", label="threshold")
            axes.plot((0, 1), (0, 1), ":", color="grey")
            axes.legend(loc="lower right")
        with charts.draw("Precision and recall", "Sensitivity (recall)", "Precision") as axes:
            axes.plot(*_recall_and_precision(decisions), drawstyle="steps-pre")
            axes.set_ylim(0, 1.03)
    if metrics["averages"] and metrics["averages"]["macro"]["auc"] is not None:
        with charts.draw("ROC by class", "1 - specificity", "Sensitivity") as axes:
            _by_class(axes, evaluation.by_class, lambda d: roc_curve(d.truth, d.chance)[:2])
        with charts.draw("Precision by class", "Sensitivity (recall)", "Precision") as axes:
            _by_class(axes, evaluation.by_class, _recall_and_precision)
    with charts.draw("Reliability", "Stated probability", "Share with pneumonia") as axes:
        _reliability(axes, decisions)
    features = np.stack([film.features for film in evaluation.scored])
    labels = np.array([film.sample.label for film in evaluation.scored])
    charts.draw_tsne("t-SNE of the features", features, labels)
    for curve, across in (("deletion", "hidden"), ("insertion", "shown")):
        if metrics["explanations"]:
            with charts.draw(curve.title(), f"Share of pixels {across}", "Network's score") as axes:
                for method, scores in metrics["explanations"].items():
                    style = ":" if method == "random" else "-"
                    axes.plot(STEPS, scores[f"{curve}_curve"], style, label=method)
                axes.legend()
    return charts


def _recall_and_precision(decisions: Decisions) -> tuple[Array, Array]:
    precision, recall, _ = precision_recall_curve(decisions.truth, decisions.chance)
    return recall[::-1], precision[::-1]


def _by_class(
    axes: Axes, questions: dict[str, Decisions], curve: Callable[[Decisions], tuple[Array, Array]]
) -> None:
    curves, grid = list(map(curve, questions.values())), np.linspace(0, 1, 200)
    for name, points in zip(questions, curves, strict=True):
        axes.plot(*points, label=name)
    axes.plot(
        grid, np.mean([np.interp(grid, *points) for points in curves], 0), "k--", label="macro"
    )
    axes.plot(*curve(Decisions.pooled(list(questions.values()))), "k:", label="micro")
    axes.legend()


def _reliability(axes: Axes, decisions: Decisions) -> None:
    bins = bins_of(decisions.chance)
    members = [bins == number for number in np.unique(bins)]
    stated = [decisions.chance[films].mean() for films in members]
    found = [decisions.truth[films].mean() for films in members]
    axes.plot((0, 1), (0, 1), ":", color="grey")
    axes.plot(stated, found)
    axes.scatter(stated, found, [10 + 200 * films.mean() for films in members])
