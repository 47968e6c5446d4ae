"""From prepared photos to the batches that explanation methods take."""

from collections.abc import Iterable, Iterator

import numpy as np

from plant_models.data.batches import collate
from plant_models.data.stream import Photo
from plant_models.explanations.subject import Case, Subject
from plant_models.parallel import chunks


def cases_of(
    subject: Subject, photos: Iterable[Photo], methods: tuple[str, ...] = (), target: int | None = None
) -> Iterator[tuple[Case, list[Photo]]]:
    for batch in chunks(photos, subject.settings.inference_size):
        wanted = None if target is None else np.full(len(batch), target)
        yield Case(subject, collate([photo.arrays for photo in batch]), wanted, methods), batch
