"""Conversations, encoded and batched without Stoker, and the loss that transformers' language models have on them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
UNSCORED = -100

Row = dict[str, str]
Batch = dict[str, Tensor]


@dataclass(frozen=True)
class Sample:
    ids: list[int]
    prompt_length: int = 1  # The tokens after these are scored.

    @property
    def inputs(self) -> list[int]:
        return self.ids[:-1]

    @property
    def labels(self) -> list[int]:
        """The token that follows each input."""
        return [UNSCORED] * (self.prompt_length - 1) + self.ids[self.prompt_length :]


def read_rows(file: Path) -> list[Row]:
    text = file.read_text()
    return [json.loads(line) for line in text.split("\n") if line] if file.suffix == ".jsonl" else json.loads(text)


def write_rows(file: Path, rows: list[Row]) -> Path:
    file.write_text("\n".join(map(json.dumps, rows)) if file.suffix == ".jsonl" else json.dumps(rows))
    return file


def encode(tokenizer: Any, row: Row) -> Sample:
    """Takes a question and its answer, or an instruction, input and output. The sample ends with the end token."""
    if "question" in row:
        question, answer = row["question"], row["answer"]
    else:
        question, answer = row["instruction"] + (f"\n\n{row['input']}" if row["input"].strip() else ""), row["output"]
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    prompt = tokenizer.apply_chat_template(messages[:1], add_generation_prompt=True, return_dict=False)
    ids = tokenizer.apply_chat_template(messages, return_dict=False)
    return Sample(ids[: ids.index(tokenizer.eos_token_id, len(prompt)) + 1], len(prompt))


def read_samples(file: Path) -> list[Sample]:
    """Encodes a file's rows for `CHAT_MODEL`."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(CHAT_MODEL)
    return [encode(tokenizer, row) for row in read_rows(file)]


def in_groups(samples: list[Sample], size: int) -> list[list[Sample]]:
    return [samples[start : start + size] for start in range(0, len(samples), size)]


def pad(samples: list[Sample]) -> Batch:
    """Padding is at the end, so causal attention needs no mask."""
    return {
        "input_ids": pad_sequence([torch.tensor(sample.inputs) for sample in samples], True),
        "labels": pad_sequence([torch.tensor(sample.labels) for sample in samples], True, UNSCORED),
    }


def pack(samples: list[Sample]) -> Batch:
    """One row without padding. transformers keeps attention within a sample, which starts at each position 0."""
    return {
        "input_ids": torch.tensor([[token for sample in samples for token in sample.inputs]]),
        "labels": torch.tensor([[token for sample in samples for token in sample.labels]]),
        "position_ids": torch.cat([torch.arange(len(sample.inputs)) for sample in samples])[None],
    }


def load_model(name: str | Path, **options: object) -> Any:
    """In fp32, whatever type the file has."""
    return transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32, **options)


def loss_as_written(model: Any, batch: Batch) -> Tensor:
    """By the model's own forward pass, which projects every token onto the vocabulary."""
    return cross_entropy(model(input_ids=batch["input_ids"]).logits.flatten(0, 1), batch["labels"].flatten())


def loss_on_scored(model: Any, batch: Batch) -> Tensor:
    """The same, with the scored tokens alone projected, and without a cache of keys and values."""
    output = model.get_decoder()(batch["input_ids"], position_ids=batch.get("position_ids"), use_cache=False)
    hidden, labels = output.last_hidden_state.flatten(0, 1), batch["labels"].flatten()
    if not (is_scored := labels != UNSCORED).all():
        hidden, labels = hidden[is_scored], labels[is_scored]
    return cross_entropy(model.get_output_embeddings()(hidden), labels)
