"""Weights from timm and from torch.save."""

import argparse
import json

import pytest
import timm
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from torchvision.transforms import functional as tv

from peers import cifar, command, twin


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_timms_models_give_timms_logits(tmp_path, name):
    """Probabilities fix the logits but for a constant. The first picture needs no resize, and the second does."""
    torch.manual_seed(0)
    files = [tmp_path / "exact.png", tmp_path / "larger.png"]
    for file, size in zip(files, [(235, 235), (400, 523)], strict=True):
        tv.to_pil_image(tv.resize(torch.rand(3, 12, 12), size)).save(file)
    for number in range(1000):
        for part in ("train", "val"):
            (tmp_path / "photos" / part / f"{number:03}").mkdir(parents=True)
            (tmp_path / "photos" / part / f"{number:03}" / "a.png").symlink_to(files[0])
    settings = [f"model={name}", f"init.from=hf://timm/{name}.a1_in1k", f"data.root={tmp_path / 'photos'}"]
    settings += ["train.precision=fp32"]
    command.stoker("train", "image-finetune", *settings, "--stop-at", "0 steps", "--out", tmp_path / "run")
    lines = command.stoker("predict", tmp_path / "run", *files, "--json", "--top-k", 1000).splitlines()

    model = timm.create_model(f"{name}.a1_in1k", pretrained=True).eval()
    preprocess = timm.data.create_transform(**timm.data.resolve_data_config(model.pretrained_cfg))
    for file, line in zip(files, lines, strict=True):
        guesses = sorted(json.loads(line)["top"], key=lambda guess: guess["label"])
        ours = torch.tensor([guess["probability"] for guess in guesses], dtype=torch.float64).log()
        pixels = tv.to_tensor(Image.open(file))  # Pillow would round its resize to bytes, and Stoker does not.
        theirs = model(preprocess(pixels)[None])[0].detach().double().log_softmax(0)
        print(f"{file.name}: {(ours - theirs).abs().max():.1e}")
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-4)


@pytest.mark.parametrize("style", ["plain", "older", "checkpoint", "parameters"])
def test_state_dicts_load(recipe, tmp_path, style):
    torch.manual_seed(0)
    model = torchvision.models.resnet18(num_classes=10).to(memory_format=torch.channels_last)
    saved = model.state_dict(keep_vars=style == "parameters")
    if style == "checkpoint":
        wrapped = {f"module.{name}": tensor for name, tensor in saved.items()}
        saved = {"epoch": 3, "args": argparse.Namespace(lr=0.1, tags={"a"}, big=2**70), "state_dict": wrapped}
    options = {"_use_new_zipfile_serialization": style != "older", "pickle_protocol": 4 if style == "checkpoint" else 2}
    torch.save(saved, tmp_path / "weights.pt", **options)
    export = command.export_start(recipe | {"model": "resnet18", "init": {"from": "weights.pt"}}, tmp_path)
    torch.testing.assert_close(load_file(export / "model.safetensors"), dict(model.state_dict()), rtol=0, atol=0)


def test_a_whole_pickled_model_is_refused(recipe, tmp_path):
    torch.save(torch.nn.Linear(2, 2), tmp_path / "model.pt")
    with pytest.raises(RuntimeError, match=r"exited with 2:\n.*model\.state_dict\(\)"):
        command.export_start(recipe | {"init": {"from": "model.pt"}}, tmp_path)


def test_freezing_and_class_weights_train_as_in_pytorch(recipe, data, tmp_path):
    weights = [1 + number / 2 for number in range(10)]
    recipe |= {"model": "resnet8", "init": {"freeze": ["conv1", "bn1", "layer1"]}}
    recipe["task"] |= {"class_weights": weights, "label_smoothing": 0.1}
    recipe["train"] |= {"precision": "fp64", "duration": "5 steps"}
    model = twin.load_export(command.export_start(recipe, tmp_path))[0].train()
    for module in (model.conv1, model.bn1, model.layer1):
        module.requires_grad_(False).eval()
    optimizer = twin.optimizer(recipe["optimizer"], model.parameters())
    images, labels = cifar.read(data, cifar.TRAIN_FILES)
    loss = torch.nn.CrossEntropyLoss(torch.tensor(weights).double(), label_smoothing=0.1)
    for batch in torch.arange(160).split(32):
        optimizer.zero_grad()
        loss(model(cifar.normalized(images[batch]).double()), labels[batch]).backward()
        optimizer.step()
    command.train(recipe, tmp_path / "run")
    distance = twin.distance(load_file(tmp_path / "run/checkpoints/step-5/model.safetensors"), model.state_dict())
    print(f"{distance:.1e}")
    assert distance < 1e-9
