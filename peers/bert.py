"""BERT's pre-training records, read and written without Stoker, and the loss that transformers' model has on them."""

from pathlib import Path
from typing import Any

import torch
from tfrecord.reader import tfrecord_loader
from tfrecord.writer import TFRecordWriter
from torch import Tensor
from torch.nn.functional import cross_entropy

Batch = dict[str, Tensor]
SPECIAL_TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]


def read(file: Path) -> Batch:
    records = [{name: torch.tensor(values) for name, values in one.items()} for one in tfrecord_loader(str(file), None)]
    return {name: torch.stack([record[name] for record in records]) for name in records[0]}


def write_stand_in(folder: Path, records: int, padded: bool) -> tuple[Path, Path]:
    """Seeded records of 128 tokens with 20 masked slots, and a vocabulary of BERT's size."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "vocab.txt").write_text("\n".join(SPECIAL_TOKENS + [f"w{number}" for number in range(30517)]) + "\n")
    generator = torch.Generator().manual_seed(0)
    writer = TFRecordWriter(str(folder / "records.tfrecord"))
    for number in range(records):
        length = int(torch.randint(20, 129, (), generator=generator)) if padded else 128
        is_token, is_slot = torch.arange(128) < length, torch.arange(20) < length * 20 // 128
        features = {
            "input_ids": torch.randint(5, 30522, (128,), generator=generator) * is_token,
            "input_mask": is_token.long(),
            "segment_ids": (torch.arange(128) >= length // 2).long() * is_token,
            "masked_lm_positions": torch.randperm(length, generator=generator)[:20] * is_slot,
            "masked_lm_ids": torch.randint(5, 1000, (20,), generator=generator) * is_slot,
            "next_sentence_labels": torch.tensor([number % 2]),
        }
        weights = {"masked_lm_weights": (is_slot.float().tolist(), "float")}
        writer.write({name: (values.tolist(), "int") for name, values in features.items()} | weights)
    writer.close()
    return folder / "records.tfrecord", folder / "vocab.txt"


def loss_as_written(model: Any, batch: Batch) -> Tensor:
    """By the model's own forward pass, which projects every token onto the vocabulary."""
    is_slot = batch["masked_lm_weights"] > 0
    labels = torch.full_like(batch["input_ids"], -100)
    labels[is_slot.nonzero()[:, 0], batch["masked_lm_positions"][is_slot]] = batch["masked_lm_ids"][is_slot]
    inputs = (batch[name] for name in ("input_ids", "input_mask", "segment_ids"))
    loss: Tensor = model(*inputs, labels=labels, next_sentence_label=batch["next_sentence_labels"]).loss
    return loss


def loss_on_slots(model: Any, batch: Batch) -> Tensor:
    """The same, with the masked slots alone projected."""
    output = model.bert(*(batch[name] for name in ("input_ids", "input_mask", "segment_ids")))
    slots = output.last_hidden_state.take_along_dim(batch["masked_lm_positions"][..., None], 1)
    words, follows = model.cls(slots, output.pooler_output)
    labels = batch["masked_lm_ids"].masked_fill(batch["masked_lm_weights"] == 0, -100)
    return cross_entropy(words.flatten(0, 1), labels.flatten()) + cross_entropy(
        follows, batch["next_sentence_labels"][:, 0]
    )
