"""PyTorch's side of the rows on CIFAR-10."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor, nn
from torchvision import transforms

from bench import peer
from bench.workloads import Workload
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


def loss_of(model: nn.Module, batch: tuple[Tensor, Tensor]) -> Tensor:
    return nn.functional.cross_entropy(model(batch[0]), batch[1])


def train(rank: peer.Rank, model: nn.Module) -> dict[str, float]:
    if rank.is_tuned:
        model.to(memory_format=torch.channels_last)
    source = (augmented_batches if rank.workload.augments else ready_batches) if rank.is_tuned else loader_batches
    batches = source(*cifar.read(rank.data, cifar.TRAIN_FILES), rank.workload, rank.number)
    result = {"step_seconds": rank.train(model, loss_of, batches)}
    return result | ({"accuracy": accuracy(model, rank.data)} if rank.steps and rank.number == 0 else {})


def side(rank: peer.Rank) -> dict[str, float]:
    return train(rank, twin.load_export(rank.start)[0])


if __name__ == "__main__":
    peer.main(side)
