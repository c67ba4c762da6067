"""The files that a federation leaves beside its model, and their gist as text."""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from lunglens.files import replacing
from lunglens.reports.charts import Charts
from lunglens.reports.comparison_report import describe
from lunglens.reports.pages import write_page
from lunglens.reports.records import printable

Json = dict[str, Any]

MEGABYTE = 1e6
DIRECTIONS = {"bytes_to_sites": "to the sites", "bytes_from_sites": "from the sites"}


def write_federation(results: Json, out: Path) -> None:
    """Write `federation.json` and `report.html`. Neither names a film or a patient."""
    with replacing(out / "federation.json") as scratch:
        scratch.write_text(json.dumps(results, indent=2) + "\n")
    more = {"charts": _charts(results), "means": _mean_aucs(results), "sent": _sent(results)}
    write_page("federation.html", out / "report.html", model=None, **results, **more)


def summarize(results: Json) -> Iterator[str]:
    tested = {name: site["test"] for name, site in results["sites"].items() if site["test"]}
    if tested:
        rows = [*tested.items(), ("overall", results["overall"])]
        alone: Json = {"against_first": {}, "warnings": []}
        yield describe(
            "Tested at each site", [row | alone | {"recipe": name} for name, row in rows]
        )
    for data, table in results["tables"].items():
        yield describe(f"Tested on {data}", table)
    if means := _mean_aucs(results):
        yield "Mean AUC: " + ", ".join(
            f"{printable(name)} {auc:.3f}" for name, auc in means.items()
        )
    yield f"Kept round {results['best_round']} of {len(results['rounds'])}. {_sent(results)}"
    if results["privacy"]:
        yield results["privacy"]


def _mean_aucs(results: Json) -> dict[str, float]:
    """Give each model's mean over the test sets, where there are several."""
    tables = [rows for rows in results["tables"].values() if rows[0]["auc"] is not None]
    models = zip(*tables, strict=True) if len(tables) > 1 else ()
    return {rows[0]["recipe"]: fmean(row["auc"] for row in rows) for rows in models}


def _sent(results: Json) -> str:
    totals = {way: sum(done[key] for done in results["rounds"]) for key, way in DIRECTIONS.items()}
    amounts = " and ".join(f"{total / MEGABYTE:,.1f} MB {way}" for way, total in totals.items())
    return f"The rounds sent {amounts}."


def _charts(results: Json) -> Charts:
    charts, rounds = Charts(), results["rounds"]
    numbers = [done["number"] for done in rounds]
    for key, title in (("loss", "loss"), ("auc", "AUC")):
        with charts.draw(f"Validation {title} by round", "Round", title) as axes:
            # A baseline has a round for each epoch, and is stretched to the same films seen.
            for name, own in ({"federated": rounds} | results["baselines"]).items():
                across = [done["number"] * len(rounds) / len(own) for done in own]
                axes.plot(across, np.array([done[key] for done in own], float), ".-", label=name)
            axes.legend(fontsize=6)
    with charts.draw("The federation's validation AUC at each site", "Round", "AUC") as axes:
        for name in results["sites"]:
            aucs = np.array([done["site_auc"].get(name) for done in rounds], float)
            axes.plot(numbers, aucs, ".-", label=name)
        axes.legend(fontsize=6)
    with charts.draw("Bytes sent so far", "Round", "MB") as axes:
        for key, way in DIRECTIONS.items():
            axes.plot(numbers, np.cumsum([done[key] for done in rounds]) / MEGABYTE, label=way)
        axes.legend()
    return charts
