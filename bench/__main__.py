"""Times Stoker and PyTorch in turn on the same model, batch and threads. Use a quiet machine."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from bench.measure import Contest, Sample, peak_flops
from bench.workloads import WORKLOADS
from peers import cifar

HEADINGS = ["workload", "Stoker", "tuned PyTorch", "ratio", "as written", "ratio", "of peak", "memory", "start-up"]


def milliseconds(samples: list[Sample]) -> str:
    return f"{1000 * median(sample.step_seconds for sample in samples):.1f} ms"


def ratio(theirs: list[Sample], ours: list[Sample]) -> str:
    """Within each round, since a machine's speed drifts between them."""
    ratios = [a.step_seconds / b.step_seconds for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"


def megabytes(samples: list[Sample]) -> str:
    return f"{median(sample.peak_resident_bytes for sample in samples) / 1e6:.0f} MB"


def measure_row(contest: Contest, rounds: int, peak: float) -> list[str]:
    flops = contest.check_same_loss()
    samples: dict[str, list[Sample]] = {"stoker": [], "eager": [], "compiled": [], "as-written": []}
    for number in range(1, rounds + 1):
        for side, taken in samples.items():
            taken.append(contest.time_stoker() if side == "stoker" else contest.time_pytorch(side))
        times = ", ".join(f"{side} {milliseconds(taken[-1:])}" for side, taken in samples.items())
        print(f"{contest.workload.name}, round {number}: {times}", file=sys.stderr)

    ours, written = samples["stoker"], samples["as-written"]
    style = min(["eager", "compiled"], key=lambda side: median(sample.step_seconds for sample in samples[side]))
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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(WORKLOADS)}; by default all")
    parser.add_argument("--data", type=Path, help="the folder of CIFAR-10's binary files; by default, generated ones")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(unknown)}; choose from {', '.join(WORKLOADS)}")

    torch.set_num_threads(arguments.threads)
    peak = peak_flops()
    with tempfile.TemporaryDirectory() as scratch:
        data = arguments.data.resolve() if arguments.data else cifar.write_stand_in(Path(scratch, "data"), 10_000)
        contests = (
            Contest(WORKLOADS[name], data, arguments.threads, Path(scratch))
            for name in arguments.workloads or WORKLOADS
        )
        rows = [measure_row(contest, arguments.rounds, peak) for contest in contests]
    print(f"One fp32 training step on {arguments.threads} threads, against PyTorch {torch.__version__}.")
    print(f"Medians of {arguments.rounds} rounds, with the range. The measured peak is {peak / 1e9:.0f} GFLOP/s.")
    print("Memory is the peak resident size of Stoker / tuned PyTorch.\n")
    print_table([HEADINGS, *rows])


if __name__ == "__main__":
    main()
