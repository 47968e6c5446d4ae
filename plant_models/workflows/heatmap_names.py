"""Naming heatmaps so that no two photos share a file, within one command or across several."""

from collections import Counter
from pathlib import Path

import pandas as pd

from plant_models.files import file_digest, read_table
from plant_models.output_kinds import HEATMAP_COLUMNS
from plant_models.outputs import Outputs
from plant_models.parallel import parallel_map

LISTING = "heatmaps.csv"


def heatmap_stems(paths: list[Path], outputs: Outputs) -> tuple[dict[Path, str], dict[str, str]]:
    """What each photo's files start with, and for `outputs.about`, the digest of the photo that has each stem."""
    taken = {_stem(name) for name in outputs.files if (outputs.folder / name).exists()}
    # A photo with a heatmap for each disease has longer stems, but its own is noted too.
    taken |= {stem for stem in outputs.about if any(other.startswith(f"{stem}-") for other in taken)}
    # Release 0.3 noted no digests, only the paths.
    listed = listed_heatmaps(outputs)
    listed_paths = dict(zip(map(_stem, listed["file"]), listed["path"], strict=True))
    stems, owners = _distinct_stems(paths), {}
    for path, digest in zip(paths, parallel_map(_digest, paths), strict=True):
        key = stems[path].casefold()
        if key in taken and digest != (outputs.about.get(key) or _digest(Path(listed_paths.get(key, "")))):
            stems[path] += f"-{digest[:8]}"
        owners[stems[path].casefold()] = digest
    return stems, owners


def listed_heatmaps(outputs: Outputs) -> pd.DataFrame:
    """The rows of the folder's `heatmaps.csv` whose pictures are still there."""
    if LISTING not in outputs.files or not (outputs.folder / LISTING).is_file():
        return pd.DataFrame(columns=HEATMAP_COLUMNS)
    table = read_table(outputs.folder / LISTING).reindex(columns=HEATMAP_COLUMNS, fill_value="")
    return table.loc[[(outputs.folder / file).is_file() for file in table["file"]]]


def _stem(file: str) -> str:
    return file.rpartition("_")[0].casefold()


def _digest(path: Path) -> str:
    try:
        return file_digest(path)
    except OSError:
        return ""


def _distinct_stems(paths: list[Path]) -> dict[Path, str]:
    """Each photo's stem; where stems clash, with its folder before it and, if need be, its number."""
    names = {path: path.stem[:120] for path in paths}
    for longer in (lambda path, _: path.parent.name[:60], lambda _, number: number):
        counts = Counter(name.casefold() for name in names.values())
        names = {
            path: f"{longer(path, number)}_{name}" if counts[name.casefold()] > 1 else name
            for number, (path, name) in enumerate(names.items(), 1)
        }
    return names
