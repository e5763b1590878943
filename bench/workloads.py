"""The rows of the table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peers import cifar
from peers.command import Recipe


@dataclass(frozen=True)
class Workload:
    name: str
    model: dict[str, Any]
    optimizer: dict[str, Any]
    batch_size: int
    warmup_steps: int
    timed_steps: int  # A multiple of the warm-up.

    def recipe(self, data: Path, threads: int) -> Recipe:
        steps = self.warmup_steps + self.timed_steps
        return {
            "task": "image_classification",
            "data": {"type": "cifar10", "root": str(data), "transforms": {"train": [cifar.NORMALIZE]}},
            "loader": {"drop_last": True},
            "model": self.model,
            "optimizer": self.optimizer,
            "train": {
                "duration": f"{steps} steps",
                "batch_size": self.batch_size,
                "threads": threads,
                "log_every": f"{self.warmup_steps} steps",
                "eval_every": "never",
            },
            "checkpoint": {"every": "never"},
        }


SGD = {"type": "sgd", "lr": 1e-3, "momentum": 0.9}
ADAMW = {"type": "adamw", "lr": 1e-3}

WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("lenet", {"type": "lenet"}, SGD, 128, 50, 400),
        Workload("resnet18", {"type": "resnet18"}, ADAMW, 64, 10, 40),
        Workload("resnet18-cifar", {"type": "resnet18", "stem": "cifar"}, ADAMW, 64, 2, 6),
    ]
}
