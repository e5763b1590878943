"""The table of Stoker against PyTorch."""

import sys
from statistics import median

from bench.measure import Contest, Sample, milliseconds, ratio

HEADINGS = ["workload", "Stoker", "tuned PyTorch", "ratio", "as written", "ratio", "of peak", "memory", "start-up"]


def megabytes(samples: list[Sample]) -> str:
    return f"{median(sample.peak_resident_bytes for sample in samples) / 1e6:.0f} MB"


def report(heading: str, samples: dict[str, Sample]) -> None:
    print(f"{heading}: " + ", ".join(f"{side} {milliseconds([one])}" for side, one in samples.items()), file=sys.stderr)


def measure_row(contest: Contest, rounds: int, peak: float) -> list[str]:
    flops = contest.check_same_loss()
    # Compiling takes long, so the two tuned styles meet once, and only the faster goes on.
    trial = {style: contest.time_pytorch(style) for style in ("eager", "compiled")}
    style = min(trial, key=lambda name: trial[name].step_seconds)
    report(f"{contest.workload.name}, trial", trial)
    samples: dict[str, list[Sample]] = {"stoker": [], style: [], "as-written": []}
    for number in range(1, rounds + 1):
        for side, taken in samples.items():
            taken.append(contest.time_stoker() if side == "stoker" else contest.time_pytorch(side))
        report(f"{contest.workload.name}, round {number}", {side: taken[-1] for side, taken in samples.items()})

    ours, written = samples["stoker"], samples["as-written"]
    return [
        contest.workload.name,
        milliseconds(ours),
        f"{milliseconds(samples[style])}, {style}",
        ratio(samples[style], ours),
        milliseconds(written),
        ratio(written, ours),
        f"{flops / median(sample.step_seconds for sample in ours) / peak:.0%}",
        f"{megabytes(ours)} / {megabytes(samples[style])}",
        f"{median(contest.startup_seconds() for _ in range(3)):.2f} s",
    ]


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in [rows[0], ["-" * width for width in widths], *rows[1:]]:
        print("| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |")
