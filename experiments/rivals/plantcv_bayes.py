"""PlantCV's naive Bayes, trained on masks. Prints each photo's diseased percent and the CPU seconds, as JSON.

Its argument is a JSON file with `examples`, pairs of a photo and its red and green mask, and `photos`.
"""

import json
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
from plantcv import plantcv as pcv
from plantcv.learn import naive_bayes_multiclass

# It takes equally many pixels of each class, and gives every class the same prior.
_PIXELS_PER_CLASS = 10_000


def train(examples: list[list[str]], folder: Path) -> str:
    pixels: dict[str, list[np.ndarray]] = {"ground": [], "healthy": [], "lesion": []}
    for photo, mask in examples:
        colours, (_, green, red) = pcv.readimage(photo)[0][..., ::-1], cv2.split(cv2.imread(mask))
        for name, where in (("ground", (red < 100) & (green < 100)), ("healthy", green >= 100), ("lesion", red >= 100)):
            pixels[name].append(colours[where])
    rng = np.random.default_rng(0)
    drawn = [rng.choice(np.concatenate(each), _PIXELS_PER_CLASS) for each in pixels.values()]
    rows = ("\t".join(",".join(map(str, colour)) for colour in row) for row in zip(*drawn, strict=True))
    (samples := folder / "samples.txt").write_text("\n".join(["\t".join(pixels), *rows]))
    naive_bayes_multiclass(str(samples), densities := str(folder / "densities.txt"))
    return densities


def percent_diseased(photo: str, densities: str) -> float:
    masks = pcv.naive_bayes_classifier(pcv.readimage(photo)[0], densities)
    healthy, lesion = (int(np.count_nonzero(masks[name])) for name in ("healthy", "lesion"))
    return 100 * lesion / max(healthy + lesion, 1)


if __name__ == "__main__":
    job = json.loads(Path(sys.argv[1]).read_text())
    with tempfile.TemporaryDirectory() as scratch:
        began = time.process_time()
        learned = train(job["examples"], Path(scratch))
        trained = time.process_time()
        percents = [percent_diseased(photo, learned) for photo in job["photos"]]
    print(json.dumps({"percents": percents, "learning": trained - began, "measuring": time.process_time() - trained}))
