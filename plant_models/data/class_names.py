"""From labels as people type them to classes: one spelling for each, several joined by `+`, and no placeholders."""

import ast
import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from decimal import Decimal

import pandas as pd

from plant_models.class_roles import joined
from plant_models.console import log
from plant_models.errors import some

# `None` is not here: it often means "no disease".
_PLACEHOLDER = re.compile(
    r"[\s?.*/_\-–—]*|[#<(\[]?(n[./ ]?a\.?|n[./]d\.?|nan|null|missing|blank|empty)[>)\]]?|\\n"
    r"|#(ref!|value!|name\?|div/0!|num!|null!|spill!|calc!|nv|n/d)|tb[acd]|to ?do|to (be )?(label+ed|label|sort|check)"
    r"|unknown|unsure|uncertain|undefined|undetermined|unidentified|unsorted|unclassified|unassigned|pending|skip(ped)?"
    r"|(un|not )(label+ed|annotated|scored|rated|assessed|recorded)|not (available|applicable|sure|determined)"
    r"|no ?(label|data)|don'?t know"
)
_NUMBER = re.compile(r"(-?\d+)(?:[.,](\d+))?")
_SCIENTIFIC = re.compile(r"-?\d([.,]\d+)?[eE][+-]\d\d?")
# A plus that ends a word, as in `K+ deficiency` or `3+`, is part of the name.
_ALWAYS_BETWEEN = re.compile(r"\s+\+\s*|\+(?=[^\s+])|\s*[;|]\s*")
# Single names hold these too, so they divide a label only into labels that the data has.
_SOMETIMES_BETWEEN = (re.compile(r"\s*[,&/:+\n]\s*(?:and )?|\s+and\s+", re.IGNORECASE), re.compile(r"[\s,]+"))


def fold(text: str) -> str:
    """Text without its letter case, letter width, stray spaces or a number's trailing zeros."""
    return _plain_number(" ".join(unicodedata.normalize("NFKC", text).casefold().split()))


def class_key(label: str) -> str:
    """Labels with the same key are one class. Beyond `fold`, `_` for a space and the order around `+` do not count."""
    spaced = re.sub(r"_|(?<=[^\W\d])-(?=[^\W\d])", " ", label)
    return "+".join(sorted(fold(part) for part in fold(spaced).split("+")))


def folder_name(label: str) -> str:
    """With `_` for what a folder's name cannot hold on some system."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]|^\.|[. ]$', "_", label)


def is_placeholder(cell: str) -> bool:
    """Whether a cell is empty or stands for "nothing filled in"."""
    return bool(_PLACEHOLDER.fullmatch(fold(cell.replace("_", " ").replace("-", " "))))


def labels_in(value: object) -> list[str]:
    """The labels in a list, or in one of Label Studio's results."""
    if isinstance(value, list):
        return [label for item in value for label in labels_in(item)]
    if not isinstance(value, dict):
        return [] if value is None else [str(value).strip()]
    if "taxonomy" in value:
        return [" > ".join(branch) for branch in value["taxonomy"]]
    answers = ("choices", "labels", "rating", "number", "text")
    return labels_in([item for key, item in value.items() if str(key).endswith(answers)])


def unpacked(cell: str) -> str:
    """A cell's label, where it may hold JSON or a Python list."""
    if cell.startswith(("[", "{")):
        for parse in (json.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError):
                return joined(labels_in(parse(cell)))
    return cell


def classes_of(labels: pd.Series, literal: bool = False) -> pd.Series:
    """Each label's class, or nothing for a placeholder. `literal` keeps placeholders and never divides a label."""
    counts = Counter(sorted(labels))
    parts = {label: [label] for label in counts} if literal else _without_placeholders(_divided(counts), counts)
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for label, count in counts.items():
        for part in parts[label]:
            spellings[class_key(part)][" ".join(unicodedata.normalize("NFC", part).split())] += count
    usual = {key: names.most_common(1)[0][0] for key, names in spellings.items()}
    if not literal:
        usual = {key: _plain_number(name) for key, name in usual.items()}
    classes = {label: joined(usual[class_key(part)] for part in parts[label]) for label in counts}

    members = defaultdict(list)
    for label, name in classes.items():
        members[name].append(label)
    for name, written in members.items():
        if name and len(written) > 1:
            log.warning(f"The labels {some(map(repr, written))} are read as one class, {name!r}.")
    return labels.map(classes)


def _plain_number(text: str) -> str:
    if _SCIENTIFIC.fullmatch(text):
        text = f"{Decimal(text.replace(',', '.')):f}"
    number = _NUMBER.fullmatch(text)
    return f"{number[1]}.{(number[2] or '').rstrip('0')}".removesuffix(".") if number else text


def _divided(labels: Iterable[str]) -> dict[str, list[str]]:
    """The single labels that each label holds."""
    parts = {label: [label] if _SCIENTIFIC.fullmatch(label) else _pieces(_ALWAYS_BETWEEN, label) for label in labels}
    for between in _SOMETIMES_BETWEEN:
        pieces = {part: _pieces(between, part) for found in parts.values() for part in found}
        keys = {part: tuple(map(class_key, found)) for part, found in pieces.items()}
        known = {class_key(part) for part in pieces}
        # `rust, scab` beside `scab, rust` shows that both are labels, even if neither is ever alone.
        orders = Counter(frozenset(order) for order in set(keys.values()) if not any(map(str.isdigit, order)))
        known |= {key for same, count in orders.items() if count > 1 for key in same}
        divisible = {part for part in pieces if known.issuperset(keys[part]) and not _NUMBER.fullmatch(part)}
        parts = {
            label: [piece for part in found for piece in (pieces[part] if part in divisible else [part])]
            for label, found in parts.items()
        }
    return parts


def _pieces(between: re.Pattern[str], label: str) -> list[str]:
    return [piece for piece in between.split(label) if piece.strip()] or [label]


def _without_placeholders(parts: dict[str, list[str]], counts: Counter[str]) -> dict[str, list[str]]:
    # Beside grades from 0 up, -1 and -999 are the usual codes for "not scored".
    graded = sum(fold(label).isdigit() for label in parts) > 1
    missing = [
        label
        for label, found in parts.items()
        if all(map(is_placeholder, found)) or (graded and re.fullmatch("-(1|9+)", fold(label)))
    ]
    if missing:
        log.warning(
            f"{sum(counts[label] for label in missing)} photos are left out, since {some(map(repr, missing))} "
            "stands for no label. If it is a class, add --literal-labels."
        )
    return parts | {label: [] for label in missing}
