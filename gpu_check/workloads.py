"""The speed rows: what both sides train, and the recipe and data of Stoker's side."""

import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from gpu_check import byte_pairs, data
from gpu_check.session import Recipe

SGD = {"type": "sgd", "lr": 1e-3, "momentum": 0.9, "weight_decay": 1e-4}
ADAMW = {"type": "adamw", "lr": 1e-4, "weight_decay": 0.01}
SMOLLM = {"layers": 30, "hidden": 576, "heads": 9, "kv_heads": 3, "feed_forward": 1536}


@dataclass(frozen=True)
class Workload:
    """Both sides warm up for one epoch, in which they meet every shape of batch, and are timed over the next ones."""

    name: str
    model: dict[str, Any]
    optimizer: dict[str, Any]
    batch_size: int
    epoch_steps: int = 20
    timed_epochs: int = 3

    def shrunk(self) -> "Workload":
        """Returns the same model with so little data that a CPU can train it."""
        return replace(self, batch_size=max(2, self.batch_size // 128), epoch_steps=2, timed_epochs=1)

    def write_data(self, folder: Path) -> Recipe:
        """Writes the data of one epoch, and returns the keys of the recipe that depend on the task."""
        raise NotImplementedError


@dataclass(frozen=True)
class Images(Workload):
    """Stoker's loader enlarges images of 32 px to `side`, while PyTorch finds its batches on the device."""

    side: int = 224

    def write_data(self, folder: Path) -> Recipe:
        data.write_cifar(folder, self.batch_size)
        transforms = [{"type": "resize", "size": self.side}, "normalize"]
        source = {"type": "cifar10", "root": str(folder), "transforms": {"train": transforms}}
        return {"task": "image_classification", "data": source | {"epoch_size": self.epoch_steps * self.batch_size}}


class MaskedTexts(Workload):
    """Every sample has exactly `LENGTH` tokens, so Stoker gains nothing by skipping padding."""

    LENGTH = 128
    MASKED = 19
    VOCABULARY = 30528  # This is BERT's size, rounded up to a multiple of 64 as a tuned script does.

    def write_data(self, folder: Path) -> Recipe:
        data.write_word_pieces(folder / "vocab.txt", self.VOCABULARY)
        text, first = data.Sentences(self.VOCABULARY), self.LENGTH // 2
        second, samples = self.LENGTH - 3 - first, self.epoch_steps * self.batch_size
        data.write_lines(folder / "corpus.txt", (f"{text.of(first)}\n{text.of(second)}\n" for _ in range(samples)))
        files = {"vocab": f"{folder}/vocab.txt", "train": f"{folder}/corpus.txt"}
        return {"task": "bert_pretraining", "data": {"type": "text_corpus", "max_length": self.LENGTH, **files}}


class Pairs(Workload):
    """Both sides get the same batches of uneven pairs, grouped by length. `batch_size` counts padded tokens."""

    VOCABULARY = 37000
    SMOOTHING = 0.1

    def batches(self) -> list[list[tuple[int, int]]]:
        """Returns the lengths of each batch's sources and targets, with their end tokens, as Stoker groups them."""
        generator = random.Random(0)

        def draw() -> tuple[int, int]:
            source = min(generator.lognormvariate(3.2, 0.5), 100)
            return round(source) + 2, round(source * generator.uniform(0.75, 1.25)) + 2

        rest = sorted((draw() for _ in range(self.epoch_steps * self.batch_size // 32)), key=max, reverse=True)
        batches: list[list[tuple[int, int]]] = []
        while len(batches) < self.epoch_steps and rest:
            size = self.batch_size // max(rest[0])
            batches.append(rest[:size])
            rest = rest[size:]
        return batches

    def write_data(self, folder: Path) -> Recipe:
        data.write_sentence_pieces(folder / "pieces.model", self.VOCABULARY)
        text, pairs = data.Sentences(self.VOCABULARY), [pair for batch in self.batches() for pair in batch]
        for number, side in enumerate(["source", "target"]):
            data.write_lines(folder / side, (text.of(pair[number] - 1) for pair in pairs))
        files = {
            "vocab": f"{folder}/pieces.model",
            "train": {side: f"{folder}/{side}" for side in ("source", "target")},
        }
        return {
            "task": {"type": "translation", "label_smoothing": self.SMOOTHING},
            "data": {"type": "parallel_text", **files},
            "train": {"batch_size": f"{self.batch_size} tokens"},
        }


@dataclass(frozen=True)
class Windows(Workload):
    """The corpus is one document, so Stoker gains nothing by ending attention at the boundaries of documents."""

    VOCABULARY = 50304  # This is GPT-2's size, rounded up to a multiple of 128 as a tuned script does.

    length: int = 1024

    def shrunk(self) -> Workload:
        return Workload.shrunk(replace(self, length=64))

    def write_data(self, folder: Path) -> Recipe:
        byte_pairs.write_tokenizer(folder, self.VOCABULARY)
        tokens = self.epoch_steps * self.batch_size * self.length
        corpus = byte_pairs.write_document(folder / "corpus.txt", self.VOCABULARY, tokens)
        files = {"vocab": str(folder), "train": str(corpus)}
        return {"task": "language_modeling", "data": {"type": "text_corpus", "max_length": self.length, **files}}


ROWS = [
    Images("resnet50", {"type": "resnet50"}, SGD, 128),
    MaskedTexts("bert-base", {"type": "bert", "size": "base"}, ADAMW, 128),
    Windows("gpt2-124m", {"type": "gpt2"}, ADAMW, 16),
    Windows("llama-135m", {"type": "llama", **SMOLLM}, ADAMW, 16),
    Pairs("transformer-base", {"type": "transformer", "norm": "post", "attention_dropout": 0}, ADAMW, 25000),
    Images("vit-b16", {"type": "vit", "size": "base"}, ADAMW, 128),
    Images("resnet18-cifar", {"type": "resnet18", "stem": "cifar"}, SGD, 512, epoch_steps=50, side=32),
]


def workloads(device: str) -> dict[str, Workload]:
    return {row.name: row if device == "cuda" else row.shrunk() for row in ROWS}
