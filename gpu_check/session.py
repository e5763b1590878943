"""Starts the processes of all checks, logs their output, and ends those that take too long."""

import itertools
import json
import math
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO

from gpu_check.checks import Failed, NotRun
from gpu_check.run_folder import RunFolder

Recipe = dict[str, Any]
SMALL_RUN_SECONDS = 75  # A run of a tiny model that takes longer than this is taken to hang.


@dataclass(frozen=True)
class Finished:
    output: str
    errors: str
    was_killed: bool


def describe_exit(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"died of signal {-status} ({signal.strsignal(-status)})"


class Session:
    """The state that all checks share. Its methods may be called from several threads."""

    def __init__(self, stoker: list[str], device: str, scratch: Path, log: TextIO) -> None:
        self.stoker, self.device, self.scratch = stoker, device, scratch
        self.on_gpu = device == "cuda"
        self.gpus = 0
        self.cores = len(os.sched_getaffinity(0))
        self.data = scratch / "data"
        self.deadline = math.inf
        self._log = log
        self._is_interrupted = False
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._runs: dict[str, Future[RunFolder]] = {}

    @property
    def on_device(self) -> list[str]:
        """The overrides that put a run on the device. Without a GPU, other kernels stand in for another device."""
        return ["train.device=cuda"] if self.on_gpu else ["train.device=cpu", "train.kernels=aten"]

    def interrupt(self) -> None:
        self._is_interrupted = True

    def check_deadline(self) -> None:
        if self._is_interrupted or time.monotonic() > self.deadline:
            raise NotRun("the time ran out, or the command was interrupted")

    def new_path(self, name: str) -> Path:
        with self._lock:
            return self.scratch / f"{next(self._numbers)}-{name}"

    def run(
        self,
        command: Sequence[object],
        seconds: float = SMALL_RUN_SECONDS,
        kill_when: Callable[[], bool] = lambda: False,
    ) -> Finished:
        """Runs a command until it ends or `kill_when` returns true. Raises `Failed` after an error or a hang."""
        self.check_deadline()
        words, start = [str(word) for word in command], time.monotonic()
        files = self.new_path("output"), self.new_path("errors")
        # The folder that holds this package may be a zipapp, which Python can import from too.
        python_path = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parents[1])]))
        environment = os.environ | {"STOKER_CACHE": str(self.scratch / "cache"), "PYTHONPATH": python_path}
        with files[0].open("w") as output, files[1].open("w") as errors:
            process = subprocess.Popen(
                words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, env=environment, start_new_session=True
            )
        has_hung = was_killed = False
        try:
            while process.poll() is None and not (has_hung or was_killed):
                time.sleep(0.005)
                self.check_deadline()
                has_hung, was_killed = time.monotonic() - start > seconds, kill_when()
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # The group holds only this process and its children.
                with suppress(subprocess.TimeoutExpired):  # A process that is stuck in the driver cannot be killed.
                    process.wait(5)
            texts = [file.read_text(encoding="utf-8", errors="replace") for file in files]
            with self._lock:
                ending = f"status {process.returncode} after {time.monotonic() - start:.1f} s"
                self._log.write(f"$ {shlex.join(words)}\n{texts[1]}{texts[0]}[{ending}]\n\n")
        if has_hung:
            raise Failed(f"was killed, because it had not ended after {seconds:.0f} s\n{texts[1]}".strip())
        if process.returncode != 0 and not was_killed:
            raise Failed(f"{describe_exit(process.returncode)}\n{texts[1]}".strip())
        return Finished(texts[0], texts[1], was_killed and process.returncode != 0)

    def run_peer(self, *arguments: object, seconds: float) -> Any:
        """Runs `gpu_check.peer`, and returns the JSON that it prints."""
        output = self.run([sys.executable, "-m", "gpu_check.peer", *arguments], seconds).output
        return json.loads(output.splitlines()[-1])

    def prepare(self, recipe: Recipe, *arguments: str) -> tuple[list[str], RunFolder]:
        """Returns the command that trains a recipe in a new folder, and that folder."""
        folder = self.new_path(recipe["model"]["type"])
        file = folder.with_suffix(".yaml")
        file.write_text(json.dumps(recipe))
        with self._lock:
            self._log.write(f"{file}: {json.dumps(recipe)}\n\n")
        return [*self.stoker, "train", str(file), *arguments, "--out", str(folder)], RunFolder(folder)

    def train(self, recipe: Recipe, *arguments: str) -> RunFolder:
        """Trains a tiny model. Checks that ask for the same run share it, and share its error if it fails."""
        own: Future[RunFolder] = Future()
        with self._lock:
            shared = self._runs.setdefault(json.dumps([recipe, arguments]), own)
        if shared is own:
            try:
                command, folder = self.prepare(recipe, *arguments)
                self.run(command)
                own.set_result(folder)
            except Exception as error:
                own.set_exception(error)
        return shared.result()
