"""One measurement of either side."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import torch
from torch.utils.flop_counter import FlopCounterMode

from bench.workloads import Workload
from peers import cifar, command, twin

KEEP_FREED_MEMORY = {"GLIBC_TUNABLES": "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=17179869184"}

# Linux counts the memory of the process that starts a program towards the program's peak, so a small one starts it.
REPORT_PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@dataclass(frozen=True)
class Sample:
    step_seconds: float
    peak_resident_bytes: int
    activation_bytes: int = 0  # Known for Stoker alone.
    peak_tensor_bytes: int = 0  # Known for Stoker alone.


def run(arguments: list[str], environment: dict[str, str] | None = None) -> tuple[str, int]:
    """A program's standard output and peak resident memory."""
    result = subprocess.run(
        [sys.executable, "-c", REPORT_PEAK, *arguments],
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
        check=False,
    )
    if result.returncode != 0:
        sys.exit(f"{' '.join(arguments)} failed:\n{result.stderr}")
    *lines, peak = result.stdout.splitlines()
    return "\n".join(lines), int(peak)


def peak_flops() -> float:
    """The best rate of a large convolution in oneDNN: about what the cores can do in fp32."""
    images, weight = (
        torch.rand(shape).to(memory_format=torch.channels_last) for shape in [(32, 128, 50, 50), (128, 128, 3, 3)]
    )
    times = []
    for _ in range(20):
        start = time.perf_counter()
        outputs = torch.conv2d(images, weight).numel()
        times.append(time.perf_counter() - start)
    return float(2 * outputs * weight[0].numel() / min(times))


@dataclass(frozen=True)
class Settings:
    threads: int
    precision: str
    scratch: Path

    @property
    def override(self) -> str:
        """Gives a built-in recipe these settings."""
        return f"train={{threads: {self.threads}, device: cpu, precision: {self.precision}}}"

    @property
    def peer_precision(self) -> str:
        """PyTorch has no int16. Its fastest precision is bf16 where the CPU has instructions for it, and else fp32."""
        if self.precision == "fastest" and "avx512_bf16" in Path("/proc/cpuinfo").read_text():
            return "fp32" if os.environ.get("ONEDNN_MAX_CPU_ISA") == "AVX2" else "bf16"
        return "bf16" if self.precision == "bf16" else "fp32"


class Contest:
    """Both sides of one workload, from the same initial weights. This one is on CIFAR-10."""

    PEER = "bench.image_side"
    timed_tokens = 0  # The real tokens in all timed steps, if the row reports tokens a second.

    def __init__(self, workload: Workload, data: Path, settings: Settings) -> None:
        self.workload, self.data, self.settings = workload, data, settings
        self.launcher: list[str] = []  # These words go before the timed commands of both sides.
        self.recipe = self.make_recipe()
        self.recipe["train"]["precision"] = settings.precision
        self.folder = Path(tempfile.mkdtemp(dir=settings.scratch))
        self.start = self.export_start()

    def make_recipe(self) -> command.Recipe:
        return self.workload.recipe(self.data, self.settings.threads)

    def export_start(self) -> Path:
        return command.export_start(self.recipe, self.folder)

    def new_run(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def first_loss_of_stoker(self, *overrides: str, program: Path = command.STOKER) -> float:
        folder = self.new_run()
        plain = ["loader.shuffle=false", "parallel.data=1", "train={duration: 1 step, precision: fp32}"]
        command.stoker(*command.train_arguments(self.recipe, folder), *plain, *overrides, program=program)
        return float(command.metrics(folder)[0]["loss"])

    def first_batch(self) -> tuple[list[Any], torch.Tensor, torch.Tensor]:
        """Transforms without anything random, and the images and labels that they give Stoker first."""
        images, labels = (part[: self.workload.batch_size] for part in cifar.read(self.data, cifar.TRAIN_FILES))
        return [cifar.NORMALIZE], cifar.normalized(images), labels

    def load_twin(self) -> torch.nn.Module:
        return twin.load_export(self.start)[0]

    def first_losses(self) -> tuple[float, float, int]:
        """Of both sides on the first batch; and the step's floating-point operations."""
        steps, images, labels = self.first_batch()
        ours = self.first_loss_of_stoker(f"data.transforms.train={json.dumps(steps)}")
        model = self.load_twin().train()
        with FlopCounterMode(display=False) as counter:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            loss.backward()
        return ours, loss.item(), counter.get_total_flops()

    def check_same_loss(self) -> int:
        """Stops unless both sides get one loss. Returns the step's floating-point operations."""
        ours, theirs, flops = self.first_losses()
        if abs(ours - theirs) > 1e-5 * ours:
            sys.exit(f"{self.workload.name}: Stoker's first loss is {ours}, but PyTorch's is {theirs}")
        return flops

    def startup_seconds(self) -> float:
        """From the command to the start of its first step, which is the time until that is logged, less its own."""
        folder = self.new_run()
        arguments = [str(command.STOKER), *command.train_arguments(self.recipe, folder), "train.duration=1 step"]
        start = time.perf_counter()
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            logged = [time.perf_counter() for line in process.stdout or [] if line.startswith("epoch ")]
        return logged[0] - start - float(command.metrics(folder)[0]["seconds"])

    def check_run(self, folder: Path) -> None:
        """A row may stop here if a timed run of Stoker did other work than PyTorch does."""

    def time_stoker(self, *overrides: str, program: Path = command.STOKER) -> Sample:
        """By the clock of the run's log, which covers the loader and the hooks too."""
        folder = self.new_run()
        _, peak = run([*self.launcher, str(program), *command.train_arguments(self.recipe, folder), *overrides])
        self.check_run(folder)
        warm, *_, last = command.metrics(folder, scope="step")
        seconds = (last["elapsed"] - warm["elapsed"]) / self.workload.timed_steps
        return Sample(seconds, peak, last["peak_memory_bytes"] - last["held_memory_bytes"], last["peak_memory_bytes"])

    def run_pytorch(self, style: str, *options: str) -> tuple[dict[str, float], int]:
        arguments = [self.PEER, self.workload.name, style, self.start, self.data, self.settings.threads]
        arguments += ["--ranks", self.workload.ranks, "--precision", self.settings.peer_precision, *options]
        environment = {} if style == "as-written" else KEEP_FREED_MEMORY
        output, peak = run([*self.launcher, sys.executable, "-m", *map(str, arguments)], environment)
        return json.loads(output), peak

    def time_pytorch(self, style: str) -> Sample:
        result, peak = self.run_pytorch(style)
        return Sample(result["step_seconds"], peak)


def milliseconds(samples: list[Sample]) -> str:
    return f"{1000 * median(sample.step_seconds for sample in samples):.1f} ms"


def ratio(theirs: list[Sample], ours: list[Sample]) -> str:
    """Within each round, since a machine's speed drifts between them."""
    ratios = [a.step_seconds / b.step_seconds for a, b in zip(theirs, ours, strict=True)]
    return f"{median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
