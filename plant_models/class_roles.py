"""What the names of classes say: which are healthy, and which belong to one crop."""

import re
import unicodedata
from collections.abc import Sequence

from plant_models.errors import PlantModelsError, some

_HEALTHY = re.compile(
    r"(?<!\bnon )(?<!\bnot )(?<!\bno )\b(healthy?|normal|asymptomatic|uninfected|no (disease|symptoms?)|disease free"
    r"|san[oa]s?|saines?|sains?|gesunde?|gezond|saudavel|sadi[oa]|sehat)\b|(?<![不非])健康|\bздоров"
)
_FILLER = {"leaf", "leaves", "plant", "plants"}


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


def _plain(name: str) -> str:
    """Lower-case words without accents, also from `CornHealthy` and `Corn___healthy`."""
    spaced = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return " ".join(re.findall(r"[^\W_]+", "".join(c for c in spaced if not unicodedata.combining(c)).casefold()))
