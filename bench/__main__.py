"""Times Stoker and PyTorch in turn on the same model, batch and threads. Use a quiet machine."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import torch

from bench import pictures
from bench.bert import BertContest
from bench.measure import Contest, Sample, peak_flops
from bench.translation import TranslationContest
from bench.workloads import WORKLOADS
from peers import cifar, command

HEADINGS = ["workload", "Stoker", "tuned PyTorch", "ratio", "as written", "ratio", "of peak", "memory", "start-up"]


def milliseconds(samples: list[Sample]) -> str:
    return f"{1000 * median(sample.step_seconds for sample in samples):.1f} ms"


def ratio(theirs: list[Sample], ours: list[Sample]) -> str:
    """Within each round, since a machine's speed drifts between them."""
    ratios = [a.step_seconds / b.step_seconds for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"


def megabytes(samples: list[Sample]) -> str:
    return f"{median(sample.peak_resident_bytes for sample in samples) / 1e6:.0f} MB"


def report(heading: str, samples: dict[str, Sample]) -> None:
    print(f"{heading}: " + ", ".join(f"{side} {milliseconds([one])}" for side, one in samples.items()), file=sys.stderr)


def measure_scaling(contest: Contest, rounds: int) -> str:
    """Two ranks of one thread, each with the whole batch of one thread alone."""
    doubled = ["parallel.data=2", f"train.batch_size={2 * contest.workload.batch_size}"]
    pairs = [[contest.time_stoker("train.threads=1", *extra) for extra in ([], doubled)] for _ in range(rounds)]
    alone, together = map(list, zip(*pairs, strict=True))
    return f"{contest.workload.name} on 2 ranks of one thread, over twice one thread: {ratio(alone, together)}"


def measure_split(contest: Contest, rounds: int) -> str:
    """Two ranks of one thread that share the model, against one thread with all of it."""
    pipeline = ["parallel.pipeline=2", f"train.micro_batch_size={contest.workload.batch_size // 8}"]
    layouts = {
        "data 2": ["parallel.data=2"],
        "ZeRO 3": ["parallel={data: 2, zero: 3}"],
        "tensor 2": ["parallel.tensor=2"],
        "pipeline 2": pipeline,
        "interleaved": [*pipeline, "parallel.schedule=interleaved"],
    }
    rows = [[contest.time_stoker("train.threads=1", *keys) for keys in [[], *layouts.values()]] for _ in range(rounds)]
    alone, *split = map(list, zip(*rows, strict=True))
    ratios = ", ".join(f"{name} {ratio(alone, samples)}" for name, samples in zip(layouts, split, strict=True))
    return f"{contest.workload.name} on 2 ranks, over one thread's {milliseconds(alone)}: {ratios}"


def measure_bf16(contest: Contest, rounds: int) -> str:
    pairs = [[contest.time_stoker(f"train.precision={name}") for name in ("fp32", "bf16")] for _ in range(rounds)]
    full, half = map(list, zip(*pairs, strict=True))
    return f"{contest.workload.name} in bf16, over Stoker's fp32: {ratio(full, half)} the speed"


def measure_recompute(contest: Contest, rounds: int) -> str:
    """ResNet-50 at 224 px. Activations are the peak of all tensors, less those held between steps."""
    large = ["model={type: resnet50}", "data.transforms.train=[{type: resize, size: 224}]", "train.batch_size=8"]
    pairs = [
        [contest.time_stoker(*large, f"train.recompute={blocks}") for blocks in ("off", "all")] for _ in range(rounds)
    ]
    kept, redone = map(list, zip(*pairs, strict=True))
    sizes = [samples[0].activation_bytes / 1e6 for samples in (redone, kept)]
    return (
        f"resnet50 with recomputation: {sizes[0] / sizes[1]:.2f}× the activations "
        f"({sizes[0]:.0f} of {sizes[1]:.0f} MB), {ratio(redone, kept)} the time"
    )


def measure_thor(contest: Contest, rounds: int) -> str:
    """Of every 100 steps, one rebuilds all layers. The two kinds are timed apart."""
    thor = "optimizer={type: thor, first_stage_steps: 0, dynamic_frequency: false, refresh_threshold: 0, frequency: "
    kinds = ["optimizer={type: sgd, momentum: 0.9}", thor + "100}", thor + "1}"]
    triples = [[contest.time_stoker(kind, "optimizer.lr=1e-3") for kind in kinds] for _ in range(rounds)]
    momentum, usual, refreshing = map(list, zip(*triples, strict=True))
    means = [Sample(0.99 * a.step_seconds + 0.01 * b.step_seconds, 0) for a, b in zip(usual, refreshing, strict=True)]
    return (
        f"{contest.workload.name} with THOR at frequency 100, over momentum: {ratio(means, momentum)} the time; "
        f"a refresh takes {ratio(refreshing, momentum)}"
    )


def compare_full_run(contest: Contest) -> str:
    """The built-in cifar10-resnet18, and its twin in PyTorch's DDP."""
    run = contest.new_run()
    command.stoker("train", "cifar10-resnet18", f"data.root={contest.data}", "train.device=cpu", "--out", run)
    ours = command.metrics(run, split="eval")[-1]
    theirs, _ = contest.run_pytorch("eager", "--steps", str(ours["step"]))
    return f"cifar10-resnet18 ends at {ours['accuracy']:.2%} in Stoker and {theirs['accuracy']:.2%} in PyTorch's DDP"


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    row_names = [*WORKLOADS, "bert", "translation"]
    names = [*row_names, "scaling", "split", "bf16", "recompute", "thor", "loader", "full-run"]
    parser.add_argument(
        "names", nargs="*", help=f"some of {', '.join(names)}; by default all but the last, which is long"
    )
    parser.add_argument("--data", type=Path, help="the folder of CIFAR-10's binary files; by default, generated ones")
    parser.add_argument("--multi30k", type=Path, help="the folder of Multi30k's files; by default, generated ones")
    parser.add_argument("--fine-tune", type=Path, metavar="FOLDER", help="only fine-tune, on its train and test")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    chosen, rounds = arguments.names or names[:-1], arguments.rounds
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")

    torch.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.fine_tune:
            print(pictures.compare_fine_tuning(arguments.fine_tune, Path(scratch), arguments.threads))
            return
        data = arguments.data.resolve() if arguments.data else cifar.write_stand_in(Path(scratch, "data"), 10_000)

        def contest(name: str) -> Contest:
            settings = arguments.threads, Path(scratch), arguments.precision
            if name == "translation":
                return TranslationContest(arguments.multi30k, *settings)
            return BertContest(*settings) if name == "bert" else Contest(WORKLOADS[name], data, *settings)

        peak = peak_flops()
        if rows := [measure_row(contest(name), rounds, peak) for name in chosen if name in row_names]:
            print(
                f"One {arguments.precision} step on {arguments.threads} threads, against PyTorch {torch.__version__}."
            )
            print(f"Medians of {rounds} rounds, with the range. The measured peak is {peak / 1e9:.0f} GFLOP/s.")
            print("Memory is the peak resident size of the largest process, for Stoker / tuned PyTorch.\n")
            print_table([HEADINGS, *rows])
        if "scaling" in chosen:
            print(measure_scaling(contest("resnet18-cifar"), rounds))
        if "split" in chosen:
            print(measure_split(contest("bert"), rounds))
        if "bf16" in chosen:
            print(measure_bf16(contest("resnet18-cifar"), rounds))
        if "recompute" in chosen:
            print(measure_recompute(contest("resnet18-cifar"), rounds))
        if "thor" in chosen:
            print(measure_thor(contest("resnet18-cifar"), rounds))
        if "loader" in chosen:
            print(pictures.measure_loader(Path(scratch), arguments.threads, rounds))
            print(pictures.measure_growth(Path(scratch), arguments.threads))
        if "full-run" in chosen:
            print(compare_full_run(contest("resnet18-2-ranks")))


if __name__ == "__main__":
    main()
