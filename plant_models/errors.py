"""The errors that a user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable


class PlantModelsError(Exception):
    """Something is wrong with the input or the set-up; the message names it and the remedy."""


class UnreadablePhoto(PlantModelsError):
    """A file that cannot be turned into a picture."""


class WeightsUnavailable(PlantModelsError):
    """The pretrained weights could not be fetched."""


def some(items: Iterable[object], most: int = 5) -> str:
    """A short list of examples for a message."""
    names = [str(item) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
