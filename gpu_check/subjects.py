"""The tiny models and the optimizers that the results and resume parts train. A new task adds a `Subject` here."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpu_check.session import Recipe

STEPS = 3

# The rates are low, and `eps` is large, so that a gradient that is only rounding error does not become a full step.
OPTIMIZERS: dict[str, dict[str, Any]] = {
    "sgd": {"lr": 0.01, "momentum": 0.9, "weight_decay": 0.01},
    "adam": {"lr": 3e-4, "eps": 1e-2, "weight_decay": 0.01},
    "adamw": {"lr": 3e-4, "eps": 1e-2, "weight_decay": 0.5},
    "lamb": {"lr": 1e-3, "eps": 1e-2},
    "thor": {"lr": 0.003, "damping": 0.3, "refresh_threshold": 0},
    "muon": {"lr": 1e-3, "eps": 1e-2},
}

# Flash attention needs a head size that is a multiple of 8.
TRANSFORMER = {"layers": 2, "hidden": 32, "heads": 2, "feed_forward": 48, "dropout": 0.1, "attention_dropout": 0.1}
BERT = {"type": "bert", **TRANSFORMER, "max_positions": 32, "initializer_range": 0.1}
VIT = {"type": "vit", **TRANSFORMER, "patch_size": 8, "stochastic_depth": 0.2, "initializer_range": 0.1}
DECODER = {"layers": 2, "hidden": 32, "feed_forward": 48, "attention_dropout": 0.1, "initializer_range": 0.1}
LLAMA = {"type": "llama", **DECODER, "heads": 4, "kv_heads": 2, "max_positions": 128}
GPT2 = {"type": "gpt2", **DECODER, "heads": 2, "dropout": 0.1, "embedding_dropout": 0.1, "max_positions": 64}


@dataclass(frozen=True)
class Subject:
    """A task with a tiny model and its data. Every kind of dropout that the model has is on."""

    name: str
    task: dict[str, Any]
    data: dict[str, Any]
    model: dict[str, Any]
    batch_size: int | str = 48
    inputs: Path | None = None  # This is what `stoker predict` reads, if the task can predict.
    has_relu: bool = False
    sections: Recipe = field(default_factory=dict)  # These are added to the recipe.
    optimizers: tuple[str, ...] = tuple(OPTIMIZERS)  # A subject that is much like another takes fewer, to save time.

    def recipe(self, optimizer: str, precision: str) -> Recipe:
        train = {"duration": f"{STEPS} steps", "batch_size": self.batch_size, "precision": precision}
        train |= {"threads": 1, "log_every": "1 step"}
        if precision == "fp16":
            train["loss_scale.scale"] = 256  # The default would overflow, and skip the few steps that there are.
        return {
            "task": self.task,
            "data": self.data,
            "loader": {"workers": 1},
            "model": self.model,
            "optimizer": {"type": optimizer, **OPTIMIZERS[optimizer]},
            "train": train,
            **self.sections,
        }


def subjects(folder: Path) -> dict[str, Subject]:
    """Returns the subjects by name. `folder` is where `data.write_small_sets` writes their data."""

    def texts(kind: str, suffix: str, vocab: str = "vocab.txt", max_length: int = 32) -> dict[str, Any]:
        files = {split: f"{folder}/{split}.{suffix}" for split in ("train", "eval")}
        return {"type": kind, "vocab": f"{folder}/{vocab}", "max_length": max_length, **files}

    sides = {split: {side: f"{folder}/{split}.{side}" for side in ("source", "target")} for split in ("train", "eval")}
    pairs = {"type": "parallel_text", "vocab": f"{folder}/pieces.model", **sides}
    images = {"type": "cifar10", "root": f"{folder}/cifar"}
    classify = {"type": "image_classification", "label_smoothing": 0.1}
    translate = {"type": "translation", "label_smoothing": 0.1, "beam": 2}
    pictures, lines = folder / "pictures", folder / "inputs.txt"
    chats, corpus = texts("chat", "chat.jsonl", "tokenizer", 128), texts("text_corpus", "txt", "tokenizer")
    preferences = texts("preferences", "preferences.jsonl", "tokenizer", 128)
    model_text, prefer = {"type": "language_modeling"}, {"type": "preference", "beta": 0.5}
    lora = {"lora": {"rank": 4, "dropout": 0.1}}
    wide, sgd = texts("text_table", "wide.csv"), ("sgd",)
    multi_label, matches = {"type": "text_classification", "multi_label": True}, wide | {"text": ["text", "match"]}
    sizes = {split: f"{folder}/{split}.images.csv" for split in ("train", "eval")} | {
        "type": "image_table",
        "image_size": 32,
    }
    supervised, exported = (
        {"type": "supervised", "loss": "cross_entropy"},
        {"type": "exported", "file": f"{folder}/net.pt2"},
    )
    every = [
        Subject("resnet", classify, images, {"type": "resnet8", "stem": "imagenet"}, inputs=pictures, has_relu=True),
        Subject("vit", classify, images, VIT, inputs=pictures),
        Subject("text", {"type": "text_classification"}, texts("text_table", "csv"), BERT, inputs=lines),
        Subject("multi-label", multi_label, wide | {"label": "kinds"}, BERT, inputs=lines, optimizers=sgd),
        Subject(
            "text-regression", {"type": "text_regression"}, wide | {"label": "size"}, BERT, inputs=lines, optimizers=sgd
        ),
        Subject("image-regression", {"type": "image_regression"}, sizes, VIT, inputs=pictures, optimizers=sgd),
        Subject(
            "tags", {"type": "token_classification"}, texts("tagged_text", "conll"), BERT, inputs=lines, optimizers=sgd
        ),
        Subject("embedding", {"type": "text_embedding"}, matches, BERT, inputs=lines, optimizers=sgd),
        Subject("bert", {"type": "bert_pretraining"}, texts("text_corpus", "txt"), BERT),
        Subject("translation", translate, pairs, {"type": "transformer", **TRANSFORMER}, "400 tokens", lines, True),
        Subject("llama", model_text, chats, LLAMA, 24, lines),
        Subject("gpt2", model_text, corpus, GPT2, 24, lines, optimizers=("adamw", "muon")),
        Subject("preference", prefer, preferences, LLAMA, 24, lines, sections=lora, optimizers=("sgd", "adamw")),
        Subject("exported", supervised, images, exported, inputs=pictures, optimizers=("sgd", "adamw")),
    ]
    return {subject.name: subject for subject in every}
