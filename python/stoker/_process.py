"""Runs the `stoker` program as a child process."""

import ctypes
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import partial

from stoker._command import program_and_environment
from stoker._errors import Error, InputError

BAD_INPUT = 2
PR_SET_PDEATHSIG = 1
ERROR_LINE = re.compile(r"error(?: on rank \d+)?: ")
STEP_LINE = re.compile(r"epoch \S+ +step \S+ +loss ")


class Log:
    """Shows the program's messages, and keeps those that describe a failure."""

    def __init__(self, quiet: bool) -> None:
        self.quiet = quiet
        self.in_notebook = "ipykernel" in sys.modules
        self.status_width = 0
        self.last_line = ""
        self.failure: list[str] = []

    def add(self, line: str) -> None:
        self.last_line = line
        if start := ERROR_LINE.match(line):
            self.failure = [line[start.end() :]]
        elif self.failure and not STEP_LINE.match(line):
            self.failure.append(line)
        elif not self.quiet:
            self.failure = []  # The launcher has restarted the run.
            self.show(line)

    def show(self, line: str) -> None:
        if not self.in_notebook:
            print(line, file=sys.stderr, flush=True)
            return
        # In a notebook, each line of progress replaces the one before it.
        is_status = bool(STEP_LINE.match(line))
        print(line.ljust(self.status_width), end="\r" if is_status else "\n", flush=True)
        self.status_width = len(line) if is_status else 0


def call(arguments: Iterable[object], quiet: bool = True) -> str:
    """Runs the program and returns its standard output. After Ctrl-C, it waits until a run has saved its checkpoint."""
    program, environment = program_and_environment()
    log, was_interrupted = Log(quiet), False
    # The child has a session of its own, so that it gets each Ctrl-C once, and it is told to stop if Python dies.
    stop_with_parent = partial(ctypes.CDLL(None).prctl, PR_SET_PDEATHSIG, signal.SIGTERM)
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            [program, *map(str, arguments)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.PIPE,
            env=environment,
            start_new_session=True,
            preexec_fn=stop_with_parent,
        ) as child:
            while child.returncode is None:
                try:
                    for line in child.stderr or []:
                        log.add(line.decode(errors="replace").rstrip("\n"))
                    child.wait()
                except KeyboardInterrupt:
                    was_interrupted = True
                    child.send_signal(signal.SIGINT)
        if was_interrupted:
            raise KeyboardInterrupt
        if child.returncode != 0:
            message = "\n".join(log.failure) or f"stoker ended with the status {child.returncode}. {log.last_line}"
            raise InputError(message) if child.returncode == BAD_INPUT else Error(message)
        output.seek(0)
        return output.read().decode(errors="surrogateescape")
