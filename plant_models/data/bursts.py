"""Bursts: photos that one camera took within seconds, which nearly always show one leaf."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import ExifTags, Image

_GAPS = (2, 1)  # seconds between the photos of a burst; the second is tried where the first makes it too long
_MAX_SECONDS = 10
# More photos than this in one second means a stopped clock, or a time that a program wrote.
_MAX_RATE = 20


def capture_of(path: Path) -> tuple[str, float]:
    """The camera, and the second in which it took the photo; NaN where the file does not say."""
    try:
        with Image.open(path) as image:
            # Asking a PNG that has no EXIF header for its tags would decode the picture.
            exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
            tags = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
        taken = datetime.strptime(tags[ExifTags.Base.DateTimeOriginal][:19], "%Y:%m:%d %H:%M:%S")
    except Exception:  # Pillow raises errors of many kinds for odd tags, and the photo is usable without them
        return "", np.nan
    camera = [tags.get(tag) for tag in (ExifTags.Base.Make, ExifTags.Base.Model, ExifTags.Base.BodySerialNumber)]
    return repr(camera), (taken - datetime(1970, 1, 1)).total_seconds()


def burst_pairs(cameras: pd.Series, seconds: pd.Series) -> Iterator[tuple[int, int]]:
    """Links the index labels of each burst. None lasts over 10 seconds, so steady shooting is not one long burst."""
    for _, times in seconds.dropna().sort_values(kind="stable").groupby(cameras):
        for burst in _bursts(times[times.groupby(times).transform("size") <= _MAX_RATE], _GAPS):
            yield from zip(burst[:-1], burst[1:], strict=True)


def _bursts(times: pd.Series, gaps: tuple[int, ...]) -> Iterator[pd.Index]:
    if not gaps:
        # Cut by the clock, so that a photo added later does not shift the cuts.
        yield from times.groupby(times // _MAX_SECONDS).groups.values()
        return
    runs = (times.diff() > gaps[0]).cumsum()
    for _, run in times[runs.duplicated(keep=False)].groupby(runs):
        if run.iloc[-1] - run.iloc[0] <= _MAX_SECONDS:
            yield run.index
        else:
            yield from _bursts(run, gaps[1:])
