"""Recognising augmented copies by the names that tools give them."""

import re
from collections.abc import Hashable, Sequence
from pathlib import PurePosixPath

import pandas as pd

_EXTENSION = r"(?:jpe?g|png|bmp|tiff?|webp|gif|heic)"
_ROBOFLOW = re.compile(rf"(.+?)(?:[_-]{_EXTENSION})*\.rf\.[0-9a-z]{{6,}}")
_AUGMENTOR = re.compile(rf".*?_original_(.+)\.{_EXTENSION}_[0-9a-f]{{8}}-[0-9a-f-]{{27}}")
# ImageDataGenerator writes PREFIX_INDEX_RANDOM.
_KERAS = re.compile(r"(?P<prefix>.*)_(?P<index>0|[1-9]\d{0,5})_(?P<random>0|[1-9]\d{0,6})")
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|copy|kopie|copie|copia|cópia|副本|コピー|копия|"
    r"(?:[hv]|horizontal|vertical)?[ _-]?flip(?:ped)?[ _-]?(?:lr|tb|ud|[hvxy]|horizontal|vertical)?|mirror(?:ed)?|"
    r"rotat(?:e|ed|ion)|rot(?=[ _]?-?\d)|(?:new)?\d{1,3}deg(?:fliplr|fliptb)?|newpixel|newgrr|"
    r"zoom(?:ed)?|shear(?:ed)?|shift(?:ed)?|crop(?:ped)?|resized?|scaled|blur(?:red)?|nois[ey]|"
    r"bright(?:er|ness)?|darker|contrast|gamma|edited)"
    r"(?:[ _]?\(?-?\d{1,3}(?:\.\d+)?\)?)?"
)
_SUFFIXED = re.compile(rf"(.+?)(?:\.{_EXTENSION})?[ _.-]+\(?{_CHANGE}\)?")
_PREFIXED = re.compile(rf"(?:copy of |{_CHANGE}[_-](?![\d_]+$))(.+)")
# Browsers and phones give these names to any number of photos.
_ANONYMOUS = re.compile(r"(?:images?|img|photo|picture|download|untitled|unnamed|default)?")
# Where the original is absent, more files than this are numbered photos (`plot1_aug_31`), not copies of one.
_MAX_COPIES = 24


def trace_names(paths: Sequence[str], labels: Sequence[str]) -> pd.DataFrame:
    """For each photo, `family`, which it shares with its original and its copies, and that original's name.

    `original` is "" unless the photo's name marks it as a copy.
    """
    files = [PurePosixPath(path.casefold()) for path in paths]
    names = pd.DataFrame(
        {"folder": [str(file.parent) for file in files], "stem": [file.stem for file in files], "label": list(labels)}
    )
    names["source"] = names["stem"].map(_without_tool_marks)
    by_tool = names["source"] != names["stem"]
    names.update(numbered := _keras_sources(names))
    by_tool[numbered.index] = True
    unmarked = names["source"].map(_without_change_marks)
    changed = unmarked != names["source"]

    # A word such as `rot` or `aug` may be part of an ordinary name, so it needs support.
    family = [names["label"], unmarked]
    has_original = (~changed).groupby(family).transform("any")
    few = changed.groupby(family).transform("size") <= _MAX_COPIES
    believed = changed & (has_original | (few & unmarked.str.contains(r"\d")))
    names.loc[believed, "source"] = unmarked
    copy = (by_tool | believed) & ~names["source"].str.fullmatch(_ANONYMOUS)

    # Folders may each number their photos from 1, so a name reaches across them only where it leaves no doubt.
    family = [names["label"], names["source"]]
    originals = (~copy).groupby(family).transform("sum")
    everywhere = (originals == 1) | ((originals == 0) & names["source"].str.contains(r"\d{4}|[0-9a-f]{8}"))
    everywhere[numbered.index] &= originals[numbered.index] == 1
    family.append(names["folder"].mask(everywhere, ""))
    keys: list[Hashable] = list(zip(*family, strict=True))
    has_copy = copy.groupby(family).transform("any")
    return pd.DataFrame(
        {"family": pd.Series(keys, dtype=object).where(has_copy, ""), "original": names["source"].where(copy, "")}
    )


def _without_tool_marks(stem: str) -> str:
    while match := _ROBOFLOW.fullmatch(stem) or _AUGMENTOR.fullmatch(stem):
        stem = match[1]
    return stem


def _without_change_marks(stem: str) -> str:
    while match := _SUFFIXED.fullmatch(stem) or _PREFIXED.fullmatch(stem):
        stem = match[1]
    return stem


def _keras_sources(names: pd.DataFrame) -> pd.Series:
    """The sources of the files that ImageDataGenerator wrote, told from `plot_3_12` by their random last number."""
    parts = names["stem"].str.extract(f"^{_KERAS.pattern}$").dropna()
    sources, stems = {}, set(zip(names["label"], names["stem"], strict=True))
    for _, rows in parts.groupby(names["folder"]):
        numbers = rows["random"].astype(int)
        limit = 10**4 if numbers.max() < 10**4 else 10**7
        # Counters and clock times rise in small steps; random numbers lie far apart.
        steps = numbers.sort_values().groupby([rows["prefix"], rows["index"]]).diff().dropna()
        spread = len(steps) > 0 and steps.median() > limit / 200 and numbers.max() > limit / 2
        indexes = rows.groupby("prefix")["index"].transform("nunique")
        for row, prefix, index in rows[["prefix", "index"]].itertuples():
            if (names["label"][row], prefix) in stems:
                sources[row] = prefix
            elif spread and indexes[row] > 1:
                sources[row] = f"{prefix}_{index}_"
            # Augmenting one photo at a time leaves every index 0, and then only a prefix can name the photo.
            elif spread and index == "0" and re.search(r"\d", prefix) and rows["prefix"].nunique() > 1:
                sources[row] = prefix
    return pd.Series(sources, dtype=object, name="source")
