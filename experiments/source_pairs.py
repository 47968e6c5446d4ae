"""Pairs of sources: photos to train on, and other people's photos of the same classes to test on."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from data_prep.catalogue import source_named
from data_prep.data_set import DataMissing
from plant_models.console import log
from plant_models.data.sources import Source, read_source

_APPLE = {"Apple___healthy": "healthy", "Apple___Cedar_apple_rust": "rust", "Apple___Apple_scab": "scab"}


@dataclass(frozen=True)
class Pair:
    name: str  # pairs that agree up to a slash share their runs
    first: Source
    second: Source


def standard_pairs(data: Path, only: str | None = None, further: bool = False) -> Iterator[Pair]:
    """Those of the six that are in `data`, and that `only` names. docs/results.md says where each comes from.

    The `further` pairs test the same runs on yet other sources.
    """

    def named(name: str, classes: dict[str, str] | None = None) -> Callable[[], Source]:
        return lambda: _only(source_named(name, data), classes) if classes else source_named(name, data)

    def elsewhere(name: str) -> Callable[[], Source]:
        def read() -> Source:
            if not (folder := data / "elsewhere" / name).is_dir():
                raise DataMissing(f"There is no {folder}.")
            return read_source(folder)

        return read

    unchanged, as_plantvillage = {name: name for name in _APPLE.values()}, {ours: its for its, ours in _APPLE.items()}
    pairs = {
        "season": (named("apple2021"), named("apple", unchanged)),
        "apple": (named("plantvillage", _APPLE), named("apple", unchanged)),
        "potato": (named("potato"), elsewhere("potato")),
        "maize": (named("maize"), elsewhere("maize")),
        "sugarcane": (named("sugarcane"), elsewhere("sugarcane")),
        "plantdoc": (named("plantvillage"), elsewhere("plantvillage")),
    }
    if further:
        seconds = {
            "season/plantvillage": named("plantvillage", _APPLE),
            "apple/apple2021": named("apple2021", unchanged),
            "plantdoc/apple": named("apple", as_plantvillage),
            "plantdoc/apple2021": named("apple2021", as_plantvillage),
            "plantdoc/potato": elsewhere("potato"),
        }
        pairs = {name: (pairs[name.partition("/")[0]][0], second) for name, second in seconds.items()}
    for name, (first, second) in pairs.items():
        if only and name not in only.split(","):
            continue
        try:
            yield Pair(name, first(), second())
        except DataMissing as missing:
            log.warning(f"The pair {name} is left out. {missing}")


def is_for_choosing(digest: str) -> bool:
    """Half of each second source, cut by content, is for choosing methods and settings. The other half is reported."""
    return int(digest[:8], 16) % 2 == 0


def _only(source: Source, classes: dict[str, str]) -> Source:
    table = source.table[source.table["label"].isin(classes)]
    return replace(source, table=table.assign(label=table["label"].map(classes)).reset_index(drop=True))
