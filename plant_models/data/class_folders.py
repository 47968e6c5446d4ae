"""Labels from folder names: a folder for each class, perhaps inside train, val and test."""

import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from plant_models.data.class_names import fold, is_placeholder
from plant_models.data.headers import part_named, words
from plant_models.data.label_files import COLUMNS
from plant_models.data.photo_files import is_hidden, photos_under
from plant_models.data.split_columns import NONE, UNIT
from plant_models.errors import PlantModelsError, some
from plant_models.settings import DataOptions

_LEVELS = {"outer": slice(1), "inner": slice(1, 2), "both": slice(2)}
_VIEW_NAMES = {"color", "colour", "grayscale", "segmented", "images", "masks", "annotations"}
_DIAGNOSIS = re.compile(
    r"\b((un)?healthy|diseased?|infected|rust|scab|blight|blast|spots?|mildew|mosaic|rot|virus|wilt|curl|mou?ld|smut|"
    r"canker|anthracnose|septoria|cercospora|mites?|miner|deficiency|scorch|streak|blotch)\b"
)

_Place = tuple[Path, tuple[str, ...], str]  # a photo, the folders that may name its class, and its part


def photo_folders(folder: Path) -> list[Path]:
    visible = (child for child in sorted(folder.iterdir()) if not is_hidden(child.name) and child.is_dir())
    return [child for child in visible if any(photos_under(child))]


def are_diagnoses(names: Iterable[str]) -> bool:
    """Whether any of the names has one of the commonest words for a leaf's condition."""
    return any(_DIAGNOSIS.search(words(name)) for name in set(names))


def read_class_folders(folder: Path, options: DataOptions) -> tuple[pd.DataFrame, list[str]]:
    """`COLUMNS` for each photo in a class folder, and what to tell the user if these labels are used."""
    places = _places(folder)
    notes = []
    if loose := [photo.name for photo, folders, _ in places if not folders]:
        notes.append(f"{folder}: {len(loose)} photos are in no class folder and are left out: {some(loose)}")
    places = [place for place in places if place[1]]
    if not places:
        raise PlantModelsError(
            f"{folder} holds no labelled photos. Put the photos in a folder for each class, or add a label CSV."
        )
    level = options.get("class_folders")
    if not level:
        _refuse_doubtful_levels(folder, [folders for _, folders, _ in places])
        if inner := sorted({"/".join(folders[:2]) for _, folders, _ in places if len(folders) > 1}):
            notes.append(
                f"{folder}: the photos in {some(inner)} get the class of the outer folder. "
                "If the inner folders are classes, add --class-folders inner or --class-folders both."
            )
    elif level not in _LEVELS:
        raise PlantModelsError(f"--class-folders cannot be {level!r}. Choose from {some(_LEVELS)}.")
    naming = _LEVELS[level or "outer"]
    grouped = options.get("group_column", "").casefold() != NONE
    rows = [
        (photo, _label(folders[naming] or folders), _group(folders[naming.stop :]) if grouped else "", part)
        for photo, folders, part in places
    ]
    if groups := sorted({group for _, _, group, _ in rows} - {""}):
        notes.append(
            f"{folder}: the photos in each folder such as {groups[0]!r} "
            "are kept together, so that none is tested after another was trained on. "
            f"To change that, say --group-column {NONE}."
        )
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object), notes


def _places(folder: Path, part: str = "") -> list[_Place]:
    children = photo_folders(folder)
    if len(children) == 1 and photo_folders(children[0]):
        return _places(children[0], part)
    if not part and any(part_named(child.name) for child in children):
        if strays := [child.name for child in children if not part_named(child.name)]:
            raise PlantModelsError(
                f"{folder} mixes parts of a split with other folders ({some(strays)}). Move those out, "
                "or name the folder that holds the classes."
            )
        places = [place for child in children for place in _places(child, part_named(child.name))]
        # Kaggle's `test/test/` and `test/images/` hold unlabelled photos, not a class.
        return [
            (photo, () if len(folders) == 1 and fold(folders[0]) in _VIEW_NAMES else folders, part)
            for photo, folders, part in places
        ]
    places = []
    for photo in photos_under(folder):
        folders = photo.parts[len(folder.parts) : -1]
        inner_part = next(filter(None, map(part_named, folders)), "")  # as in `rust/train/`
        places.append((photo, tuple(name for name in folders if not part_named(name)), part or inner_part))
    return places


def _label(folders: tuple[str, ...]) -> str:
    return folders[-1] if is_placeholder(folders[-1]) else " ".join(folders)


def _group(folders: tuple[str, ...]) -> str:
    """The outermost of these folders that is named for one plant or leaf, such as `plant_07`."""
    return next((fold(name) for name in folders if re.fullmatch(rf"{UNIT} ?\w?\d[\w ]*", words(name))), "")


def _refuse_doubtful_levels(root: Path, paths: list[tuple[str, ...]]) -> None:
    """Stops where the outer folders may be crops, sites or versions, each of which holds the classes."""
    outer = sorted({folders[0] for folders in paths})
    if sum(name.casefold() in _VIEW_NAMES for name in outer) > 1:
        raise PlantModelsError(
            f"The folders in {root} look like versions of one data set, not like classes. "
            f"Name one of them ({some(outer)}), or label the photos in a CSV."
        )
    pairs = sorted({folders[:2] for folders in paths if len(folders) > 1})
    inner = [name for _, name in pairs]
    if not pairs or (are_diagnoses(outer) and not are_diagnoses(inner)):
        return
    repeated = sum(count > 1 for count in Counter(map(fold, inner)).values())
    # Folders for days, plants and batches are numbered.
    worded = Counter(above for above, name in pairs if not re.search(r"\d", name))
    differing = [name for above, name in pairs if fold(name) != fold(above)]
    if are_diagnoses(differing) or repeated > 1 or max(worded.values(), default=0) > 1:
        above, name = pairs[0]
        raise PlantModelsError(
            f"The classes in {root} could be the outer folders ({some(outer)}) or the folders inside them "
            f"({some(dict.fromkeys(inner))}). Pick with --class-folders: outer gives the class {above!r}, inner gives "
            f"{name!r}, and both gives '{above} {name}'. Or name one of the outer folders as the data."
        )
