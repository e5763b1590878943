"""Decides whether a call of `fit` continues the run in its folder.

A script that is started again usually has other random weights, which would make another recipe. So `fit.json` records
which graph and weights each archive was made from. Its keys are the archives' checksums, so that a call that Stoker
refuses cannot change what is known about the run's own archive.
"""

import hashlib
import json
import mmap
import shutil
from pathlib import Path
from typing import Any

from stoker._errors import InputError

NOTES_FILE = "fit.json"
ARCHIVES = ("model.file.pt2", "model.eval_file.pt2")


def checksum_in(folder: Path) -> str:
    with (folder / ARCHIVES[0]).open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return hashlib.sha256(content).hexdigest()


def last_step(folder: Path) -> int | None:
    return max((int(path.name.removeprefix("step-")) for path in folder.glob("checkpoints/step-*[0-9]")), default=None)


def read_notes(folder: Path) -> dict[str, dict[str, Any]]:
    return json.loads((folder / NOTES_FILE).read_text()) if (folder / NOTES_FILE).exists() else {}


def write_notes(folder: Path, notes: dict[str, dict[str, Any]]) -> None:
    staged = folder / f".{NOTES_FILE}"
    staged.write_text(json.dumps(notes))
    staged.replace(folder / NOTES_FILE)


def prepare(folder: Path, programs: Path, graph: str, weights: str, fresh: bool) -> bool:
    """Returns whether the run starts over, as an earlier `fit` without a checkpoint always does.

    A call continues the run if the graph is the same, and the run is unfinished, or started or ended with these
    weights. The run's own archives then replace the new `programs`.
    """
    notes, step, kept = read_notes(folder), last_step(folder), folder / "pt2-files"
    own = notes.get(checksum_in(kept), {}) if (kept / ARCHIVES[0]).exists() else {}
    fresh = fresh or (bool(own) and step is None)
    if fresh or own.get("graph") != graph:
        write_notes(folder, {checksum_in(programs): {"graph": graph, "initial": weights}} | notes)
        return fresh
    if own.get("step") == step and weights not in (own["initial"], own["trained"]):
        raise InputError(f"{folder} has a finished run that had other weights; pass fresh=True, or another out")
    for name in ARCHIVES:
        shutil.copy(kept / name, programs)
    return False


def note_result(folder: Path, weights: str) -> None:
    key = checksum_in(folder / "pt2-files")
    write_notes(folder, {key: read_notes(folder).get(key, {}) | {"trained": weights, "step": last_step(folder)}})
