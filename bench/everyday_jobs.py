"""The data of the everyday jobs, and how each is scored on its test split."""

import csv
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from PIL import Image

Rows = list[tuple[Any, Any]]
ANIMALS = {"bird", "cat", "deer", "dog", "frog", "horse"}


@dataclass(frozen=True)
class Job:
    recipe: str
    metric: str
    settings: list[str]  # These give only the data's paths and columns, and for pictures their size.
    test_file: Path
    train: Rows
    test: Rows


def read_rows(file: Path, **dialect: Any) -> list[list[str]]:
    with file.open(newline="") as stream:
        return list(csv.reader(stream, **dialect))


def write_rows(file: Path, heading: tuple[str, str], rows: Rows) -> Path:
    with file.open("w", newline="") as stream:
        csv.writer(stream).writerows([heading, *rows])
    return file


def banking77(data: Path, _scratch: Path) -> Job:
    files = [data / "banking77" / f"{split}.csv" for split in ("train", "test")]
    train, test = ([(text, label) for text, label in read_rows(file)[1:]] for file in files)
    return Job("text-finetune", "accuracy", [f"data.train={files[0]}"], files[1], train, test)


def go_emotions(data: Path, _scratch: Path) -> Job:
    files = [data / "go_emotions" / f"{split}.tsv" for split in ("train", "dev")]
    train, test = ([(row[0], row[1].split(",")) for row in read_rows(file, delimiter="\t")] for file in files)
    return Job("text-multilabel", "micro_f1", [f"data={{train: {files[0]}, text: 1, label: 2}}"], files[1], train, test)


def wnut17(data: Path, _scratch: Path) -> Job:
    def sentences(file: Path) -> Rows:
        groups = (
            list(lines) for has_words, lines in groupby(map(str.split, file.read_text().split("\n")), bool) if has_words
        )
        return [([line[0] for line in lines], [line[-1] for line in lines]) for lines in groups]

    train, test = (data / "wnut17" / f"{split}.conll" for split in ("train", "test"))
    return Job("token-finetune", "f1", [f"data.train={train}"], test, sentences(train), sentences(test))


def banking77_pairs(data: Path, scratch: Path) -> Job:
    """Each question is in one pair, with another of its class."""
    questions = banking77(data, scratch)

    def pairs(rows: Rows) -> Rows:
        shuffled = sorted(random.Random(0).sample(rows, len(rows)), key=lambda row: row[1])
        return [(a[0], b[0]) for a, b in zip(shuffled[::2], shuffled[1::2], strict=False) if a[1] == b[1]]

    train, test = pairs(questions.train), pairs(questions.test)
    files = [write_rows(scratch / name, ("query", "match"), rows) for name, rows in (("a.csv", train), ("b.csv", test))]
    return Job("embedding-finetune", "mrr", [f"data.train={files[0]}"], files[1], train, test)


def mosaics(data: Path, scratch: Path, split: str, count: int) -> Rows:
    """Returns 64 px pictures made of four CIFAR-10 pictures each, with those four classes."""
    tiles = random.Random(0).sample(sorted((data / "cifar-10-jpeg" / split).glob("*/*")), 4 * count)
    rows: Rows = []
    for number in range(count):
        picture, own = Image.new("RGB", (64, 64)), tiles[4 * number : 4 * number + 4]
        for place, tile in enumerate(own):
            picture.paste(Image.open(tile), (32 * (place % 2), 32 * (place // 2)))
        picture.save(file := scratch / f"{split}-{number}.png")
        rows.append((file, [tile.parent.name for tile in own]))
    return rows


def picture_job(recipe: str, metric: str, label: Callable[[list[str]], Any], data: Path, scratch: Path) -> Job:
    train, test = (
        [(file, label(names)) for file, names in mosaics(data, scratch, *part)]
        for part in (("train", 1200), ("test", 2000))
    )
    files = [
        write_rows(scratch / name, ("file", "label"), [(f, "|".join(y) if isinstance(y, list) else y) for f, y in rows])
        for name, rows in (("a.csv", train), ("b.csv", test))
    ]
    return Job(recipe, metric, [f"data={{train: {files[0]}, image_size: 64}}"], files[1], train, test)


JOBS: dict[str, Callable[[Path, Path], Job]] = {
    "banking77": banking77,
    "go-emotions": go_emotions,
    "wnut17": wnut17,
    "banking77-pairs": banking77_pairs,
    "mosaic-classes": lambda *paths: picture_job(
        "image-multilabel", "micro_f1", lambda names: sorted(set(names)), *paths
    ),
    "mosaic-animals": lambda *paths: picture_job(
        "image-regression", "rmse", lambda names: sum(n in ANIMALS for n in names), *paths
    ),
}
