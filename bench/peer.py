"""What PyTorch's sides share. Each runs in processes of its own, and prints its result as JSON."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, distributed, nn

from bench import hosts
from bench.workloads import WORKLOADS, Workload
from peers import twin

Loss = Callable[[Any, Any], Tensor]


class WithLoss(nn.Module):
    """So that DDP and the compiler see the whole forward pass, whichever of the model's parts the loss calls."""

    def __init__(self, model: nn.Module, loss_of: Loss, precision: str) -> None:
        super().__init__()
        self.model, self.loss_of, self.precision = model, loss_of, precision

    def forward(self, batch: Any) -> Tensor:
        with torch.autocast("cpu", enabled=self.precision == "bf16"):
            return self.loss_of(self.model, batch)


@dataclass(frozen=True)
class Rank:
    """One process of a measurement."""

    number: int
    workload: Workload
    style: str
    start: Path
    data: Path
    precision: str
    steps: int | None

    @property
    def is_tuned(self) -> bool:
        return self.style != "as-written"

    def train(self, model: nn.Module, loss_of: Loss, batches: Iterator[Any], extra_warmup: int = 0) -> float:
        """Returns a step's mean time after the warm-up."""
        forward: Any = WithLoss(model.train(), loss_of, self.precision)
        if self.workload.ranks > 1:
            forward = nn.parallel.DistributedDataParallel(
                forward, gradient_as_bucket_view=self.is_tuned, static_graph=self.is_tuned
            )
        if self.style == "compiled":
            forward = torch.compile(forward)
        extra = {"fused": True} if self.is_tuned else {}
        optimizer = twin.optimizer(self.workload.optimizer, model.parameters(), **extra)

        def take(steps: int) -> float:
            start = time.perf_counter()
            for _ in range(steps):
                optimizer.zero_grad()
                forward(next(batches)).backward()
                optimizer.step()
            return (time.perf_counter() - start) / steps

        take(extra_warmup + self.workload.warmup_steps)
        return take(self.steps - self.workload.warmup_steps if self.steps else self.workload.timed_steps)

    def train_on_text(self, model: nn.Module, loss_of: Loss, batches: list[dict[str, Tensor]]) -> dict[str, float]:
        """A compiled model first meets every batch, so that no compilation is timed."""
        extra_warmup = len(batches) if self.style == "compiled" else 0
        return {"step_seconds": self.train(model, loss_of, cycle(batches), extra_warmup)}


Side = Callable[[Rank], dict[str, float]]


def run_rank(number: int, side: Side, arguments: argparse.Namespace, meeting_point: str) -> None:
    torch.set_num_threads(max(1, arguments.threads // arguments.ranks))
    torch.manual_seed(number)
    if arguments.ranks > 1:
        if hosts.are_simulated():
            hosts.enter(number)
        else:
            os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        distributed.init_process_group("gloo", meeting_point, world_size=arguments.ranks, rank=number)
    workload = replace(WORKLOADS[arguments.workload], ranks=arguments.ranks)
    result = side(
        Rank(number, workload, arguments.style, arguments.start, arguments.data, arguments.precision, arguments.steps)
    )
    if number == 0:
        print(json.dumps(result), flush=True)
    if arguments.ranks > 1:
        distributed.destroy_process_group()


def main(side: Side) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("style", choices=["as-written", "eager", "compiled"])
    parser.add_argument("start", type=Path, help="an export with the initial weights")
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--ranks", type=int, default=1)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--steps", type=int, help="train this long, and report the test accuracy too")
    arguments = parser.parse_args()
    if arguments.ranks == 1:
        run_rank(0, side, arguments, "")
        return
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            run_rank, (side, arguments, f"file://{scratch}/store"), arguments.ranks, start_method="fork"
        )
