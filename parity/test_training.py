"""From the same weights and batches, Stoker trains as PyTorch does."""

import pytest
import torch
from safetensors.torch import load_file
from torch.optim import lr_scheduler

from peers import cifar, command, twin
from peers.twin import distance

RESNET18 = {"type": "resnet18"}


def train_both(recipe, data, folder, group=lambda model: model.parameters()):
    """The initial state, and the final states of Stoker and of PyTorch."""
    options = recipe["train"]
    steps, size = int(options["duration"].split()[0]), options["batch_size"]
    start = command.export_start(recipe, folder)
    command.train(recipe, folder / "run")

    model = twin.load_export(start)[0].train()
    optimizer = twin.optimizer(recipe["optimizer"], group(model))
    images, labels = cifar.read(data, cifar.TRAIN_FILES)
    for step in range(steps):
        batch = slice(step * size, (step + 1) * size)
        logits = model(cifar.normalized(images[batch]).to(next(model.parameters()).dtype))
        smoothing = recipe["task"].get("label_smoothing", 0.0)
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(logits, labels[batch], label_smoothing=smoothing).backward()
        if "clip_norm" in options:
            torch.nn.utils.clip_grad_norm_(model.parameters(), options["clip_norm"])
        optimizer.step()
    ours = load_file(folder / "run" / "checkpoints" / f"step-{steps}" / "model.safetensors")
    return load_file(start / "model.safetensors"), ours, model


class Gate(torch.nn.Module):
    """Stands in for all of a model's ReLUs. It notes their inputs, and sends chosen ones to the other side of zero."""

    def __init__(self):
        super().__init__()
        self.inputs, self.flipped = [], []

    def forward(self, x):
        first = sum(map(len, self.inputs))
        self.inputs.append(x.detach().flatten())
        passes = self.inputs[-1] > 0
        passes[[unit - first for unit in self.flipped if first <= unit < first + len(passes)]] ^= True
        return x * passes.view(x.shape)


@pytest.mark.parametrize("model", [{"type": "lenet"}, RESNET18, RESNET18 | {"norm": "group"}], ids=str)
def test_one_update_in_fp32(recipe, data, tmp_path, model):
    """An input to a ReLU that is zero within rounding may land on either side, and a single one moves a ResNet's
    update by about 1e-3. So PyTorch may take the other side for such units, and for no others. It computes the
    update in float64, so that the margins are exact and all rounding is ours."""
    recipe |= {"model": model, "optimizer": {"type": "sgd", "lr": 1}}
    recipe["train"]["duration"] = "1 step"
    start, ours, theirs = train_both(recipe, data, tmp_path)
    for name, buffer in theirs.named_buffers():
        torch.testing.assert_close(ours[name], buffer, rtol=1e-4, atol=1e-6)

    theirs.double().load_state_dict(start)
    weights, gate = dict(theirs.named_parameters()), Gate()
    for module in [module for module in theirs.modules() if hasattr(module, "relu")]:
        module.relu = gate
    images, labels = (part[:32] for part in cifar.read(data, cifar.TRAIN_FILES))

    def error_with(flipped):
        gate.inputs, gate.flipped = [], flipped
        loss = torch.nn.functional.cross_entropy(theirs(cifar.normalized(images).double()), labels)
        gradients = dict(zip(weights, torch.autograd.grad(loss, list(weights.values())), strict=True))
        return distance({name: start[name] - ours[name] for name in weights}, gradients)

    flipped, error = [], error_with([])
    margins = torch.cat([*gate.inputs, torch.empty(0)]).abs()
    doubtful = sorted((margins < 1e-5).nonzero().flatten().tolist(), key=lambda unit: margins[unit])
    for unit in doubtful * 2:  # A choice that helped by chance, beside a larger error, is taken back the second time.
        toggled = sorted(set(flipped) ^ {unit})
        if error >= 1e-4 and (other := error_with(toggled)) < error:
            flipped, error = toggled, other
    print(f"update: {error:.1e}, with units at {margins[flipped].tolist()} on the other side of zero")
    assert error < 1e-4


def test_lenet_for_20_steps_in_fp32(recipe, data, tmp_path):
    start, ours, theirs = train_both(recipe, data, tmp_path)
    error = distance(ours, theirs.state_dict())
    print(f"weights: {error:.1e}")
    assert error < 1e-4 < distance(start, ours) / 100


def test_resnet18_for_20_steps_in_fp64(recipe, data, tmp_path):
    recipe["model"] = RESNET18
    recipe["train"]["precision"] = "fp64"
    _, ours, theirs = train_both(recipe, data, tmp_path)
    errors = distance(ours, dict(theirs.named_parameters())), distance(ours, dict(theirs.named_buffers()))
    print(f"weights: {errors[0]:.1e}, buffers: {errors[1]:.1e}")
    assert max(errors) < 1e-9


@pytest.mark.parametrize(
    "optimizer",
    [
        {"type": "sgd", "lr": 0.05, "momentum": 0.8, "nesterov": True},
        {"type": "adam", "lr": 1e-4, "weight_decay": 0.01, "betas": [0.8, 0.99]},
        {"type": "adamw", "lr": 1e-4, "weight_decay": 0.5, "eps": 1e-6},
    ],
    ids=lambda options: options["type"],
)
def test_groups_clipping_and_smoothing(recipe, data, tmp_path, optimizer):
    recipe["optimizer"] = optimizer | {"groups": [{"match": "*.bias", "lr_scale": 2, "weight_decay": 0}]}
    recipe["task"]["label_smoothing"] = 0.1
    recipe["train"] |= {"clip_norm": 0.1, "precision": "fp64", "micro_batch_size": 12}

    def group(model):
        weights, biases = ([p for p in model.parameters() if (p.dim() == 1) == bias] for bias in (False, True))
        return [{"params": weights}, {"params": biases, "lr": 2 * optimizer["lr"], "weight_decay": 0}]

    _, ours, theirs = train_both(recipe, data, tmp_path, group)
    assert distance(ours, theirs.state_dict()) < 1e-9


@pytest.mark.parametrize(
    ("schedule", "make"),
    [
        ({"type": "cosine", "end_lr": 1e-3}, lambda o: lr_scheduler.CosineAnnealingLR(o, 20, 1e-3)),
        ({"type": "polynomial", "power": 2, "over": "15 steps"}, lambda o: lr_scheduler.PolynomialLR(o, 15, 2)),
        ({"type": "step", "milestones": ["5 steps", "12 steps"]}, lambda o: lr_scheduler.MultiStepLR(o, [5, 12])),
        ({"type": "exponential", "factor": 0.5, "every": "3 steps"}, lambda o: lr_scheduler.StepLR(o, 3, 0.5)),
        ({"type": "constant", "warmup": "5 steps"}, lambda o: lr_scheduler.LinearLR(o, 1 / 5, 1, 4)),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_schedules(recipe, tmp_path, schedule, make):
    command.train(recipe | {"schedule": schedule}, tmp_path / "run")
    optimizer = twin.optimizer(recipe["optimizer"], [torch.zeros(1, requires_grad=True)])
    scheduler = make(optimizer)
    lines = command.metrics(tmp_path / "run", scope="step")
    assert len(lines) == 20
    for line in lines:
        assert line["lr"] == pytest.approx(scheduler.get_last_lr()[0], rel=1e-9, abs=1e-15)
        optimizer.step()
        scheduler.step()
