"""CIFAR-10's binary layout, read and written without Stoker."""

from pathlib import Path

import torch
from torch import Tensor

TRAIN_FILES = [f"data_batch_{number}.bin" for number in range(1, 6)]
TEST_FILES = ["test_batch.bin"]
MEAN = [0.4914, 0.4822, 0.4465]
STD = [0.2470, 0.2435, 0.2616]
# A small convnet with every option that cifar10-fast sets.
FAST_CONVNET = {"type": "convnet", "depths": [2, 1, 2], "activation": "gelu", "residual": False, "head": "max"}
FAST_CONVNET |= {"whitening": True, "identity_init": True, "pools_early": True}
NORMALIZE = {"type": "normalize", "mean": MEAN, "std": STD}


def read(folder: Path, files: list[str]) -> tuple[Tensor, Tensor]:
    """Images as bytes [N, 3, 32, 32], and labels."""
    parts = [torch.frombuffer(bytearray((folder / name).read_bytes()), dtype=torch.uint8) for name in files]
    records = torch.cat(parts).view(-1, 1 + 3 * 32 * 32)
    return records[:, 1:].view(-1, 3, 32, 32), records[:, 0].long()


def normalized(images: Tensor) -> Tensor:
    return images.float().div_(255).sub_(torch.tensor(MEAN).view(3, 1, 1)).div_(torch.tensor(STD).view(3, 1, 1))


def write_stand_in(folder: Path, records_per_file: int) -> Path:
    """Seeded images that can be learned: a blurry pattern for each class, under noise."""
    generator = torch.Generator().manual_seed(0)
    patterns = torch.nn.functional.interpolate(torch.rand(10, 3, 4, 4, generator=generator), 32, mode="bilinear")
    folder.mkdir(parents=True, exist_ok=True)
    for name in TRAIN_FILES + TEST_FILES:
        labels = torch.randint(10, (records_per_file,), generator=generator)
        images = 0.3 * patterns[labels] + 0.7 * torch.rand(records_per_file, 3, 32, 32, generator=generator)
        records = torch.cat([labels[:, None], images.flatten(1) * 255], dim=1).to(torch.uint8)
        (folder / name).write_bytes(records.numpy().tobytes())
    return folder
