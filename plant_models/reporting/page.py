"""`report.html`: one file that holds its own pictures, and loads nothing."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from plant_models.files import write_text


def write_page(template: str, file: Path, **content: Any) -> None:
    pages = Environment(loader=PackageLoader("plant_models.reporting"), autoescape=True, undefined=StrictUndefined)
    pages.filters |= {"figure": _figure, "photo": _photo, "percent": _percent, "decimal": _decimal}
    write_text(file, pages.get_template(template).render(**content))


def _figure(file: Path) -> str:
    return f"data:image/png;base64,{base64.b64encode(file.read_bytes()).decode()}"


def _photo(file: Path) -> str:
    encoded = io.BytesIO()
    with Image.open(file) as picture:
        picture.save(encoded, "JPEG", quality=88)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"


def _percent(value: float) -> str:
    return f"{100 * value:.1f}" if value == value else "–"


def _decimal(value: float) -> str:
    return f"{value:.3f}" if value == value else "–"
