"""Formats the results as one table, followed by the errors. It is short enough to read even if everything fails."""

import re
from collections import Counter, defaultdict

from gpu_check.checks import Check, Status

MOST_CHARACTERS = 9000
LINES_OF_AN_ERROR = 4
LINE_WIDTH = 200

# These are the lines of Stoker's usual log, of a C++ stack trace, and of PyTorch's advice after any CUDA error.
NOISE = re.compile(
    r"(data:|model:|training:|epoch \d|frame #\d|<omitting|CUDA kernel errors might|For debugging consider"
    r"|Compile with `TORCH_USE|Search for `cuda|warning: fp16 on a CPU)"
)


def shorten(error: str) -> str:
    """Returns the first line of an error, which says how the check failed, and the last lines that say why."""
    first, *rest = error.splitlines() or [""]
    telling = [line for line in rest if line.strip() and not NOISE.match(line)] or rest[-1:]
    lines = [first, *telling[1 - LINES_OF_AN_ERROR :]]
    return "\n    ".join(line if len(line) <= LINE_WIDTH else line[: LINE_WIDTH - 3] + "..." for line in lines)


def group_failures(checks: list[Check]) -> list[list[Check]]:
    """Groups the failures whose errors differ only in their numbers and in parentheses, the largest group first."""
    groups = defaultdict(list)
    for check in checks:
        if check.result.status == Status.FAILED:
            groups[re.sub(r"\([^()]*\)|\d[\d.e+-]*", "", shorten(check.result.text))].append(check)
    return sorted(groups.values(), key=len, reverse=True)


def format_row(checks: list[Check], error_numbers: dict[str, int]) -> tuple[str, str, str, str]:
    """Returns the name, the worst status, the count of good cases, and either the bad cases or the closest call."""
    status = min((check.result.status for check in checks), key=list(Status).index)
    bad = defaultdict(list)
    for check in checks:
        if check.result.status in (Status.FAILED, Status.NOT_RUN):
            bad[f"[{error_numbers.get(check.name, 'not run')}]"].append(check.case)
    if bad:
        detail = "; ".join(
            f"{'all' if len(cases) == len(checks) > 2 else ', '.join(cases)} {note}".strip()
            for note, cases in bad.items()
        )
    else:
        closest = max(checks, key=lambda check: check.result.share_of_limit)
        detail = closest.result.text + (f" ({closest.case})" if closest.result.share_of_limit else "")
    good = sum(check.result.status in (Status.PASSED, Status.MEASURED) for check in checks)
    return checks[0].row, status, f"{good}/{len(checks)}", detail


def render(checks: list[Check]) -> str:
    groups = group_failures(checks)
    error_numbers = {check.name: number for number, group in enumerate(groups, 1) for check in group}
    rows = defaultdict(list)
    for check in checks:
        rows[check.row].append(check)
    cells = [("check", "result", "cases", "the case that is closest to its limit, or those that failed [error]")]
    cells += [format_row(row, error_numbers) for row in rows.values()]
    widths = [max(len(row[column]) for row in cells) for column in range(3)]
    lines = ["  ".join([*map(str.ljust, row, widths), row[3]]).rstrip() for row in cells] + [""]

    for number, (first, *others) in enumerate(groups, 1):
        error = f"[{number}] {first.name}{f' and {len(others)} more' if others else ''}: {shorten(first.result.text)}"
        if len("\n".join([*lines, error])) > MOST_CHARACTERS:
            lines.append(f"Errors {number} to {len(groups)} are only in results.json.")
            break
        lines.append(error)
    counts = Counter(check.result.status for check in checks)
    return "\n".join([*lines, ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) + "."])
