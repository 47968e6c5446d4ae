"""What the names of classes say: which are healthy, which belong to one crop, and in what order grades come."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

from plant_models.errors import PlantModelsError, some

_HEALTHY = re.compile(
    r"(?<!\bnon )(?<!\bnot )(?<!\bno )\b(healthy?|normal|asymptomatic|uninfected|no (disease|symptoms?)|disease free"
    r"|san[oa]s?|saines?|sains?|gesunde?|gezond|saudavel|sadi[oa]|sehat)\b|(?<![不非])健康|\bздоров"
)
_FILLER = {"leaf", "leaves", "plant", "plants"}
# A plus that ends a word, as in `K+ deficiency` or `3+`, is part of the name.
_JOINING_PLUS = re.compile(r"\+(?=[^\s+])")
_SEVERITY_WORDS = (
    "none|absent|zero", "trace", "very (low|mild|slight|light)", "low|mild|slight|light|early",
    "moderate|medium|mid|middle|intermediate", "high|severe|heavy|serious|late|advanced",
    "very (high|severe|heavy)|extreme", "dead",
)  # fmt: skip


def joined(labels: Iterable[str]) -> str:
    """The label of a photo with these classes."""
    return "+".join(sorted(set(labels) - {""}, key=lambda label: (label.casefold(), label)))


def parts_of(label: str) -> list[str]:
    return _JOINING_PLUS.split(label)


def healthy_classes(classes: Sequence[str], named: str = "auto") -> list[str]:
    """Those `named`, with commas between, or "none". By default, those whose name says so in a common language."""
    if named == "auto":
        return [name for name in classes if _HEALTHY.search(_plain(name))]
    known = {_plain(name): name for name in classes}
    if _plain(named) in known or _plain(named) == "none":
        return [name for name in classes if _plain(name) == _plain(named)]
    if unknown := [name.strip() for name in named.split(",") if _plain(name) not in known]:
        raise PlantModelsError(f"--healthy names {some(map(repr, unknown))}, but the classes are {some(classes, 50)}.")
    return sorted({known[_plain(name)] for name in named.split(",")})


def crops_of(classes: Sequence[str], healthy: Sequence[str]) -> list[int]:
    """A number for each class, shared with the healthy class whose other words it has: `corn rust`, `corn healthy`."""
    crops = {name: set(_HEALTHY.sub("", _plain(name)).split()) - _FILLER for name in healthy}

    def crop(name: str) -> str:
        fitting = [each for each, words in crops.items() if words and words <= set(_plain(name).split())]
        return name if name in healthy else max(fitting, key=lambda each: len(crops[each]), default=name)

    found = [crop(name) for name in classes]
    return [sorted(set(found)).index(each) for each in found]


def grade_order(classes: Sequence[str], named: str = "auto") -> list[str]:
    """From the mildest to the worst: as `named` between commas, or by the numbers or usual words in the names."""
    if named != "auto":
        order = [name.strip().casefold() for name in named.split(",")]
        if lacking := [name for name in classes if name.casefold() not in order]:
            raise PlantModelsError(f"--grades lacks {some(map(repr, lacking))}. List every grade, the mildest first.")
        return sorted(classes, key=lambda name: order.index(name.casefold()))
    healthy = healthy_classes(classes)
    others = [name for name in classes if name not in healthy]
    for rank in (_numbers_in, _severity_of):
        ranks = [rank(name) for name in others]
        if len(healthy) < 2 and all(ranks) and len(set(ranks)) == len(ranks):
            return healthy + sorted(others, key=rank)
    raise PlantModelsError(
        f"The order of the grades {some(map(repr, classes), 12)} cannot be told from their names. List them from the "
        "mildest to the worst, as in --grades none,some,much. If those are not the grades, pick their column with "
        "--label-column."
    )


def _numbers_in(name: str) -> tuple[float, ...]:
    """`<5` comes before `5-10`, and `>25` after `25`."""
    numbers = tuple(float(number.replace(",", ".")) for number in re.findall(r"\d+(?:[.,]\d+)?", name))
    return (*numbers, -1 if "<" in name else float(">" in name or "+" in name)) if numbers else ()


def _severity_of(name: str) -> tuple[float, ...]:
    pattern = r"(?<!very )\b({})\b"
    return tuple(place for place, words in enumerate(_SEVERITY_WORDS) if re.search(pattern.format(words), _plain(name)))


def _plain(name: str) -> str:
    """Lower-case words without accents, also from `CornHealthy` and `Corn___healthy`."""
    spaced = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return " ".join(re.findall(r"[^\W_]+", "".join(c for c in spaced if not unicodedata.combining(c)).casefold()))
