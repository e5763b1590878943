"""The rows of the table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peers import cifar
from peers.command import Recipe

AUGMENTATION: list[Any] = [{"type": "random_crop", "size": 32, "padding": 4}, "horizontal_flip"]


@dataclass(frozen=True)
class Workload:
    name: str
    model: dict[str, Any] | str
    optimizer: dict[str, Any]
    batch_size: int
    warmup_steps: int
    timed_steps: int  # A multiple of the warm-up.
    ranks: int = 1  # They share the batch and the threads.
    augments: bool = False
    side: int | None = None  # With this, crops of JPEG files take the place of CIFAR-10.

    def recipe(self, data: Path, threads: int) -> Recipe:
        steps = self.warmup_steps + self.timed_steps
        return {
            "task": "image_classification",
            "data": {
                "type": "cifar10",
                "root": str(data),
                "transforms": {"train": [*(AUGMENTATION if self.augments else []), cifar.NORMALIZE]},
            },
            "loader": {"drop_last": True},
            "model": self.model,
            "optimizer": self.optimizer,
            "train": {
                "duration": f"{steps} steps",
                "batch_size": self.batch_size,
                "threads": max(1, threads // self.ranks),
                "device": "cpu",
                "log_every": f"{self.warmup_steps} steps",
                "eval_every": "never",
            },
            "parallel": {"data": self.ranks},
            "checkpoint": {"every": "never"},
        }


SGD = {"type": "sgd", "lr": 1e-3, "momentum": 0.9}
ADAM = {"type": "adam", "lr": 1e-3}
ADAMW = {"type": "adamw", "lr": 1e-3}
LLAMA = {"type": "llama", "layers": 6, "hidden": 384, "heads": 6, "kv_heads": 2, "feed_forward": 1024}

ROWS = [
    Workload("lenet", {"type": "lenet"}, SGD, 128, 50, 400),
    Workload("resnet18", {"type": "resnet18"}, ADAMW, 64, 10, 40),
    Workload("resnet18-cifar", {"type": "resnet18", "stem": "cifar"}, ADAMW, 64, 2, 4),
    Workload("bert", {"type": "bert", "size": "mini"}, ADAMW, 32, 2, 4),
    Workload("translation", {"type": "transformer", "layers": 3, "hidden": 256}, ADAMW, 4096, 2, 4),
    Workload("resnet50", {"type": "resnet50"}, SGD, 16, 2, 2, side=224),
    Workload("vit", {"type": "vit", "layers": 6, "hidden": 192, "heads": 3, "patch_size": 4}, ADAMW, 64, 2, 4),
    Workload("lora", "auto", ADAMW, 8, 1, 6),
    Workload("lora-long", "auto", ADAMW, 8, 1, 2),
    Workload("llama", LLAMA, ADAMW, 4, 1, 4),
]
# No kernel is to be tuned on these, which show whether the gains are general.
HELD_OUT = [
    Workload("odd-batch", {"type": "resnet8"}, SGD, 37, 10, 40),
    Workload("odd-widths", {"type": "convnet", "widths": [24, 72, 136], "depths": [1, 2, 2]}, SGD, 64, 4, 12),
    Workload("odd-size", {"type": "resnet18"}, SGD, 16, 3, 9, side=100),
]
# The built-in cifar10-resnet18.
FULL_RUN = Workload("resnet18-2-ranks", {"type": "resnet18"}, ADAM, 128, 5, 20, ranks=2, augments=True)
# Stoker alone trains this, on one sequence at a time.
LONG_SEQUENCES = Workload("long-sequences", LLAMA | {"layers": 2}, ADAMW, 1, 1, 2)

WORKLOADS = {workload.name: workload for workload in [*ROWS, *HELD_OUT, FULL_RUN]}
