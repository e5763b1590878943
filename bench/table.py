"""The table of Stoker against PyTorch."""

import sys
from statistics import median

from bench.measure import Contest, Sample, milliseconds, ratio

HEADINGS = ["workload", "Stoker", "tuned PyTorch", "ratio", "as written", "ratio", "of peak", "memory", "start-up"]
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


def measure_row(contest: Contest, rounds: int, peak: float, tuned_style: str | None) -> list[str]:
    flops = contest.check_same_loss()
    style = tuned_style or faster_style(contest)
    samples: dict[str, list[Sample]] = {"stoker": [], style: [], "as-written": []}
    for number in range(1, rounds + 1):
        for side, taken in samples.items():
            taken.append(contest.time_stoker() if side == "stoker" else contest.time_pytorch(side))
        report(f"{contest.workload.name}, round {number}", {side: taken[-1] for side, taken in samples.items()})

    ours, written = samples["stoker"], samples["as-written"]
    return [
        contest.workload.name,
        speed(contest, ours),
        f"{speed(contest, samples[style])}, {style}",
        ratio(samples[style], ours),
        speed(contest, written),
        ratio(written, ours),
        f"{flops / median(sample.step_seconds for sample in ours) / peak:.0%}",
        f"{megabytes(ours)} / {megabytes(samples[style])}",
        f"{median(contest.startup_seconds() for _ in range(3)):.2f} s",
    ]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
