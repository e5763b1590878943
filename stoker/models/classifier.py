"""Loads an image classifier that Stoker exported. Needs torch, torchvision and safetensors.

model, preprocess, classes = load()
print(classes[model(preprocess(pillow_image)[None]).argmax()])
"""

import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageOps
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
from torchvision import models, transforms

Config = dict[str, Any]
Norm = Callable[[int], nn.Module]


class LeNet(nn.Module):
    def __init__(self, channels: int, size: list[int], classes: int) -> None:
        super().__init__()
        area = math.prod(((side - 4) // 2 - 4) // 2 for side in size)
        self.conv1 = nn.Conv2d(channels, 6, 5)
        self.conv2 = nn.Conv2d(6, 16, 5)
        self.fc1 = nn.Linear(16 * area, 120)
        self.fc2 = nn.Linear(120, 84)
        self.fc3 = nn.Linear(84, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.max_pool2d(functional.relu(self.conv1(x)), 2)
        x = functional.max_pool2d(functional.relu(self.conv2(x)), 2)
        x = functional.relu(self.fc1(x.flatten(1)))
        return self.fc3(functional.relu(self.fc2(x)))


def unit(channels: int, width: int, norm: Norm) -> nn.ModuleDict:
    return nn.ModuleDict({"conv": nn.Conv2d(channels, width, 3, padding=1, bias=False), "norm": norm(width)})


def pooled(x: Tensor) -> Tensor:
    return functional.max_pool2d(x, 2) if min(x.shape[2:]) >= 2 else x


class ConvNet(nn.Module):
    def __init__(self, channels: int, size: list[int], classes: int, options: Config, norm: Norm) -> None:
        super().__init__()
        self.options = options
        self.activation = nn.GELU() if options["activation"] == "gelu" else nn.ReLU()
        if options["whitening"]:
            self.whitening = nn.Conv2d(channels, 8 * channels, 2, bias=False)
            self.whitening.add_module("norm", norm(8 * channels))
            self.whitening.requires_grad_(False)
            channels, size = 8 * channels, [side - 1 for side in size]
        self.stages = nn.ModuleList()
        depths = [1] * len(options["widths"]) if options["depths"] == "auto" else options["depths"]
        for width, depth in zip(options["widths"], depths, strict=True):
            self.stages.append(unit(channels, width, norm))
            self.stages[-1].update({f"residual{i}": unit(width, width, norm) for i in range(1, depth)})
            channels = width
            size = [side // 2 for side in size] if min(size) >= 2 else size
        self.grid = [min(side, 4) if options["head"] == "grid" else 1 for side in size]
        self.fc = nn.Linear(channels * math.prod(self.grid), classes)

    def forward(self, x: Tensor) -> Tensor:
        pools_early = self.options["pools_early"]
        if self.options["whitening"]:
            x = self.activation(self.whitening.get_submodule("norm")(self.whitening(x)))
        for stage in self.stages:
            x = self.activation(stage.norm(pooled(stage.conv(x)) if pools_early else stage.conv(x)))
            for rest in list(stage.values())[2:]:
                x = self.activation(rest.norm(rest.conv(x)) + (x if self.options["residual"] else 0))
            x = x if pools_early else pooled(x)
        pool = functional.adaptive_avg_pool2d if self.options["head"] == "grid" else functional.adaptive_max_pool2d
        return self.fc(pool(x, self.grid).flatten(1))


def resnet8(classes: int, norm: Norm) -> nn.Module:
    """torchvision's ResNet, cut down to three narrow stages. The caller sets the first convolution."""
    model = models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], norm_layer=norm)
    model.inplanes, model.bn1, model.layer4, model.fc = 16, norm(16), nn.Identity(), nn.Linear(64, classes)
    for number, (width, stride) in enumerate([(16, 1), (32, 2), (64, 2)], 1):
        setattr(model, f"layer{number}", model._make_layer(models.resnet.BasicBlock, width, 1, stride))
    return model


def build_model(config: Config) -> nn.Module:
    """The architecture that config.json describes, with fresh weights."""
    options, channels, classes = config["model"], config["channels"], len(config["classes"])

    def norm(width: int) -> nn.Module:
        if options["norm"] == "group":
            return nn.GroupNorm(math.gcd(options["groups"], width), width)
        return nn.BatchNorm2d(width)

    if options["type"] == "lenet":
        return LeNet(channels, config["train_size"], classes)
    if options["type"] == "convnet":
        return ConvNet(channels, config["train_size"], classes, options, norm)
    if options["type"] == "resnet8":
        model = resnet8(classes, norm)
    else:
        model = models.get_model(options["type"], num_classes=classes, norm_layer=norm)
    size, stride = (3, 1) if options["stem"] == "cifar" else (7, 2)
    model.conv1 = nn.Conv2d(channels, len(model.bn1.weight), size, stride, size // 2, bias=False)
    if options["stem"] == "cifar":
        model.maxpool = nn.Identity()
    return model


def to_tensor(image: Image.Image, config: Config) -> Tensor:
    """Values from 0 to 1 as Stoker decodes them: upright, with all 16 bits of grey, and blended with the background."""
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):
        grey = torch.from_numpy(np.asarray(image, dtype=np.float32) / (1 if image.mode == "F" else 65535))
        return grey.expand(config["channels"], -1, -1)
    if image.has_transparency_data and config.get("background"):
        image = Image.alpha_composite(Image.new("RGBA", image.size, tuple(config["background"])), image.convert("RGBA"))
    pixels: Tensor = transforms.ToTensor()(image.convert("L" if config["channels"] == 1 else "RGB"))
    return pixels


def build_preprocess(config: Config) -> Callable[[Any], Tensor]:
    """From a Pillow image to the model's input, as in Stoker's evaluation."""
    known = {"resize": transforms.Resize, "center_crop": transforms.CenterCrop, "normalize": transforms.Normalize}
    steps = [lambda image: to_tensor(image, config)]
    for step in config["transforms"]:
        if step["type"] in known:  # The others are random augmentations.
            options = {key: value for key, value in step.items() if key != "type"}
            if "interpolation" in options:
                options["interpolation"] = transforms.InterpolationMode(options["interpolation"])
            steps.append(known[step["type"]](**options))
    compose: Callable[[Any], Tensor] = transforms.Compose(steps)
    return compose


def load(folder: str | Path = Path(__file__).parent) -> tuple[nn.Module, Callable[[Any], Tensor], list[str]]:
    """The model in evaluation mode, its preprocessing, and the names of its classes."""
    config = json.loads(Path(folder, "config.json").read_text(encoding="utf-8"))
    with torch.device("meta"):
        model = build_model(config)
    model.load_state_dict(load_file(Path(folder, "model.safetensors")), strict=True, assign=True)
    return model.eval(), build_preprocess(config), config["classes"]
