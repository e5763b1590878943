"""Networks that Stoker has no code for: their exports in Stoker, against the modules in tuned PyTorch."""

import functools
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

import torch
from safetensors.torch import save_file

from bench.measure import KEEP_FREED_MEMORY, Contest, Sample, Settings, milliseconds, ratio, run
from bench.table import print_table, report
from bench.workloads import ADAMW
from peers import command, twin
from peers.architectures import ARCHITECTURES

WARMUP_STEPS = 3
TIMED_STEPS = 6
STYLES = ["eager", "channels-last", "compiled"]


def build(name: str) -> tuple[Any, tuple[Any, ...]]:
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]
    return architecture.build().train(), architecture.samples(architecture.batch_size)


def write_recipe(name: str, settings: Settings) -> command.Recipe:
    """Exports the network and its one batch, and checks that Stoker evaluates that as PyTorch does."""
    folder = Path(tempfile.mkdtemp(dir=settings.scratch))
    module, (*inputs, labels) = build(name)
    shapes = [{0: torch.export.Dim.DYNAMIC} for _ in inputs]
    torch.export.save(torch.export.export(module, tuple(inputs), dynamic_shapes=shapes), folder / "net.pt2")
    columns = {f"input{i}": tensor for i, tensor in enumerate(inputs)} | {"target": labels}
    steps = WARMUP_STEPS + TIMED_STEPS
    save_file({key: torch.cat([tensor] * steps) for key, tensor in columns.items()}, folder / "train.safetensors")
    save_file(columns, folder / "batch.safetensors")
    recipe: command.Recipe = {
        "task": "supervised",
        "data": {"type": "tensors", "train": str(folder / "train.safetensors")},
        "model": {"type": "exported", "file": str(folder / "net.pt2")},
        "optimizer": ADAMW,
        "train": {
            "duration": "1 epoch",
            "batch_size": len(labels),
            "log_every": f"{WARMUP_STEPS} steps",
            "threads": settings.threads,
            "device": "cpu",
        },
    }
    command.train(recipe, folder / "unstarted", "--stop-at", "0 steps")
    ours = json.loads(command.stoker("eval", folder / "unstarted", "--data", folder / "batch.safetensors", "--json"))[
        "loss"
    ]
    with torch.no_grad():
        theirs = torch.nn.functional.cross_entropy(module.eval()(*inputs), labels).item()
    if not math.isclose(ours, theirs, rel_tol=1e-5):
        sys.exit(f"{name}: Stoker's loss is {ours}, but PyTorch's is {theirs}")
    return recipe | {"checkpoint": {"every": "never"}}


def time_stoker(recipe: command.Recipe, settings: Settings) -> Sample:
    folder = Path(tempfile.mkdtemp(dir=settings.scratch))
    _, peak = run([str(command.STOKER), *command.train_arguments(recipe, folder)])
    warm, *_, last = command.metrics(folder, scope="step")
    return Sample((last["elapsed"] - warm["elapsed"]) / TIMED_STEPS, peak)


class Peer:
    """A process that keeps the PyTorch side in all of its styles, so that it compiles only once."""

    def __init__(self, name: str, threads: int) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-m", "bench.exported", name, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | KEEP_FREED_MEMORY,
        )

    def time(self, style: str) -> Sample:
        assert self.process.stdin and self.process.stdout
        print(style, file=self.process.stdin, flush=True)
        return Sample(float(self.process.stdout.readline()), 0)


def measure_row(name: str, settings: Settings, rounds: int, style: str | None) -> tuple[list[str], float]:
    recipe, peer = write_recipe(name, settings), Peer(name, settings.threads)
    styles = [one for one in STYLES if one != "compiled" or style != "eager"]
    samples: dict[str, list[Sample]] = {side: [] for side in [*styles, "stoker"]}
    with peer.process:
        for number in range(1, rounds + 1):
            for side, taken in samples.items():
                taken.append(time_stoker(recipe, settings) if side == "stoker" else peer.time(side))
            report(f"{name}, round {number}", {side: taken[-1] for side, taken in samples.items()})
    best = min(styles, key=lambda one: median(sample.step_seconds for sample in samples[one]))
    ours, theirs = samples["stoker"], samples[best]
    gain = median(a.step_seconds / b.step_seconds for a, b in zip(theirs, ours, strict=True))
    return [name, milliseconds(ours), f"{milliseconds(theirs)}, {best}", ratio(theirs, ours)], gain


def measure(names: list[str], settings: Settings, rounds: int, style: str | None) -> str:
    rows, gains = zip(*(measure_row(name, settings, rounds, style) for name in names), strict=True)
    print_table([["network", "Stoker", "tuned PyTorch", "ratio"], *rows])
    return f"The geometric mean of the ratios is {geometric_mean(gains):.2f}×."


def measure_stock(contest: Contest, rounds: int) -> str:
    """Times ResNet-18 from PyTorch's own layers, as an export and as a C++ module, against Stoker's own ResNet-18."""
    module, file = twin.load_export(contest.start)[0].train(), contest.folder / "net.pt2"
    program = torch.export.export(module, (torch.rand(2, 3, 32, 32),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, file)
    start = f"init.from={contest.start / 'model.safetensors'}"
    sides = {
        "own": [],
        "an export": ["model=null", f"model={json.dumps({'type': 'exported', 'file': str(file)})}"],
        "a C++ module": ["model=null", "model=stock_resnet18", start],
    }
    losses = [contest.first_loss_of_stoker(*overrides, program=command.TOY_STOKER) for overrides in sides.values()]
    if not math.isclose(min(losses), max(losses), rel_tol=1e-5):
        sys.exit(f"stock: the first losses differ: {losses}")
    samples: dict[str, list[Sample]] = {side: [] for side in sides}
    for _ in range(rounds):
        for side, overrides in sides.items():
            samples[side].append(contest.time_stoker(*overrides, program=command.TOY_STOKER))
    own = samples.pop("own")
    speeds = [f"as {side}, {ratio(own, taken)}" for side, taken in samples.items()]
    return f"The speed of stock layers against Stoker's own, at {milliseconds(own)} a step: {'; '.join(speeds)}"


def make_step(name: str, style: str) -> Callable[[], None]:
    module, (*inputs, labels) = build(name)
    if style != "eager":
        module = module.to(memory_format=torch.channels_last)
        inputs = [x.contiguous(memory_format=torch.channels_last) if x.dim() == 4 else x for x in inputs]
    optimizer = twin.optimizer(ADAMW, module.parameters(), fused=True)
    forward = torch.compile(module) if style == "compiled" else module

    def step() -> None:
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(*inputs), labels).backward()
        optimizer.step()

    for _ in range(WARMUP_STEPS):
        step()
    return step


def serve(name: str, threads: int) -> None:
    """Answers each style on standard input with the mean time of a step."""
    torch.set_num_threads(threads)
    prepared = functools.cache(make_step)
    for line in sys.stdin:
        step = prepared(name, line.strip())
        step()
        start = time.perf_counter()
        for _ in range(TIMED_STEPS):
            step()
        seconds = (time.perf_counter() - start) / TIMED_STEPS
        time.sleep(0.3)  # OpenMP's idle threads spin for a moment, which would slow the other side.
        print(seconds, flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]))
