"""Trains a PyTorch module in place."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from stoker import _export, _run
from stoker._errors import InputError
from stoker._export import Loss
from stoker._samples import Columns, read_columns, save_like, tensors_of

EXAMPLE_SIZE = 8
NOTES_FILE = "fit.json"


def digest(parts: Iterable[object]) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, torch.Tensor):
            total.update(str((part.dtype, part.shape)).encode())
            total.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        else:
            total.update(str(part).encode())
    return total.hexdigest()[:16]


def example_of(columns: Columns, targets: int, like: torch.Tensor) -> tuple[Columns, list[torch.Tensor]]:
    """Returns a few samples' inputs and targets, with the device and the float type of a parameter."""
    tensors = [tensor[torch.arange(EXAMPLE_SIZE) % len(tensor)] for tensor in tensors_of(columns)]
    tensors = [tensor.to(like) if tensor.is_floating_point() else tensor.to(like.device) for tensor in tensors]
    inputs = tensors[: len(tensors) - targets]
    if not inputs:
        raise InputError(f"the samples need inputs and then {targets} target{'s' * (targets != 1)}, as in train=(x, y)")
    return dict(zip(columns, inputs, strict=False)) if isinstance(columns, dict) else inputs, tensors[len(inputs) :]


def with_labels_last(columns: Columns) -> Columns:
    """A dict's target is its last entry, unless it has one with a usual name."""
    if isinstance(columns, list):
        return columns
    return dict(sorted(columns.items(), key=lambda item: item[0] in ("label", "labels", "target")))


def as_cross_entropy(loss: Any) -> dict[str, object] | None:
    """Stoker's own cross-entropy counts ignored labels and class weights over the whole batch, on any layout."""
    if loss is nn.functional.cross_entropy:
        loss = nn.CrossEntropyLoss()
    if type(loss) is not nn.CrossEntropyLoss or loss.reduction != "mean" or loss.ignore_index != -100:
        return None
    weights = [] if loss.weight is None else loss.weight.tolist()
    return {"loss": "cross_entropy", "label_smoothing": loss.label_smoothing, "class_weights": weights}


def divides_batches(overrides: Mapping[str, object]) -> bool:
    return any(
        word in assignment for assignment in _run.assignments(overrides) for word in ("parallel", "micro_batch_size")
    )


def export_task(
    module: nn.Module, loss: Loss, example: tuple[Columns, list[torch.Tensor]], is_divided: bool, folder: Path
) -> tuple[dict[str, object], list[object]]:
    """Returns the recipe's task, and the graph of its loss if that had to be exported."""
    inputs, targets = example
    with _export.in_mode(module, training=False), torch.no_grad():
        output = _export.apply(module, inputs)
    outputs = _export.tensors_in(output)
    is_classifier = (
        len(targets) == 1
        and outputs[0].dim() == 2
        and outputs[0].shape[1] > 1
        and targets[0].dim() == 1
        and not targets[0].is_floating_point()
    )
    task: dict[str, object] = {
        "type": "supervised",
        "metrics": ["accuracy"] if is_classifier and targets[0].dtype == torch.int64 else [],
    }
    if built_in := as_cross_entropy(loss):
        return task | built_in, []
    flat, tensors = _export.FlatLoss(loss, output), [tensor.clone() for tensor in outputs + targets]
    if is_divided and not _export.is_mean_over_samples(flat, tensors):
        raise InputError(
            "the loss is not a mean over the samples, so ranks or micro-batches would change it. Return such a mean, "
            "or a value for each sample"
        )
    file = folder / "task.loss_file.pt2"
    return task | {"loss_file": file}, _export.export(flat, tensors, file, "the loss")


def write_notes(folder: Path, graph: str, trained: str | None) -> None:
    staged = folder / f".{NOTES_FILE}"
    staged.write_text(json.dumps({"graph": graph, "trained": trained}))
    staged.replace(folder / NOTES_FILE)


def begin(folder: Path, programs: Path, graph: str, weights: str, fresh: bool) -> None:
    """Puts a run's own archives in place of the new `programs`, if the call continues that run.

    It does if the module is the same but for its weights, and the run is unfinished or gave it those weights. A script
    that is started again usually has other random weights, which would otherwise make another recipe.
    """
    if not fresh and (folder / "recipe.yaml").exists():
        earlier = json.loads((folder / NOTES_FILE).read_text()) if (folder / NOTES_FILE).exists() else {}
        if earlier.get("graph") != graph or earlier["trained"] not in (None, weights):
            return
        for name in ("model.file.pt2", "model.eval_file.pt2"):
            shutil.copy(folder / "pt2-files" / name, programs)
    write_notes(folder, graph, trained=None)


def fit(
    module: nn.Module,
    train: Any,
    loss: Loss,
    *,
    eval: Any = None,
    targets: int = 1,
    epochs: float = 1,
    batch_size: int = 32,
    optimizer: str | Mapping[str, object] = "adamw",
    lr: float = 1e-3,
    overrides: Mapping[str, object] | None = None,
    out: _run.Location | None = None,
    fresh: bool = False,
    quiet: bool = False,
) -> _run.Run:
    """Trains `module`, and leaves the trained weights in it. The same call continues a run that was interrupted.

    `train` and `eval` are tuples of tensors or arrays with a row for each sample, or data sets of such samples. The
    last `targets` tensors go to `loss(output, *targets)`, and the others to the module. A dict is passed by keyword.
    `optimizer` is a name, or a recipe's section. `overrides` sets any other keys, as in `{"parallel.data": 2}`.
    """
    if not isinstance(optimizer, str | Mapping):
        raise InputError('optimizer must be a name or a dict, such as "sgd" or {"type": "sgd", "momentum": 0.9}')
    parameter = next((parameter for parameter in module.parameters() if parameter.requires_grad), None)
    if parameter is None:
        raise InputError("the module has no parameter that requires a gradient, so there is nothing to train")
    splits = {
        name: with_labels_last(read_columns(data))
        for name, data in (("train", train), ("eval", eval))
        if data is not None
    }
    example = example_of(splits["train"], targets, parameter)
    count = len(example[0])
    names = (
        list(splits["train"])
        if isinstance(splits["train"], dict)
        else [*(f"input{i}" for i in range(count)), *(f"target{i or ''}" for i in range(targets))]
    )

    with tempfile.TemporaryDirectory() as scratch:
        programs, graphs = Path(scratch), []
        model: dict[str, object] = {"type": "exported"}
        for key, training in (("file", True), ("eval_file", False)):
            file = model[key] = programs / f"model.{key}.pt2"
            with _export.in_mode(module, training):
                graphs.extend(_export.export(module, example[0], file, f"the module {type(module).__name__}"))
        task, loss_graph = export_task(module, loss, example, divides_batches(overrides or {}), programs)
        data = {split: digest(tensors_of(columns)) for split, columns in splits.items()}
        graph, weights = digest([*graphs, *loss_graph]), digest(module.state_dict().values())
        identity = digest([graph, weights, data, batch_size, optimizer, lr, overrides, as_cross_entropy(loss)])
        folder = Path(out or f"runs/{type(module).__name__}-{identity[:8]}").expanduser().absolute()

        (folder / "samples").mkdir(parents=True, exist_ok=True)
        begin(folder, programs, graph, weights, fresh)
        files = {split: folder / "samples" / f"{name}.safetensors" for split, name in data.items()}
        for split, file in files.items():
            if not file.exists():
                save_like(splits[split], names, file.with_suffix(".part"))
                file.with_suffix(".part").replace(file)

        recipe = {
            "task": task,
            "data": {"type": "tensors", "inputs": names[:count], "targets": names[count:], **files},
            "model": model,
            "optimizer": {"lr": lr, **({"type": optimizer} if isinstance(optimizer, str) else optimizer)},
            "train": {
                "duration": f"{epochs} epochs",
                "batch_size": batch_size,
                "precision": "fp64" if parameter.dtype == torch.float64 else "fp32",
            },
        }
        run = _run.train(recipe, overrides, out=folder, fresh=fresh, quiet=quiet)
        module.load_state_dict(load_file(run.export(programs / "trained") / "model.safetensors"), strict=True)
    write_notes(folder, graph, trained=digest(module.state_dict().values()))
    return run
