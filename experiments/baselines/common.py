"""What the plain scripts share."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import keras


def photos_in(folder: str, size: int = 224, **options: Any) -> Any:
    return keras.utils.image_dataset_from_directory(folder, image_size=(size, size), verbose=False, **options)


def timed(job: Callable[..., dict[str, float] | None]) -> None:
    began = time.perf_counter()
    told = job(*sys.argv[1:]) or {}
    print(json.dumps(told | {"seconds": time.perf_counter() - began}))
