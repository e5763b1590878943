"""The rows that read JPEG files of ImageNet's usual size."""

import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision import datasets, transforms

from bench import image_side, peer
from bench.measure import Contest, Settings
from bench.pictures import NORMALIZE, write_photo
from bench.workloads import Workload
from peers import command, twin

CLASSES, FILES_EACH = 4, 24
OUR_NORMALIZE = {"type": "normalize", "mean": NORMALIZE.mean, "std": NORMALIZE.std}


def loader(root: Path, steps: list[Any], batch_size: int, shuffle: bool) -> Any:
    samples = datasets.ImageFolder(root / "train", transforms.Compose([*steps, transforms.ToTensor(), NORMALIZE]))
    samples.samples.sort(key=lambda sample: Path(sample[0]).name)  # The classes take turns, as they do in Stoker.
    return torch.utils.data.DataLoader(samples, batch_size, shuffle, drop_last=True)


class PhotoContest(Contest):
    PEER = "bench.photos"

    def __init__(self, workload: Workload, settings: Settings) -> None:
        root = Path(tempfile.mkdtemp(dir=settings.scratch))
        torch.manual_seed(0)
        for part, count in (("train", FILES_EACH), ("val", 1)):
            for number in range(CLASSES * count):
                folder = root / part / str(number % CLASSES)
                folder.mkdir(parents=True, exist_ok=True)
                write_photo(folder / f"{number:03}.jpg", (375, 500))
        super().__init__(workload, root, settings)

    def make_recipe(self) -> command.Recipe:
        steps = [{"type": "random_resized_crop", "size": self.workload.side}, "horizontal_flip", OUR_NORMALIZE]
        data = {"type": "image_folder", "root": str(self.data), "transforms": {"train": steps}}
        return super().make_recipe() | {"data": data}

    def first_batch(self) -> tuple[list[Any], Tensor, Tensor]:
        batches = loader(self.data, [transforms.CenterCrop(self.workload.side)], self.workload.batch_size, False)
        images, labels = next(iter(batches))
        return [{"type": "center_crop", "size": self.workload.side}, OUR_NORMALIZE], images, labels


def side(rank: peer.Rank) -> dict[str, float]:
    """The tuned styles take crops that were decoded beforehand, so that loading costs them nothing."""
    steps = [transforms.RandomResizedCrop(rank.workload.side), transforms.RandomHorizontalFlip()]
    crops = loader(rank.data, steps, rank.workload.batch_size // rank.workload.ranks, True)
    model = twin.load_export(rank.start)[0]
    batches: Iterator[Any] = (batch for epoch in cycle([crops]) for batch in epoch)
    if rank.is_tuned:
        model.to(memory_format=torch.channels_last)
        batches = cycle([(x.contiguous(memory_format=torch.channels_last), y) for x, y in islice(batches, 2)])
    return {"step_seconds": rank.train(model, image_side.loss_of, batches)}


if __name__ == "__main__":
    peer.main(side)
