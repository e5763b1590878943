"""What PyTorch's sides of the text rows share."""

import argparse
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from bench.workloads import Workload
from peers import twin

Batch = dict[str, Tensor]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("style", choices=["as-written", "eager", "compiled"])
    parser.add_argument("start", type=Path, help="an export with the initial weights")
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    return arguments


def time_steps(
    arguments: argparse.Namespace,
    workload: Workload,
    model: Any,
    loss_of: Callable[[Any, Batch], Tensor],
    batches: list[Batch],
) -> None:
    """Prints the mean time as JSON. A compiled model first meets every batch, so that no compilation is timed."""
    extra = {} if arguments.style == "as-written" else {"fused": True}
    optimizer = twin.optimizer(workload.optimizer, model.parameters(), **extra)
    forward = torch.compile(loss_of) if arguments.style == "compiled" else loss_of
    times = []
    for batch in batches * (2 if arguments.style == "compiled" else 1):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=arguments.precision == "bf16"):
            loss = forward(model, batch)
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    print(json.dumps({"step_seconds": sum(times[-workload.timed_steps :]) / workload.timed_steps}))
