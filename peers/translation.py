"""Sentence pairs, read and batched without Stoker, and the loss that transformers' models have on them."""

import random
import string
from pathlib import Path
from typing import Any

import sentencepiece
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

Pair = tuple[str, str]
Batch = dict[str, Tensor]
SMOOTHING = 0.1


def files(folder: Path, split: str) -> dict[str, str]:
    return {"source": str(folder / f"{split}.en"), "target": str(folder / f"{split}.de")}


def read(folder: Path, split: str) -> list[Pair]:
    sources, targets = (Path(file).read_text().removesuffix("\n").split("\n") for file in files(folder, split).values())
    return list(zip(sources, targets, strict=True))


def write(folder: Path, split: str, pairs: list[Pair]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for file, lines in zip(files(folder, split).values(), zip(*pairs, strict=True), strict=True):
        Path(file).write_text("".join(line + "\n" for line in lines))


def write_stand_in(folder: Path) -> Path:
    """Seeded pairs of about Multi30k's number and lengths, translated word for word."""
    generator = random.Random(0)
    lexicon = [["".join(generator.choices(string.ascii_lowercase, k=5)) for _ in range(2)] for _ in range(4000)]
    weights = [1 / rank for rank in range(1, len(lexicon) + 1)]

    def pair() -> Pair:
        words = generator.choices(lexicon, weights, k=round(generator.triangular(3, 25, 10)))
        source, target = (" ".join(side) + "." for side in zip(*words, strict=True))
        return source, target

    for split, count in ("train", 29_000), ("val", 1000):
        write(folder, split, [pair() for _ in range(count)])
    return folder


class Vocabulary:
    """That of an export."""

    def __init__(self, export: Path) -> None:
        self.file = export / "sentencepiece.model"
        self.pieces = sentencepiece.SentencePieceProcessor(model_file=str(self.file))

    def encode(self, text: str) -> Tensor:
        return torch.tensor(self.pieces.encode(text, add_eos=True))

    def group(self, pairs: list[Pair], tokens: int) -> list[list[Pair]]:
        """From the longest pairs down, as many at a time as fit when padded."""
        length = {pair: max(len(self.encode(side)) for side in pair) for pair in pairs}
        rest, groups = sorted(pairs, key=lambda pair: -length[pair]), []
        while rest:
            size = tokens // length[rest[0]]
            groups.append(rest[:size])
            rest = rest[size:]
        return groups

    def pad(self, pairs: list[Pair]) -> Batch:
        padding, end = self.pieces.pad_id(), self.pieces.eos_id()
        source, target = (
            pad_sequence([self.encode(text) for text in side], True, padding) for side in zip(*pairs, strict=True)
        )
        return {
            "input_ids": source,
            "attention_mask": source != padding,
            "decoder_input_ids": torch.nn.functional.pad(target[:, :-1], [1, 0], value=end),
            "labels": target.masked_fill(target == padding, -100),
            "tokens": (target != padding).flatten().nonzero()[:, 0],
        }


def inputs(batch: Batch) -> dict[str, Any]:
    return {name: batch[name] for name in ("input_ids", "attention_mask", "decoder_input_ids")} | {"use_cache": False}


def loss(model: Any, batch: Batch, smoothing: float = SMOOTHING) -> Tensor:
    """By the model's own forward pass, which projects the padding onto the vocabulary too."""
    logits = model(**inputs(batch)).logits
    return cross_entropy(logits.flatten(0, 1), batch["labels"].flatten(), label_smoothing=smoothing)


def loss_on_tokens(model: Any, batch: Batch) -> Tensor:
    """The same, with the tokens alone projected."""
    rows = model.model(**inputs(batch)).last_hidden_state.flatten(0, 1).index_select(0, batch["tokens"])
    return cross_entropy(model.lm_head(rows), batch["labels"].flatten()[batch["tokens"]], label_smoothing=SMOOTHING)
