"""Pages from templates. An HTML page is one file that holds its own pictures, and loads nothing."""

import base64
import io
import re
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from markupsafe import Markup
from PIL import Image

from plant_models.files import write_text
from plant_models.reporting.wording import counted, share


def render(template: str, **content: Any) -> str:
    pages = Environment(
        loader=PackageLoader("plant_models.reporting"),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        keep_trailing_newline=True,
    )
    pages.filters |= {"figure": _figure, "photo": _photo, "percent": _percent, "decimal": _decimal}
    pages.filters |= {"inches": _inches, "share": share, "counted": counted, "breakable": _breakable}
    pages.filters["markdown"] = markdown_text
    return pages.get_template(template).render(**content)


def write_page(template: str, file: Path, **content: Any) -> None:
    write_text(file, render(template, **content))


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&])", r"\\\1", text)


def _breakable(name: object) -> Markup:
    """Lets a name such as `Tomato___Late_blight` wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=_)(?=[^_])", str(name)))


def _figure(file: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()}"


def _inches(file: Path) -> float:
    """A figure's width."""
    with Image.open(file) as picture:
        return round(picture.width / picture.info["dpi"][0], 1)


def _photo(photo: Path | Image.Image) -> str:
    encoded = io.BytesIO()
    with photo.copy() if isinstance(photo, Image.Image) else Image.open(photo) as picture:
        picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _percent(value: float) -> str:
    return f"{100 * value:.1f}" if value == value else "–"


def _decimal(value: float) -> str:
    return f"{value:.3f}" if value == value else "–"
