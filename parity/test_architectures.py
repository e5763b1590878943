"""Networks that Stoker has no code for, trained from their exports."""

import copy

import pytest
import torch
from safetensors.torch import load_file

import stoker
from peers import twin
from peers.architectures import ARCHITECTURES, without_randomness

SGD = {"type": "sgd", "lr": 0.01, "momentum": 0.9, "weight_decay": 0.01}


def train_in_pytorch(module, samples, steps, **options):
    optimizer, losses = twin.optimizer(SGD | options, module.parameters()), []
    for *inputs, labels in zip(*(tensor.chunk(steps) for tensor in samples), strict=True):
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(module(*inputs), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def change(module, start):
    return {name: tensor.double() - start[name] for name, tensor in module.state_dict().items()}


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_five_steps_in_float64_and_one_on_the_tuned_kernels(name, tmp_path):
    torch.manual_seed(0)
    architecture = ARCHITECTURES[name]
    ours = without_randomness(architecture.build()).double()
    theirs, start = copy.deepcopy(ours), copy.deepcopy(ours.state_dict())
    samples = tuple(tensor.double() if tensor.is_floating_point() else tensor for tensor in architecture.samples(15))
    settings = {"loader.shuffle": False, "train.log_every": "1 step", "train.device": "cpu"}
    loss = torch.nn.functional.cross_entropy
    run = stoker.fit(
        ours, samples, loss, batch_size=3, optimizer=SGD, overrides=settings, out=tmp_path / "run", quiet=True
    )

    in_float32 = copy.deepcopy(theirs).float()
    first = copy.deepcopy(theirs)
    losses = train_in_pytorch(theirs, samples, 5)
    assert [line["loss"] for line in run.metrics if line["scope"] == "step"] == pytest.approx(losses, rel=1e-7)
    distance = twin.distance(change(ours, start), change(theirs, start))
    inputs = [tensor[:3] for tensor in samples[:-1]]
    assert torch.allclose(run.predict(tuple(inputs)), theirs.eval()(*inputs), rtol=1e-4, atol=1e-5)

    # In float32, the tuned kernels may be a few times as far from the exact update as PyTorch is. The
    # large learning rate keeps the rounding of the weights out of that.
    batch = [tensor[:3] for tensor in samples]
    train_in_pytorch(first, batch, 1, lr=100)
    train_in_pytorch(
        in_float32, [tensor.float() if tensor.is_floating_point() else tensor for tensor in batch], 1, lr=100
    )
    tuned = stoker.train(
        run.folder,
        {"train.precision": "fp32", "optimizer.lr": 100},
        out=tmp_path / "tuned",
        stop_at="1 step",
        quiet=True,
    )
    ours.load_state_dict(load_file(tuned.export(tmp_path / "export") / "model.safetensors"), strict=True)
    errors = [twin.distance(change(module, start), change(first, start)) for module in (ours, in_float32)]
    print(f"{name}: {distance:.1e} in float64; in float32 {errors[0]:.1e}, and PyTorch {errors[1]:.1e}")
    assert distance < 1e-7
    assert errors[0] < max(1e-4, 10 * errors[1])
