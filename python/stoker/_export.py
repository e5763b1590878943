"""Captures a module and its loss with `torch.export`."""

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.utils import _pytree as pytree

from stoker._errors import ExportError
from stoker._samples import Columns, cast_like, tensors_of

Loss = Callable[..., torch.Tensor]

REMEDIES = {
    "GuardOnDataDependentSymNode": "It branches on a tensor's values, which a graph cannot do; use torch.where.",
    "ConstraintViolationError": "Its code fixes the batch size; use x.shape[0] or -1 instead of len(x) or a number.",
}


@contextlib.contextmanager
def in_mode(module: nn.Module, training: bool) -> Iterator[None]:
    """A module that is training already keeps the modes of its parts, such as frozen batch norms."""
    modes = {part: part.training for part in module.modules()}
    if not (training and module.training):
        module.train(training)
    try:
        yield
    finally:
        for part, mode in modes.items():
            part.training = mode


def apply(module: nn.Module, inputs: Columns) -> Any:
    return module(**inputs) if isinstance(inputs, dict) else module(*inputs)


def export(module: nn.Module, inputs: Columns, file: Path, what: str) -> list[object]:
    """Saves the module with a dynamic batch size, and returns all that defines it but its weights.

    `what` names it in an error."""
    args, kwargs = ((), inputs) if isinstance(inputs, dict) else (tuple(inputs), {})
    shapes = torch.export.ShapesCollection()
    for tensor in tensors_of(inputs):
        shapes[tensor] = {0: torch.export.Dim.DYNAMIC} if tensor.dim() > 0 else {}
    try:
        # A failed export prints its whole graph so far.
        with torch.enable_grad(), warnings.catch_warnings(), contextlib.redirect_stderr(io.StringIO()):
            warnings.simplefilter("ignore")
            program = torch.export.export(
                module, args, kwargs, dynamic_shapes=shapes.dynamic_shapes(module, args, kwargs)
            )
            torch.export.save(program, file)
    except Exception as error:
        kind = "ConstraintViolationError" if "specialized it to be" in str(error) else type(error).__name__
        reason = str(error).strip().partition("\n")[0]
        raise ExportError(
            f"torch.export cannot capture {what}. {REMEDIES.get(kind, '')} PyTorch says: {reason}".replace("  ", " ")
        ) from error
    state = [(name, tensor.shape, tensor.dtype, tensor.requires_grad) for name, tensor in program.state_dict.items()]
    return [program.graph, state, *program.constants.values()]


class FlatLoss(nn.Module):
    """A loss that takes the tensors among a module's outputs, and then the targets.

    Stoker repeats an output that is a single number for each sample.
    """

    def __init__(self, loss: Loss, example: Any) -> None:
        super().__init__()
        self.loss = loss
        leaves, self.structure = pytree.tree_flatten(example)
        self.places = [place for place, leaf in enumerate(leaves) if isinstance(leaf, torch.Tensor)]
        self.scalars = [place for place in self.places if leaves[place].dim() == 0]
        self.others = [None if isinstance(leaf, torch.Tensor) else leaf for leaf in leaves]

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        leaves = list(self.others)
        for place, tensor in zip(self.places, tensors, strict=False):
            leaves[place] = tensor.mean() if place in self.scalars else tensor
        return self.loss(pytree.tree_unflatten(leaves, self.structure), *tensors[len(self.places) :]).mean()


def tensors_in(output: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(output) if isinstance(leaf, torch.Tensor)]


def is_mean_over_samples(loss: FlatLoss, outputs: Sequence[torch.Tensor], targets: Sequence[torch.Tensor]) -> bool:
    """Whether a batch's loss is the mean of its parts' losses, so that the batch can be divided.

    Masks and class weights depend on the targets, so the example's `outputs` are scored against all of them in turn.
    """
    size = len(outputs[0])
    if loss.scalars or any(len(output) != size for output in outputs):
        return False
    cut, samples = size // 3, len(targets[0]) if targets else size
    for first in range(0, samples, size):
        rows = torch.arange(first, first + size) % samples
        batch = [*outputs, *(cast_like(target[rows], outputs[0]) for target in targets)]
        head, tail = loss(*(tensor[:cut] for tensor in batch)), loss(*(tensor[cut:] for tensor in batch))
        if not torch.isclose((cut * head + (size - cut) * tail) / size, loss(*batch), rtol=1e-5, atol=1e-6):
            return False
    return True
