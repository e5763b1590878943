"""PyTorch's side of a recipe."""

import runpy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn


def load_export(folder: Path) -> tuple[nn.Module, Any, list[str]]:
    """The model, preprocessing and classes, by the loader that the export brings along."""
    loaded: tuple[nn.Module, Any, list[str]] = runpy.run_path(str(folder / "classifier.py"))["load"](folder)
    return loaded


def loaded_strictly(kind: Any, folder: Path) -> Any:
    """By one of transformers' classes, with no key missing or left over, but for the sinusoids that it computes."""
    model, notes = kind.from_pretrained(folder, output_loading_info=True)
    notes["missing_keys"] = [key for key in notes["missing_keys"] if not key.endswith(".embed_positions.weight")]
    if any(notes.values()):
        raise ValueError(notes)
    return model


def optimizer(options: dict[str, Any], parameters: Iterable[Any], **extra: object) -> torch.optim.Optimizer:
    """Stoker's options have PyTorch's names."""
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[options["type"]]
    return kind(parameters, **{key: value for key, value in options.items() if key not in ("type", "groups")}, **extra)


def distance(ours: dict[str, torch.Tensor], theirs: dict[str, torch.Tensor]) -> float:
    """Relative L2 over the whole model."""
    a, b = (torch.cat([state[name].double().flatten() for name in theirs]) for state in (ours, theirs))
    return float(((a - b).norm() / b.norm()).detach())
