"""What a command wrote and whether it is unchanged, so that nothing else is ever replaced or removed.

A command writes into a hidden staging folder. Publishing moves the files into place, and notes each one's SHA-256
in a hidden record beside them.
"""

import json
import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock

from plant_models.console import log
from plant_models.errors import PlantModelsError, some
from plant_models.files import file_digest, files_under, partial_files, partial_path, remove, remove_files, write_json
from plant_models.output_kinds import files_matching, recognised

_RECORD = ".plant-models-{}.json"
_STAGING = "staging"
# These have a folder to themselves. Other outputs may lie among the user's photos.
_WHOLE_FOLDERS = ("run", "sweep", "evaluation", "audit", "comparison")


class Outputs:
    """Our files of one kind in `folder`.

    Args:
        kind: One that `output_kinds.recognised` knows, or the name of a single output.
        recognise: Lists what looks like ours where there is no record. Since such a file may have been edited,
            it is set aside and not deleted.
        replaceable: Files that are set aside even when they have changed, since that is likely to be damage.
    """

    def __init__(
        self,
        folder: Path,
        kind: str,
        recognise: Callable[[], Iterable[str]] | None = None,
        replaceable: Collection[str] = (),
    ) -> None:
        self.folder, self._replaceable = folder, replaceable
        self._record = folder / _RECORD.format(kind)
        self._recognise = recognise or (lambda: recognised(folder, kind))
        self._read()

    def _read(self) -> None:
        record = _read_record(self._record) or {"files": {name: [] for name in self._recognise()}, "about": {}}
        # The digests that each file may have: none where it is only recognised, and two while it is being replaced.
        self.files: dict[str, list[str]] = record["files"]
        self.about: dict[str, Any] = record["about"]  # the command's own notes on what the files show

    def matching(self, patterns: tuple[str, ...]) -> list[str]:
        return files_matching(self.folder, patterns)

    def check(self, names: Iterable[str]) -> None:
        """Stops if writing these files would lose something. Call it before slow work; publishing checks again."""
        held = [name for name in names if (self.folder / name).exists()]
        if blocking := [name for name in held if not (self._may_set_aside(name) or self._unchanged(name))]:
            first, *others = blocking
            why = "was edited after plant-models wrote it" if first in self.files else "is your own file, or was edited"
            also = f" The same goes for {some(others)}." if others else ""
            raise PlantModelsError(
                f"{self.folder / first} {why}, so it is not replaced.{also} "
                "Rename or delete it, or name another place for the output."
            )

    @contextmanager
    def writing(
        self, outdated: Iterable[str] = (), last: str = "", about: dict[str, Any] | None = None
    ) -> Iterator[Path]:
        """An empty folder, whose files are published when the block ends without an error.

        Args:
            outdated: Earlier files that go, if they are ours and unchanged, even where no new file takes their place.
            last: The file whose presence says that the output is whole. It goes first and comes last.
            about: Notes to add to `about`.
        """
        outdated = set(outdated)
        with _staging(self.folder) as stage:
            yield stage
            self._read()
            self.about |= about or {}
            self._publish(stage, outdated, last)

    def discard(self) -> None:
        """Removes the files that are unchanged, and the record with the last of them."""
        self._clear_away(list(self.files))
        if not self.files:
            remove_files(self.folder, [self._record.name])

    def _publish(self, stage: Path, outdated: set[str], last: str) -> None:
        new = {name: file_digest(stage / name) for name in files_under(stage)}
        differing = [name for name in new if self._digest(name) != new[name]]
        self.check(differing)
        self._clear_away([name for name in differing if not self._unchanged(name)])
        if differing and last in new:
            (self.folder / last).unlink(missing_ok=True)
        self._clear_away(sorted(outdated - new.keys()))
        # Both digests are noted first, so that a command killed here still knows its own files.
        self._save({name: [*self.files.get(name, []), digest] for name, digest in new.items()})
        _move(stage, self.folder, stage / last)
        self._save({name: [digest] for name, digest in new.items()})

    def _clear_away(self, names: list[str]) -> None:
        """Deletes what is unchanged, sets aside what cannot be verified, and leaves what was edited."""
        held = [name for name in names if name in self.files or name in self._replaceable]
        held = [name for name in held if (self.folder / name).is_file()]
        unchanged = {name for name in held if self._unchanged(name)}
        unverified = {name for name in held if name not in unchanged and self._may_set_aside(name)}
        edited = set(held) - unchanged - unverified
        if unverified:
            set_aside(self.folder, sorted(unverified), self.folder)
        remove_files(self.folder, unchanged | unverified)
        if edited:
            listing = some(sorted(edited))
            log.warning(f"These files in {self.folder} are out of date, but were edited, so they stay: {listing}.")
        gone = set(names) - edited
        self.files = {name: digests for name, digests in self.files.items() if name not in gone}

    def _save(self, files: dict[str, list[str]]) -> None:
        self.files |= files
        write_json(self._record, {"files": self.files, "about": self.about})

    def _digest(self, name: str) -> str:
        return file_digest(file) if (file := self.folder / name).is_file() else ""

    def _unchanged(self, name: str) -> bool:
        return bool(self.files.get(name)) and self._digest(name) in self.files[name]

    def _may_set_aside(self, name: str) -> bool:
        file = self.folder / name
        return file.is_file() and (self.files.get(name) == [] or name in self._replaceable or not file.stat().st_size)


def folder_for(kind: str, out: str | Path | None, default: Path, data: list[str]) -> Outputs:
    """The place for an evaluation or an audit, which never replaces one of other photos.

    `data` holds the ways to know the photos, such as their place and their fingerprint; one match is enough.
    Pass it as `about={"data": data}` when writing. A default folder that is taken gets a number.
    """
    for number in count(1):
        folder = Path(out) if out else default.with_name(default.name + (f"-{number}" if number > 1 else ""))
        outputs = Outputs(folder, kind)
        if not outputs.files:
            refuse_occupied(folder, f"an {kind}")
        held = any((folder / name).exists() for name in outputs.files)
        if not held or set(outputs.about.get("data", data)) & set(data):
            break
        if out:
            raise PlantModelsError(
                f"{folder} holds an {kind} of other photos. Name another folder with --out, or delete it."
            )
    return outputs


def refuse_occupied(folder: Path, kind: str, option: str = "--out") -> None:
    """Stops before writing into a place that holds something else."""
    if folder.is_file() or (folder.is_dir() and any(not child.name.startswith(".") for child in folder.iterdir())):
        raise PlantModelsError(f"{folder} holds files that are not {kind}. Name a new or empty folder with {option}.")


def is_output_folder(folder: Path) -> bool:
    """Whether `folder` is a run, a sweep, an evaluation, an audit or a comparison."""
    return any((folder / name).exists() for kind in _WHOLE_FOLDERS for name in Outputs(folder, kind).files)


def own_files(folder: Path) -> set[str]:
    """Our pictures in `folder` and the tables that go with them, edited or not. They are never photos or labels."""
    return {*Outputs(folder, "heatmaps").files, *Outputs(folder, "scores").files}


def set_aside(folder: Path, names: list[str], beside: Path) -> None:
    """Moves files of `folder` to a new hidden folder in `beside`, and says so."""
    aside = next(path for number in count(1) if not (path := beside / f".replaced-{number}").exists())
    for name in names:
        (aside / name).parent.mkdir(parents=True, exist_ok=True)
        os.replace(folder / name, aside / name)
    log.warning(f"These files may hold changes of yours, so they were moved to {aside} and not deleted: {some(names)}.")


def _read_record(file: Path) -> dict[str, Any] | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        record = json.loads(file.read_bytes())
        # A record that came with someone else's run must not reach outside its folder.
        inside = (name for name in record["files"] if not Path(name).anchor and ".." not in Path(name).parts)
        return {"files": {name: list(record["files"][name]) for name in inside}, "about": dict(record["about"])}
    return None


def _move(source: Path, target: Path, last: Path) -> None:
    """A new folder appears in one step; one that is there keeps what else it holds."""
    if source.is_dir() and target.is_dir():
        for child in sorted(source.iterdir(), key=last.is_relative_to):
            _move(child, target / child.name, last)
    else:
        os.replace(source, target)


@contextmanager
def _staging(folder: Path) -> Iterator[Path]:
    """Its lock tells a later command whether the writer is still alive."""
    for other in partial_files(folder, [_STAGING]):
        with suppress(OSError):  # which a lock that is held raises too
            if time.time() - (other / "lock").stat().st_mtime > 60:
                with FileLock(other / "lock", timeout=0):
                    remove(other)
    is_new, partial = not folder.exists(), partial_path(folder / _STAGING)
    remove(partial)
    (stage := partial / "files").mkdir(parents=True)
    try:
        with FileLock(partial / "lock"):
            yield stage
    finally:
        remove(partial)
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
