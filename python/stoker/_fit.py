"""Trains a PyTorch module in place."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from torch import nn

from stoker import _export, _resume, _run
from stoker._errors import InputError
from stoker._export import Loss
from stoker._samples import Columns, cast_like, read_columns, save_like, tensors_of

EXAMPLE_SIZE = 8


def digest(parts: Iterable[object]) -> str:
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, torch.Tensor):
            total.update(str((part.dtype, part.shape)).encode())
            total.update(part.detach().cpu().contiguous().view(-1).view(torch.uint8).numpy())
        else:
            total.update(str(part).encode())
    return total.hexdigest()[:16]


def example_of(columns: Columns, targets: int, like: torch.Tensor) -> Columns:
    """Returns a few samples' inputs, with the device and the float type of a parameter."""
    tensors = [cast_like(tensor[torch.arange(EXAMPLE_SIZE) % len(tensor)], like) for tensor in tensors_of(columns)]
    inputs = tensors[: len(tensors) - targets]
    if not inputs:
        raise InputError(f"the samples need inputs and then {targets} target{'s' * (targets != 1)}, as in train=(x, y)")
    return dict(zip(columns, inputs, strict=False)) if isinstance(columns, dict) else inputs


def with_labels_last(columns: Columns) -> Columns:
    """A dict's target is its last entry, unless it has one with a usual name."""
    if isinstance(columns, list):
        return columns
    return dict(sorted(columns.items(), key=lambda item: item[0] in ("label", "labels", "target")))


def as_cross_entropy(loss: Any) -> dict[str, object] | None:
    """Stoker's own cross-entropy counts ignored labels and class weights over the whole batch, on any layout."""
    if loss is nn.functional.cross_entropy:
        loss = nn.CrossEntropyLoss()
    if type(loss) is not nn.CrossEntropyLoss or loss.reduction != "mean":
        return None
    weights = [] if loss.weight is None else loss.weight.tolist()
    return {
        "loss": "cross_entropy",
        "label_smoothing": loss.label_smoothing,
        "class_weights": weights,
        "ignore_index": loss.ignore_index,
    }


def divides_batches(overrides: Mapping[str, object]) -> bool:
    return any(
        word in assignment for assignment in _run.assignments(overrides) for word in ("parallel", "micro_batch_size")
    )


def has_classes(output: torch.Tensor, targets: list[torch.Tensor], ignored: int) -> bool:
    """Whether each sample has a class, so that an accuracy can be reported."""
    if len(targets) != 1 or output.dim() != 2 or targets[0].dim() != 1 or targets[0].is_floating_point():
        return False
    labels, classes = targets[0].long(), output.shape[1]
    return classes > 1 and bool(((labels >= 0) & (labels < classes) & (labels != ignored)).all())


def export_task(
    module: nn.Module, loss: Loss, inputs: Columns, targets: list[torch.Tensor], is_divided: bool, folder: Path
) -> tuple[dict[str, object], list[object]]:
    """Returns the recipe's task, and the graph of its loss if that had to be exported.

    `inputs` are those of the example, and `targets` those of all training samples.
    """
    with _export.in_mode(module, training=False), torch.no_grad():
        output = _export.apply(module, inputs)
    outputs = [tensor if tensor.dim() > 0 else tensor.expand(EXAMPLE_SIZE) for tensor in _export.tensors_in(output)]
    metrics = ["accuracy"] if has_classes(outputs[0], targets, getattr(loss, "ignore_index", -100)) else []
    task: dict[str, object] = {"type": "supervised", "metrics": metrics}
    if built_in := as_cross_entropy(loss):
        return task | built_in, []
    flat, file = _export.FlatLoss(loss, output), folder / "task.loss_file.pt2"
    example = outputs + [cast_like(target[torch.arange(EXAMPLE_SIZE) % len(target)], outputs[0]) for target in targets]
    graph = _export.export(flat, [tensor.clone() for tensor in example], file, "the loss")
    if is_divided and not _export.is_mean_over_samples(flat, outputs, targets):
        raise InputError(
            "the loss is not a mean over the samples, or the module computes it, so ranks or micro-batches may change "
            "it. Use CrossEntropyLoss, or a loss that returns a value for each sample"
        )
    return task | {"loss_file": file}, graph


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
    if any(re.match(r'checkpoint(\.every=|=.*"every": )"never"', one) for one in _run.assignments(overrides or {})):
        raise InputError("the module gets its weights from the last checkpoint, so checkpoint.every cannot be never")
    parameter = next((parameter for parameter in module.parameters() if parameter.requires_grad), None)
    if parameter is None:
        raise InputError("the module has no parameter that requires a gradient, so there is nothing to train")
    splits = {
        name: with_labels_last(read_columns(data))
        for name, data in (("train", train), ("eval", eval))
        if data is not None
    }
    example = example_of(splits["train"], targets, parameter)
    count = len(example)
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
                graphs.extend(_export.export(module, example, file, f"the module {type(module).__name__}"))
        labels = tensors_of(splits["train"])[count:]
        task, loss_graph = export_task(module, loss, example, labels, divides_batches(overrides or {}), programs)
        data = {split: digest(tensors_of(columns)) for split, columns in splits.items()}
        graph, weights = digest([*graphs, *loss_graph]), digest(module.state_dict().values())
        identity = digest([graph, weights, data, batch_size, optimizer, lr, overrides, as_cross_entropy(loss)])
        folder = Path(out or f"runs/{type(module).__name__}-{identity[:8]}").expanduser().absolute()

        (folder / "samples").mkdir(parents=True, exist_ok=True)
        fresh = _resume.prepare(folder, programs, graph, weights, fresh)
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
    _resume.note_result(folder, digest(module.state_dict().values()))
    return run
