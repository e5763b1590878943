"""The table of Stoker against PyTorch."""

import sys
from collections.abc import Callable
from functools import partial
from statistics import median

from bench.measure import Contest, Sample, milliseconds, ratio

TUNED_STYLES = ["eager", "compiled"]


def megabytes(samples: list[Sample]) -> str:
    return f"{median(sample.peak_resident_bytes for sample in samples) / 1e6:.0f} MB"


def speed(contest: Contest, samples: list[Sample]) -> str:
    if not contest.timed_tokens:
        return milliseconds(samples)
    seconds = contest.workload.timed_steps * median(sample.step_seconds for sample in samples)
    return f"{milliseconds(samples)}, {contest.timed_tokens / seconds:.0f} tokens/s"


def report(heading: str, samples: dict[str, Sample]) -> None:
    print(f"{heading}: " + ", ".join(f"{side} {milliseconds([one])}" for side, one in samples.items()), file=sys.stderr)


def faster_style(contest: Contest) -> str:
    """Compiling takes long, so the two tuned styles meet once, and only the faster goes on."""
    trial = {style: contest.time_pytorch(style) for style in TUNED_STYLES}
    report(f"{contest.workload.name}, trial", trial)
    return min(trial, key=lambda name: trial[name].step_seconds)


def measure_row(
    contest: Contest, rounds: int, peak: float, tuned_style: str | None, tuned_only: bool
) -> dict[str, str]:
    """Returns the row's cells by their headings. If PyTorch runs in another precision, Stoker is timed in that too."""
    flops = contest.check_same_loss()
    style = tuned_style or faster_style(contest)
    sides: dict[str, Callable[[], Sample]] = {
        "Stoker": contest.time_stoker,
        style: partial(contest.time_pytorch, style),
    }
    theirs = contest.settings.peer_precision
    if contest.settings.precision != theirs:
        sides[theirs] = partial(contest.time_stoker, f"train.precision={theirs}")
    if not tuned_only:
        sides["as-written"] = partial(contest.time_pytorch, "as-written")
    samples: dict[str, list[Sample]] = {side: [] for side in sides}
    for number in range(1, rounds + 1):
        for side, take in sides.items():
            samples[side].append(take())
        report(f"{contest.workload.name}, round {number}", {side: taken[-1] for side, taken in samples.items()})
    ours, tuned = samples["Stoker"], samples[style]
    row = {
        "workload": contest.workload.name,
        "Stoker": speed(contest, ours),
        "tuned PyTorch": f"{speed(contest, tuned)}, {style}",
        "ratio": ratio(tuned, ours),
    }
    if same := samples.get(theirs):
        row |= {f"Stoker in {theirs}": speed(contest, same), f"ratio in {theirs}": ratio(tuned, same)}
    if written := samples.get("as-written"):
        row |= {"as written": speed(contest, written), "ratio to that": ratio(written, ours)}
    return row | {
        "of peak": f"{flops / median(sample.step_seconds for sample in ours) / peak:.0%}",
        "memory": f"{megabytes(ours)} / {megabytes(tuned)}",
        "start-up": f"{median(contest.startup_seconds() for _ in range(3)):.2f} s",
    }


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
