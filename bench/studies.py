"""Stoker against itself, with one setting changed; and one whole run against PyTorch."""

from bench.measure import Contest, Sample, milliseconds, ratio
from peers import command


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
        "sequence 2": ["parallel.sequence=2"],
        "pipeline 2": pipeline,
        "interleaved": [*pipeline, "parallel.schedule=interleaved"],
    }
    rows = [[contest.time_stoker("train.threads=1", *keys) for keys in [[], *layouts.values()]] for _ in range(rounds)]
    alone, *split = map(list, zip(*rows, strict=True))
    ratios = ", ".join(f"{name} {ratio(alone, samples)}" for name, samples in zip(layouts, split, strict=True))
    return f"{contest.workload.name} on 2 ranks, over one thread's {milliseconds(alone)}: {ratios}"


def measure_sequence(contest: Contest, rounds: int) -> str:
    """Two ranks of one thread that share one long sequence, against one thread with all of it."""
    pairs = [[contest.time_stoker("train.threads=1", f"parallel.sequence={n}") for n in (1, 2)] for _ in range(rounds)]
    alone, split = map(list, zip(*pairs, strict=True))
    sizes = [samples[0].activation_bytes / 1e6 for samples in (split, alone)]
    return (
        f"llama on 2 sequence ranks: each has {sizes[0] / sizes[1]:.2f}× the activations ({sizes[0]:.0f} of "
        f"{sizes[1]:.0f} MB), and together {ratio(alone, split)} the speed of one thread's {milliseconds(alone)}"
    )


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
