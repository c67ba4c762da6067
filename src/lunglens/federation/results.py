"""What a federation reports, as plain data."""

from collections.abc import Mapping
from typing import Any

import msgspec

from lunglens.evaluation.metrics import measure
from lunglens.federation.counts import as_decisions
from lunglens.federation.messages import Tested
from lunglens.federation.plan import Plan
from lunglens.federation.privacy import guarantee
from lunglens.federation.progress import Record

FORMAT = 1

Json = dict[str, Any]


def results_of(plan: Plan, record: Record, tests: Mapping[str, Tested]) -> Json:
    results: Json = msgspec.to_builtins(
        {
            "format": FORMAT,
            "plan": plan,
            "privacy": guarantee(plan),
            "sites": {
                name: {"train": site.train, "val": site.val, "test": _row(tests.get(name))}
                for name, site in record.sites.items()
            },
            "overall": _row(_overall(tests)),
            "best_round": record.best_round,
            "rounds": record.rounds,
            "baselines": {},
            "tables": {},
        }
    )
    return results


def _overall(tests: Mapping[str, Tested]) -> Tested | None:
    if not tests:
        return None
    counts = [cell for tested in tests.values() for cell in tested.counts]
    return Tested(counts, *measure(as_decisions(counts)))


def _row(tested: Tested | None) -> Json | None:
    if tested is None:
        return None
    films = sum(count for _, count in tested.counts)
    return {"films": films, **tested.figures, "intervals": tested.intervals}
