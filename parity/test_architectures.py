"""Networks that Stoker has no code for, trained from their exports."""

import copy

import pytest
import torch
from torch import nn

import stoker
from peers import twin
from peers.architectures import ARCHITECTURES, without_randomness

# At 0.01, ResNeXt diverges on these batches, and PyTorch itself turns a difference of 1e-16 into one of 3e-7.
SGD = {"type": "sgd", "lr": 1e-4, "momentum": 0.9, "weight_decay": 0.01}


def train_in_pytorch(module, samples, steps, **options):
    optimizer, losses = twin.optimizer(SGD | options, module.parameters()), []
    for *inputs, labels in zip(*(tensor.chunk(steps) for tensor in samples), strict=True):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(module(*inputs), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def change(module, start):
    return {name: tensor.double() - start[name] for name, tensor in module.state_dict().items()}


def train_in_stoker(module, samples, folder, **options):
    """`fit` loads the trained weights into the module with `strict=True`."""
    settings = {"loader.shuffle": False, "train.log_every": "1 step", "train.device": "cpu"}
    loss, optimizer = nn.functional.cross_entropy, SGD | options
    return stoker.fit(
        module, samples, loss, batch_size=3, optimizer=optimizer, overrides=settings, out=folder, quiet=True
    )


def in_float64(samples):
    return tuple(tensor.double() if tensor.is_floating_point() else tensor for tensor in samples)


def without_relus(module):
    """In float32, one input that rounds to the other side of zero changes a deep network's update by a percent."""
    for parent in list(module.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.ReLU | nn.ReLU6):
                setattr(parent, name, nn.SiLU())
    return module


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_five_steps_in_float64(name, tmp_path):
    torch.manual_seed(0)
    ours = without_randomness(ARCHITECTURES[name].build()).double()
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    samples = in_float64(ARCHITECTURES[name].samples(15))
    run = train_in_stoker(ours, samples, tmp_path / "run")
    losses = train_in_pytorch(theirs, samples, 5)
    assert [line["loss"] for line in run.metrics if line["scope"] == "step"] == pytest.approx(losses, rel=1e-7)
    distance = twin.distance(change(ours, start), change(theirs, start))
    print(f"{name}: {distance:.1e}")
    assert distance < 1e-7
    inputs = tuple(tensor[:3] for tensor in samples[:-1])
    assert torch.allclose(run.predict(inputs), theirs.eval()(*inputs), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_step_on_the_tuned_kernels_is_about_as_exact_as_pytorchs(name, tmp_path):
    torch.manual_seed(0)
    ours = without_relus(without_randomness(ARCHITECTURES[name].build()))
    theirs, exact = copy.deepcopy(ours), copy.deepcopy(ours).double()
    start, batch = copy.deepcopy(exact.state_dict()), ARCHITECTURES[name].samples(3)
    # The large learning rate keeps the rounding of the weights out of the update.
    train_in_stoker(ours, batch, tmp_path / "run", lr=100)
    train_in_pytorch(theirs, batch, 1, lr=100)
    train_in_pytorch(exact, in_float64(batch), 1, lr=100)
    errors = [twin.distance(change(module, start), change(exact, start)) for module in (ours, theirs)]
    print(f"{name}: {errors[0]:.1e}, and PyTorch {errors[1]:.1e}")
    assert errors[0] < max(1e-4, 10 * errors[1])
