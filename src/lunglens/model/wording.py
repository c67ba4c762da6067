"""The plain sentence that says a result."""

from collections.abc import Sequence

from lunglens.model.prediction import ZONES, Region, Side

CAUSES = ("bacterial", "viral")


def caution(classes: Sequence[str]) -> str | None:
    """Give what must stand wherever these classes are shown."""
    shows_cause = not set(CAUSES).isdisjoint(classes)
    return (
        "Bacterial and viral name patterns, and are no guide to antibiotics."
        if shows_cause
        else None
    )


def summarize(
    label: str, positive: bool, uncertain: bool, regions: Sequence[Region], side_assumed: bool
) -> str:
    """Say the finding and its place. A negative is never "healthy": nothing else is looked for."""
    finding = "signs of pneumonia" if positive else "no sign of pneumonia"
    if label in CAUSES:
        finding += f" ({label} pattern, which is no guide to antibiotics)"
    elif label not in ("normal", "pneumonia"):
        finding += f" ({label})"
    if regions:
        sides = dict.fromkeys(region.side for region in regions)
        listed = " and ".join(_place(side, regions) for side in sides)
        finding += f": opacity in {listed}" if positive else f", but possible opacity in {listed}"
        finding += " (side assumed)" if side_assumed else ""
    elif positive:
        finding += ", with no focal opacity"
    return f"Uncertain: {finding}." if uncertain else f"{finding[0].upper()}{finding[1:]}."


def _place(side: Side, regions: Sequence[Region]) -> str:
    zones = [zone for zone in ZONES if any(r.side == side and zone in r.zones for r in regions)]
    if len(zones) == len(ZONES):
        return f"all zones of the {side} lung"
    return f"the {side} {' and '.join(zones)} zone{'s' * (len(zones) > 1)}"
