"""Folders of pictures: loading camera-sized JPEGs, and fine-tuning timm's ResNet-18."""

import json
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from statistics import median

import timm
import torch
from torch import nn
from torchvision import datasets, transforms
from torchvision.transforms import functional

from bench.measure import KEEP_FREED_MEMORY, run
from peers import command

NORMALIZE = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
BICUBIC = transforms.InterpolationMode.BICUBIC
SIDE, BATCH, LR, WARMUP = 96, 32, 1e-3, 20  # Of the fine-tuning.


def link_all(files: Iterable[Path], folder: Path) -> None:
    folder.mkdir(parents=True)
    for number, file in enumerate(files):
        (folder / f"{number}.jpg").symlink_to(file)


def write_photo(file: Path, size: tuple[int, int] = (3000, 4000)) -> Path:
    """At quality 90, with detail at every scale, so that it takes as many bytes as a camera's does."""
    scales = [n for n in (2, 10, 50, 250, 1000) if 3 * n <= size[0]]
    layers = [functional.resize(torch.randn(3, 3 * n, 4 * n), list(size)) / n**0.25 for n in scales]
    functional.to_pil_image((0.5 + 0.15 * torch.stack(layers).sum(0)).clamp(0, 1)).save(file, quality=90)
    return file


def folder_recipe(root: Path, threads: int, duration: str) -> command.Recipe:
    return {
        "task": "image_classification",
        "data": {"type": "image_folder", "root": str(root)},
        "loader": {"workers": 0},  # So that `data_seconds` is all of the loading.
        "model": {"type": "convnet", "widths": [1]},
        "optimizer": "sgd",
        "train": {"duration": duration, "batch_size": 16, "threads": threads, "eval_every": "never", "device": "cpu"},
    }


def measure_loader(scratch: Path, threads: int, rounds: int) -> str:
    """Random 224 px crops, flipped and normalised, against torchvision's ImageFolder with as many workers."""
    torch.manual_seed(0)
    photo, root = write_photo(scratch / "photo.jpg"), scratch / "photos"
    for part in ("train/a", "train/b", "val/a"):
        link_all([photo] * 32, root / part)
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip(), transforms.ToTensor(), NORMALIZE]
    samples = datasets.ImageFolder(root / "train", transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(samples, 16, True, num_workers=threads, persistent_workers=True)
    list(loader)  # Its workers start outside the timing.
    ours, theirs = [], []
    for number in range(rounds):
        command.train(folder_recipe(root, threads, "1 epoch"), scratch / f"loading-{number}", f"seed={number}")
        ours.append(command.metrics(scratch / f"loading-{number}", scope="epoch")[0]["data_seconds"])
        start = time.perf_counter()
        list(loader)
        theirs.append(time.perf_counter() - start)
    ratios = [b / a for a, b in zip(ours, theirs, strict=True)]
    return (
        f"crops from JPEGs of {photo.stat().st_size / 1e6:.1f} MB: {64 / median(ours):.0f} a second, against "
        f"{64 / median(theirs):.0f} in torchvision: {median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
    )


def measure_growth(scratch: Path, threads: int) -> str:
    """A whole command of one step."""
    functional.to_pil_image(torch.rand(3, 32, 32)).save(scratch / "small.jpg")
    results = []
    for count in (20_000, 200_000):
        root = scratch / f"files-{count}"
        for name in range(100):
            link_all([scratch / "small.jpg"] * (count // 100), root / str(name))
        start = time.perf_counter()
        arguments = command.train_arguments(folder_recipe(root, threads, "1 step"), scratch / f"growth-{count}")
        peak = run([str(command.STOKER), *arguments])[1]
        results.append(f"{count:,} files take {time.perf_counter() - start:.1f} s and {peak / 1e6:.0f} MB")
    return "; ".join(results)


def compare_fine_tuning(source: Path, scratch: Path, threads: int) -> str:
    """One epoch on 500 files of each class in `source`/train, and then 200 of each in its test. Whole commands."""
    root = scratch / "subset"
    for part, count in (("train", 500), ("test", 200)):
        for folder in (source / part).iterdir():
            link_all(sorted(folder.resolve().iterdir())[:count], root / part / folder.name)
    timm.create_model("resnet18.a1_in1k", pretrained=True)  # Downloaded outside the timing.
    settings = [f"data.root={root}", f"data.transforms.train.0={{size: {SIDE}, scale: [0.6, 1]}}"]
    settings += [f"train={{duration: 1 epoch, batch_size: {BATCH}, threads: {threads}, device: cpu}}"]
    settings += ["train.precision=fp32", f"optimizer.lr={LR}", f"schedule.warmup={WARMUP} steps"]
    start = time.perf_counter()
    command.stoker("train", "image-finetune", *settings, "--out", scratch / "tuned")
    middle = time.perf_counter()
    theirs = json.loads(run([sys.executable, "-m", "bench.pictures", str(root), str(threads)], KEEP_FREED_MEMORY)[0])
    ours = command.metrics(scratch / "tuned", split="eval")[-1]["accuracy"]
    return (
        f"fine-tuning at {SIDE} px: {ours:.1%} in {middle - start:.0f} s, "
        f"and in PyTorch {theirs:.1%} in {time.perf_counter() - middle:.0f} s"
    )


def fine_tune_twin(root: Path) -> float:
    """Channels-last and with a fused optimizer. Returns the accuracy."""
    torch.manual_seed(0)
    crop = transforms.RandomResizedCrop(SIDE, (0.6, 1), interpolation=BICUBIC)
    steps = {"train": [crop, transforms.RandomHorizontalFlip()], "test": [transforms.Resize(SIDE, BICUBIC)]}
    sets = [
        datasets.ImageFolder(root / part, transforms.Compose([*own, transforms.ToTensor(), NORMALIZE]))
        for part, own in steps.items()
    ]
    train, test = (torch.utils.data.DataLoader(samples, BATCH, shuffle=True) for samples in sets)
    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=len(sets[0].classes))
    model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), LR, fused=True)
    warmup = torch.optim.lr_scheduler.LinearLR(optimizer, 1 / WARMUP, total_iters=WARMUP - 1)
    decay = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, len(train) - WARMUP)
    schedule = torch.optim.lr_scheduler.SequentialLR(optimizer, [warmup, decay], [WARMUP])
    for images, labels in train:
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(images.contiguous(memory_format=torch.channels_last)), labels).backward()
        optimizer.step()
        schedule.step()
    with torch.inference_mode():
        return sum(int((model.eval()(images).argmax(1) == labels).sum()) for images, labels in test) / len(sets[1])


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(fine_tune_twin(Path(sys.argv[1])))
