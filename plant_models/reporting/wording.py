"""Numbers and names as they stand in a sentence."""

from collections.abc import Iterable

from plant_models.errors import some


def counted(count: float, noun: str) -> str:
    """`1 photo`, `1,200 photos`, `4 classes`."""
    ending = "es" if noun.endswith("s") else "s"
    return f"{count:,.0f} {noun}{'' if count == 1 else ending}"


def share(value: float) -> str:
    """A whole percentage, which is 100% only if nothing is missing."""
    return f"{min(value, 0.999):.1%}" if 0.995 <= value < 1 else f"{value:.0%}"


def interval(low: float, high: float) -> str:
    return f"95% interval {share(low)} to {share(high)}"


def quoted(name: str) -> str:
    return f"‘{name}’"


def quoted_list(names: Iterable[str]) -> str:
    return some(map(quoted, names))
