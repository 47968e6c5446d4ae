"""Masks as people paint and save them: finding each one's photo, and reading what was painted.

A mask is a copy of the photo with paint on it, or flat colours on black, white or a transparent layer. It may be a
JPEG, be smaller than its photo, or hold class numbers such as 0, 1 and 2.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from plant_models.console import log, track
from plant_models.data.photo_files import is_photo, photos_under
from plant_models.data.photos import read_photo
from plant_models.errors import PlantModelsError, some
from plant_models.severity.leaf import Leaf, NoLeaf, find_leaf
from plant_models.severity.regions import Regions, dilated, filled, resized, shrunk

_ADDED_WORD = re.compile(r"[ _.-]*\(?(masks?|painted|lesions?|labels?|seg|copy|edited)\)?$|^masks?[ _-]+")
HOW_TO_PAINT = "Paint the lesions pure red on a copy of the photo, and save it under the photo's name."
_COMPARED_PIXELS = 20_000
_LEAST_PIXELS = 500  # of a leaf in its mask


@dataclass(frozen=True)
class Example:
    leaf: Leaf
    mask: np.ndarray  # of the leaf: as painted or, where only lesions were, as found
    lesions: np.ndarray


def find_masks(photos: list[Path], folder: Path) -> dict[Path, Path]:
    """From photo to mask. The photo is one of `photos`, or lies beside a mask that has a word added to its name."""
    if not folder.is_dir():
        raise PlantModelsError(f"{folder} is not a folder. Give --masks a folder of masks, each named as its photo.")
    files = list(photos_under(folder))
    inside = {file.resolve() for file in files}
    outside = [photo for photo in photos if photo.resolve() not in inside]
    named = [_by_stem(outside), _by_stem(files)]
    found: dict[Path, Path] = {}
    for mask in files:
        stem, bare = mask.stem.casefold(), _bare_stem(mask)
        fitting = named[0][stem] or named[0][bare] or (named[1][bare] if bare != stem else [])
        if len(fitting) > 1:
            fitting = [photo for photo in fitting if photo.parent.name == mask.parent.name] or fitting
        if len(fitting) > 1:
            raise PlantModelsError(f"{mask} could belong to {some(fitting)}. Put it in a folder named as its photo's.")
        if fitting and found.setdefault(fitting[0], mask) != mask:
            raise PlantModelsError(f"{found[fitting[0]]} and {mask} are both masks of {fitting[0]}. Keep one.")
    if not found:
        raise PlantModelsError(f"No picture in {folder} is named as one of the photos. {HOW_TO_PAINT}")
    spare = [file.name for file in files if file not in {*found, *found.values()}]
    if spare and len(outside) == len(photos):
        log.warning(f"{len(spare)} masks are named as none of the photos, and are not used: {some(spare)}.")
    return found


def _by_stem(photos: list[Path]) -> dict[str, list[Path]]:
    named = defaultdict(list)
    for photo in photos:
        named[photo.stem.casefold()].append(photo)
    return named


def _bare_stem(mask: Path) -> str:
    """`leaf` for `Leaf_mask.png`, `leaf - Copy.jpg` or `leaf.jpg.png`."""
    stem = _ADDED_WORD.sub("", mask.stem.casefold())
    return Path(stem).stem if is_photo(stem) else stem


def read_examples(masks: dict[Path, Path], needed_side: int | None = None) -> Iterator[Example]:
    for file, mask_file in track(masks.items(), "Reading masks", len(masks)):
        photo, mask = (np.asarray(read_photo(each, needed_side)) for each in (file, mask_file))
        if abs(np.log(photo.shape[0] / photo.shape[1] * mask.shape[1] / mask.shape[0])) > 0.03:
            raise PlantModelsError(f"{mask_file} has another shape than {file}. Save it without cropping or turning.")
        try:
            leaf = find_leaf(photo)
        except NoLeaf as reason:
            log.warning(f"The mask of {file} is not used. {reason}")
            continue
        on_leaf = np.zeros(photo.shape[:2], bool)
        on_leaf[leaf.box] = resized(leaf.mask, photo[leaf.box])
        if (at_mask_size := resized(on_leaf, mask)).sum() < _LEAST_PIXELS:
            raise PlantModelsError(f"{mask_file} is too small to learn from. Save it at the size of its photo.")
        whole, lesions = _read_paint(mask, resized(photo, mask), at_mask_size)
        both = on_leaf & resized(whole, photo)
        if both.sum() < 0.6 * on_leaf.sum() or whole.mean() > 1.4 * on_leaf.mean():
            raise PlantModelsError(f"The paint in {mask_file} does not lie on the leaf in {file}. {HOW_TO_PAINT}")
        yield Example(leaf, *(resized(resized(each, photo)[leaf.box], leaf.mask) for each in (whole, lesions)))


def _read_paint(mask: np.ndarray, photo: np.ndarray, leaf: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leaf and its lesions. `photo`, and the `leaf` that was found in it, have the mask's size."""
    changed = _differs(mask, photo)
    if _is_copy(mask, photo, leaf):
        red, green, _ = cv2.split(mask.astype(np.int16))
        was_red, was_green, _ = cv2.split(photo.astype(np.int16))
        # Green paint marks healthy tissue. Red paint hardly changes a lesion that is red already.
        lesions = changed & (green - red < np.maximum(was_green - was_red, 0) + 40) & dilated(leaf, 5)
        if changed[~leaf].mean() > 0.5:  # the ground was painted out
            lesions &= _differs(mask, _commonest(mask[~leaf]))
        lesions = _outlines_filled(lesions | ((red > 200) & (green < 40)), leaf)
        return leaf | lesions, lesions
    if mask.max() < 16:  # class numbers
        mask = mask * np.uint8(255 // max(mask.max(), 1))
    ground, healthy = (_commonest(mask[where]) for where in (~leaf, leaf))
    painted = _differs(mask, ground, _half_range(mask, ground))
    if (painted & leaf).sum() < 0.9 * leaf.sum():  # the lesions alone
        lesions = _outlines_filled(painted, leaf)
        return leaf | lesions, lesions
    return _leaf_and_lesions(mask, leaf, ground, healthy)


def _leaf_and_lesions(
    mask: np.ndarray, leaf: np.ndarray, ground: np.ndarray, commonest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel goes to the nearest of the flat colours, which undoes a soft brush and JPEG's blur."""
    rest = mask[leaf & _differs(mask, ground) & _differs(mask, commonest)]
    colours = [ground, commonest, *([_commonest(rest)] if len(rest) else [])]
    nearest = np.argmin([np.square(mask - colour.astype(np.float32)).sum(axis=-1) for colour in colours], axis=0)
    whole = nearest > 0
    if len(colours) == 2:
        is_red = commonest[0] - commonest[1] > 100
        return whole, whole & is_red
    # The lesions' colour is the redder or, among greys, the lighter: on a dying leaf it is also the commonest.
    rank = [(round((red - green) / 80), red + green + blue) for red, green, blue in colours[1:]]
    lesions = Regions(nearest == 1 + rank.index(max(rank)))
    return whole, lesions.only(lesions.areas > 2)


def _is_copy(mask: np.ndarray, photo: np.ndarray, leaf: np.ndarray) -> bool:
    """Whether some of the leaf itself still shows."""
    mask, photo = shrunk(mask, _COMPARED_PIXELS), shrunk(photo, _COMPARED_PIXELS)
    coloured = resized(leaf, mask) & (np.ptp(photo, axis=-1) > 15)
    return (~_differs(mask, photo, 8))[coloured].sum() > 0.08 * coloured.sum()


def _outlines_filled(paint: np.ndarray, leaf: np.ndarray) -> np.ndarray:
    """Some people draw round a lesion. A hole far wider than the line around it is taken as part of it."""
    strokes = Regions(filled(paint))
    rings = (strokes.means(paint) < 0.7) & (strokes.areas < 0.9 * leaf.sum())
    return (paint | strokes.only(rings)) & strokes.only(strokes.areas > 2)


def _differs(picture: np.ndarray, other: np.ndarray, by: float = 45) -> np.ndarray:
    return abs(picture.astype(np.int16) - other).max(axis=-1) > by


def _half_range(mask: np.ndarray, ground: np.ndarray) -> float:
    """Under half the strongest paint, since a leaf may be painted in a weaker colour than its lesions."""
    return max(0.35 * abs(mask.astype(np.int16) - ground).max(), 20)


def _commonest(colours: np.ndarray) -> np.ndarray:
    cells = (colours // 32) @ np.array([64, 8, 1])
    return np.median(colours[cells == np.bincount(cells).argmax()], axis=0).astype(np.int16)
