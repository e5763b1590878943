"""Turns tensors, arrays and data sets into the named columns of a safetensors file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy
import torch
from safetensors.torch import load_file, save_file
from torch.utils.data import DataLoader, Dataset, IterableDataset, default_collate

from stoker._errors import InputError

#: Tensors with a row for each sample. A dict's are passed to a module by keyword.
Columns = list[torch.Tensor] | dict[str, torch.Tensor]

FORMS = "a tuple or a dict of tensors or arrays, or a Dataset of such samples"


def tensors_of(columns: Columns) -> list[torch.Tensor]:
    return list(columns.values()) if isinstance(columns, dict) else columns


def as_tensor(values: Any) -> torch.Tensor:
    try:
        # The copy also makes an array usable that is read-only or has negative strides.
        return values.detach().cpu() if isinstance(values, torch.Tensor) else torch.from_numpy(numpy.array(values))
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"samples must be numbers of one shape, in {FORMS}: {error}") from error


def cast_like(tensor: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    """Moves a tensor to the device of `like`, and gives floating-point numbers its type."""
    return tensor.to(like) if tensor.is_floating_point() and like.is_floating_point() else tensor.to(like.device)


def read_data_set(samples: Any) -> Any:
    """A data set is read once, so one that augments its samples would silently stop doing so."""
    probes = [] if isinstance(samples, IterableDataset) else [index % len(samples) for index in range(16)]
    try:
        first, second = (
            tensors_of(read_columns(default_collate([samples[i] for i in probes]))) if probes else [] for _ in range(2)
        )
        is_steady = all(a.nan_to_num().equal(b.nan_to_num()) for a, b in zip(first, second, strict=True))
        if is_steady:
            batch = default_collate(list(samples) if not probes else [samples[i] for i in range(len(samples))])
            return tuple(batch) if isinstance(batch, list) else batch
    except (TypeError, RuntimeError) as error:
        raise InputError(f"the data set's samples must be tensors or numbers of one shape: {error}") from error
    raise InputError(
        "the data set gives another sample each time, but Stoker reads it only once. Remove its random transforms; "
        "for augmented pictures, train the exported module with a recipe's data.transforms"
    )


def read_columns(data: Any) -> Columns:
    if isinstance(data, DataLoader):
        raise InputError("Stoker makes its own batches; pass the loader's dataset instead")
    if isinstance(data, Dataset):
        if not isinstance(data, IterableDataset) and len(data) == 0:
            raise InputError("the data set has no samples")
        data = read_data_set(data)
    columns: Columns
    if isinstance(data, Mapping):
        columns = {name: as_tensor(values) for name, values in data.items()}
    else:
        is_several = isinstance(data, tuple) or (
            isinstance(data, list) and all(isinstance(item, torch.Tensor | numpy.ndarray) for item in data)
        )
        columns = [as_tensor(values) for values in (data if is_several else [data])]
    shapes = [list(tensor.shape) for tensor in tensors_of(columns)]
    if not shapes or any(not shape or shape[0] != shapes[0][0] or shape[0] == 0 for shape in shapes):
        raise InputError(f"each tensor needs a row for each sample, and there must be some; got the shapes {shapes}")
    return columns


def save_like(data: Any, names: Sequence[str], file: Path) -> None:
    """Writes samples under the `names` that a run's columns have."""
    columns = read_columns(data)
    if isinstance(columns, list) and len(columns) == len(names):
        columns = dict(zip(names, columns, strict=True))
    if isinstance(columns, list) or not set(names) <= set(columns):
        found = list(columns) if isinstance(columns, dict) else f"{len(columns)} tensors"
        raise InputError(f"the samples must have the tensors {list(names)}; got {found}")
    # Columns may share memory, as an autoencoder's do, which safetensors refuses.
    save_file({name: columns[name].clone(memory_format=torch.contiguous_format) for name in names}, file)


def load_outputs(file: Path) -> torch.Tensor | tuple[torch.Tensor, ...]:
    saved = load_file(file)
    outputs = tuple(saved[f"output{index or ''}"].clone() for index in range(len(saved)))
    return outputs[0] if len(outputs) == 1 else outputs
