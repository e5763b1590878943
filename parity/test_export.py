"""Weights travel between Stoker and torchvision."""

import json

import pytest
import torch
import torchvision
from safetensors.torch import load_file, save_file
from torchvision.transforms.functional import to_pil_image

from peers import cifar, command, twin


def train_and_export(recipe, folder):
    recipe["train"]["duration"] = "3 steps"
    recipe["optimizer"]["lr"] = 1e-3
    command.train(recipe, folder / "run")
    command.stoker("export", folder / "run", folder / "export")
    return folder / "export"


def assert_same_scores(model, images, labels, run):
    ours = json.loads(command.stoker("eval", run, "--json"))
    with torch.no_grad():
        logits = model.eval()(images)
    assert ours["loss"] == pytest.approx(torch.nn.functional.cross_entropy(logits, labels).item(), rel=1e-5)
    assert ours["correct"] == (logits.argmax(1) == labels).sum()
    assert ours["top5_accuracy"] == (logits.topk(5).indices == labels[:, None]).sum().item() / len(labels)


@pytest.mark.parametrize("name", ["resnet18", "resnet34", "resnet50"])
def test_torchvision_loads_the_export_strictly(recipe, data, tmp_path, name):
    export = train_and_export(recipe | {"model": name}, tmp_path)
    model = torchvision.models.get_model(name, num_classes=10)
    model.load_state_dict(load_file(export / "model.safetensors"), strict=True)
    images, labels = cifar.read(data, cifar.TEST_FILES)
    assert_same_scores(model, cifar.normalized(images), labels, tmp_path / "run")


def test_torchvision_gives_the_same_logits(recipe, data, tmp_path):
    """The loss of an image under each label in turn is its whole row of log-probabilities."""
    model = torchvision.models.resnet18(num_classes=10)
    model.load_state_dict(load_file(train_and_export(recipe | {"model": "resnet18"}, tmp_path) / "model.safetensors"))
    image = cifar.read(data, cifar.TEST_FILES)[0][:1]
    theirs = model.eval()(cifar.normalized(image)).log_softmax(1)[0].detach()
    single = cifar.write_stand_in(tmp_path / "single", 1)
    ours = []
    for label in range(10):
        (single / cifar.TEST_FILES[0]).write_bytes(bytes([label]) + image.numpy().tobytes())
        ours.append(-json.loads(command.stoker("eval", tmp_path / "run", f"data.root={single}", "--json"))["loss"])
    print(f"log-probabilities: {(torch.tensor(ours) - theirs).abs().max():.1e}")
    torch.testing.assert_close(torch.tensor(ours), theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        "lenet",
        "convnet",
        cifar.FAST_CONVNET,
        cifar.FAST_CONVNET | {"residual": True},
        "resnet8",
        {"type": "convnet", "norm": "group"},
        {"type": "resnet18", "stem": "cifar"},
    ],
    ids=str,
)
def test_the_exports_own_loader(recipe, data, tmp_path, model):
    steps = [{"type": "resize", "size": 45}, {"type": "random_crop", "size": [38, 40]}, "cutout", cifar.NORMALIZE]
    recipe["data"]["transforms"] = {"train": steps}
    loaded, preprocess, classes = twin.load_export(train_and_export(recipe | {"model": model}, tmp_path))
    assert classes[0] == "airplane"
    images, labels = cifar.read(data, cifar.TEST_FILES)
    inputs = torch.stack([preprocess(to_pil_image(image)) for image in images])
    assert_same_scores(loaded, inputs, labels, tmp_path / "run")


def test_stoker_loads_torchvisions_weights(recipe, data, tmp_path):
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=10)
    save_file(model.state_dict(), tmp_path / "theirs.safetensors")
    recipe |= {"model": "resnet18", "init": {"from": "theirs.safetensors"}}
    command.train(recipe, tmp_path / "run", "--stop-at", "0 steps")
    images, labels = cifar.read(data, cifar.TEST_FILES)
    assert_same_scores(model, cifar.normalized(images), labels, tmp_path / "run")


def test_initial_weights_are_distributed_as_torchvisions(recipe, tmp_path):
    torch.manual_seed(0)
    ours = load_file(command.export_start(recipe | {"model": "resnet50"}, tmp_path) / "model.safetensors")
    quantiles = torch.tensor([0.05, 0.25, 0.5, 0.75, 0.95])
    for name, theirs in torchvision.models.resnet50(num_classes=10).state_dict().items():
        if theirs.dim() > 1:
            expected = theirs.quantile(quantiles)
            torch.testing.assert_close(ours[name].quantile(quantiles), expected, rtol=0, atol=0.15 * theirs.std())
        elif name != "fc.bias":
            assert torch.equal(ours[name], theirs)
