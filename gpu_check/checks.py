"""A check, its result, and the loop that runs checks so that none can stop the others."""

import random
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """The outcomes of a check, from the worst to the best."""

    FAILED = "FAILED"
    SLOWER = "SLOWER"
    NOT_RUN = "NOT RUN"
    PASSED = "ok"
    MEASURED = "measured"
    SKIPPED = "skipped"

    @property
    def is_bad(self) -> bool:
        return self in (Status.FAILED, Status.SLOWER, Status.NOT_RUN)


class Failed(Exception):
    """A check has failed, for the reason in the message."""


class NotRun(Exception):
    """The deadline passed, or the user interrupted the command, before a check was done."""


@dataclass(frozen=True)
class Result:
    status: Status
    text: str = ""  # This is a short summary for the table, or the error of a failure.
    share_of_limit: float = 0  # A row whose checks all passed shows the text of the one that came closest to failing.
    figures: dict[str, Any] = field(default_factory=dict)


@dataclass
class Check:
    """One case in a row of the table."""

    row: str
    case: str
    function: Callable[[], Result]
    in_grid: bool = False  # A case in the grid has many like it, so it runs late.
    runs_alone: bool = False
    result: Result = Result(Status.NOT_RUN)
    seconds: float = 0

    @property
    def name(self) -> str:
        return f"{self.row} {self.case}".strip()

    def run(self) -> None:
        start = time.monotonic()
        try:
            self.result = self.function()
        except NotRun:
            self.result = Result(Status.NOT_RUN)
        except Failed as error:
            self.result = Result(Status.FAILED, str(error))
        except Exception:
            self.result = Result(Status.FAILED, traceback.format_exc(limit=-1).strip())
        self.seconds = time.monotonic() - start


def run_checks(checks: list[Check], jobs: int) -> None:
    """Runs the grid last and in a shuffled order, so that a deadline leaves it thinner but takes no row from it."""
    grid = [check for check in checks if check.in_grid]
    random.Random(0).shuffle(grid)
    with ThreadPoolExecutor(jobs) as pool:
        pool.map(Check.run, [check for check in checks if not check.in_grid] + grid)
