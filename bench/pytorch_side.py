"""Times PyTorch on one workload, in a process of its own, and prints the result as JSON."""

import argparse
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torchvision import transforms

from bench.workloads import WORKLOADS
from peers import cifar, twin

Batches = Iterator[tuple[Tensor, Tensor]]


class PerSample:
    """Does for each sample what torchvision's CIFAR10 does."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images = images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = labels.tolist()
        self.transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(cifar.MEAN, cifar.STD)])

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def loader_batches(images: Tensor, labels: Tensor, size: int) -> Batches:
    samples: Any = PerSample(images, labels)
    while True:
        yield from torch.utils.data.DataLoader(samples, size, shuffle=True, drop_last=True)


def ready_batches(images: Tensor, labels: Tensor, size: int) -> Batches:
    """Normalised once beforehand and never shuffled, so that loading costs the peer nothing."""
    images = cifar.normalized(images.contiguous(memory_format=torch.channels_last))
    while True:
        for start in range(0, len(labels) - size + 1, size):
            yield images[start : start + size], labels[start : start + size]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("style", choices=["as-written", "eager", "compiled"])
    parser.add_argument("start", type=Path, help="an export with the initial weights")
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    arguments = parser.parse_args()
    workload, tuned = WORKLOADS[arguments.workload], arguments.style != "as-written"

    torch.set_num_threads(arguments.threads)
    model = twin.load_export(arguments.start)[0].train()
    if tuned:
        model = model.to(memory_format=torch.channels_last)
    optimizer = twin.optimizer(workload.optimizer, model.parameters(), **({"fused": True} if tuned else {}))
    batches = (ready_batches if tuned else loader_batches)(
        *cifar.read(arguments.data, cifar.TRAIN_FILES), workload.batch_size
    )

    def loss_of(images: Tensor, labels: Tensor) -> Tensor:
        return torch.nn.functional.cross_entropy(model(images), labels)

    forward = torch.compile(loss_of) if arguments.style == "compiled" else loss_of

    def train(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            forward(*next(batches)).backward()
            optimizer.step()
        return (time.perf_counter() - start) / steps

    train(workload.warmup_steps)
    print(json.dumps({"step_seconds": train(workload.timed_steps)}))


if __name__ == "__main__":
    main()
