"""One look for every plot."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from plant_models.files import atomic

# Without `parse_math`, a class name with two dollar signs stays text.
_STYLE: Any = {"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False}
# Publishers refuse the default, Type 3 fonts.
_STYLE["pdf.fonttype"] = 42
_MARKERS = "os^DvP*X<>"
# In inches. At this width a figure's text can still be read on a phone.
WIDTH = 4.8


@contextmanager
def figure(file: Path, title: str, width: float = WIDTH, height: float = 4.8) -> Iterator[Figure]:
    """A figure that is saved when the block ends: as `file`, a PNG, and as a PDF beside it."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        drawing = Figure((width, height), dpi=150, layout="constrained")
        drawing.suptitle(title, size=11)
        yield drawing
        with atomic(file) as partial:
            drawing.savefig(partial, pil_kwargs={"compress_level": 3})
        drawing.set_layout_engine("none")  # it is laid out already, and that is most of the work
        with atomic(file.with_suffix(".pdf")) as partial:
            # Without a date, the same plot is the same file.
            drawing.savefig(partial, metadata={"CreationDate": None})


def series_style(index: int) -> dict[str, Any]:
    """A colour and marker that tell up to a hundred classes apart. A class has that of its place in the run's list."""
    return {"color": f"C{index % 10}", "marker": _MARKERS[index // 10 % len(_MARKERS)]}


def short(name: str, most: int = 44) -> str:
    """Keeps both ends of a long name: the crop is at one and the disease at the other."""
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"
