"""Trains one workload in PyTorch, in processes of its own, and prints the result as JSON."""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, distributed, nn
from torchvision import transforms

from bench.workloads import WORKLOADS, Workload
from peers import cifar, twin

Batches = Iterator[tuple[Tensor, Tensor]]


class PerSample:
    """Does for each sample what torchvision's CIFAR10 does."""

    def __init__(self, images: Tensor, labels: Tensor, augments: bool) -> None:
        self.images = images.permute(0, 2, 3, 1).contiguous().numpy()
        self.labels = labels.tolist()
        steps = [transforms.RandomCrop(32, 4), transforms.RandomHorizontalFlip()] if augments else []
        self.transform = transforms.Compose(
            [*steps, transforms.ToTensor(), transforms.Normalize(cifar.MEAN, cifar.STD)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]


def loader_batches(images: Tensor, labels: Tensor, workload: Workload, rank: int) -> Batches:
    samples: Any = PerSample(images[rank :: workload.ranks], labels[rank :: workload.ranks], workload.augments)
    while True:
        yield from torch.utils.data.DataLoader(samples, workload.batch_size // workload.ranks, True, drop_last=True)


def ready_batches(images: Tensor, labels: Tensor, workload: Workload, _rank: int) -> Batches:
    """Normalised once beforehand and never shuffled, so that loading costs the peer nothing."""
    images = cifar.normalized(images.contiguous(memory_format=torch.channels_last))
    size = workload.batch_size // workload.ranks
    while True:
        for start in range(0, len(labels) - size + 1, size):
            yield images[start : start + size], labels[start : start + size]


def augmented_batches(images: Tensor, labels: Tensor, workload: Workload, rank: int) -> Batches:
    """Shuffled, cropped and flipped by one indexing of a tensor that was padded beforehand."""
    padded = nn.functional.pad(images, [4, 4, 4, 4]).permute(0, 2, 3, 1).contiguous()
    shared, offsets = torch.Generator().manual_seed(0), torch.arange(32)
    while True:
        for batch in torch.randperm(len(labels), generator=shared).split(workload.batch_size):
            own = batch.chunk(workload.ranks)[rank]
            rows, columns = torch.randint(9, (2, len(own), 1)) + offsets
            columns = torch.where(torch.rand(len(own), 1) < 0.5, columns.flip(1), columns)
            crops = padded[own[:, None, None], rows[:, :, None], columns[:, None, :]]
            yield cifar.normalized(crops.permute(0, 3, 1, 2)), labels[own]


@torch.no_grad()
def accuracy(model: nn.Module, data: Path) -> float:
    images, labels = cifar.read(data, cifar.TEST_FILES)
    guesses = torch.cat([model.eval()(cifar.normalized(part)).argmax(1) for part in images.split(500)])
    return float((guesses == labels).float().mean())


def train_rank(rank: int, arguments: argparse.Namespace, meeting_point: str) -> None:
    workload, tuned = WORKLOADS[arguments.workload], arguments.style != "as-written"
    torch.set_num_threads(max(1, arguments.threads // workload.ranks))
    torch.manual_seed(rank)
    model = twin.load_export(arguments.start)[0].train()
    trained = model = model.to(memory_format=torch.channels_last) if tuned else model
    if workload.ranks > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        distributed.init_process_group("gloo", meeting_point, world_size=workload.ranks, rank=rank)
        trained = nn.parallel.DistributedDataParallel(model, gradient_as_bucket_view=tuned, static_graph=tuned)
    optimizer = twin.optimizer(workload.optimizer, model.parameters(), **({"fused": True} if tuned else {}))
    source = (augmented_batches if workload.augments else ready_batches) if tuned else loader_batches
    batches = source(*cifar.read(arguments.data, cifar.TRAIN_FILES), workload, rank)

    def loss_of(images: Tensor, labels: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=arguments.precision == "bf16"):
            return nn.functional.cross_entropy(trained(images), labels)

    forward = torch.compile(loss_of) if arguments.style == "compiled" else loss_of

    def train(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            forward(*next(batches)).backward()
            optimizer.step()
        return (time.perf_counter() - start) / steps

    train(workload.warmup_steps)
    result = {
        "step_seconds": train(arguments.steps - workload.warmup_steps if arguments.steps else workload.timed_steps)
    }
    if rank == 0:
        print(
            json.dumps(result | ({"accuracy": accuracy(model, arguments.data)} if arguments.steps else {})), flush=True
        )
    if workload.ranks > 1:
        distributed.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("style", choices=["as-written", "eager", "compiled"])
    parser.add_argument("start", type=Path, help="an export with the initial weights")
    parser.add_argument("data", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--precision", default="fp32")
    parser.add_argument("--steps", type=int, help="train this long, and report the test accuracy too")
    arguments = parser.parse_args()
    if (ranks := WORKLOADS[arguments.workload].ranks) == 1:
        train_rank(0, arguments, "")
        return
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            train_rank, (arguments, f"file://{scratch}/store"), ranks, start_method="fork"
        )


if __name__ == "__main__":
    main()
