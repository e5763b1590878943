"""Networks that Stoker has no code for, which it trains from their exports."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import timm
import torch
import torchvision
import transformers
from torch import nn

CLASSES = 10
VOCABULARY = 5000


@dataclass(frozen=True)
class Architecture:
    build: Callable[[], Any]
    size: int  # The side of a picture, or the length of a text.
    batch_size: int
    reads: str = "pictures"
    labels_pixels: bool = False

    def samples(self, count: int) -> tuple[Any, ...]:
        """Returns random inputs and, last, their labels. Texts with a mask have some padding."""
        labels = torch.randint(CLASSES, (count, self.size, self.size) if self.labels_pixels else (count,))
        if self.reads == "pictures":
            return torch.randn(count, 3, self.size, self.size), labels
        ids = torch.randint(1, VOCABULARY, (count, self.size))
        if self.reads == "tokens":
            return ids, labels
        mask = (torch.arange(self.size) < torch.randint(self.size * 3 // 4, self.size + 1, (count, 1))).long()
        return ids * mask, mask, labels


def double_convolution(before: int, after: int) -> Any:
    layers = []
    for channels in (before, after):
        layers += [nn.Conv2d(channels, after, 3, padding=1, bias=False), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    """The network of Ronneberger and others, with batch norms and padding."""

    def __init__(self, widths: tuple[int, ...] = (32, 64, 128, 256)) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(double_convolution, (3, *widths), widths))
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in widths[-2::-1])
        self.up = nn.ModuleList(double_convolution(2 * width, width) for width in widths[-2::-1])
        self.head = nn.Conv2d(widths[0], CLASSES, 1)

    def forward(self, x: Any) -> Any:
        skipped = [self.down[0](x)]
        for block in self.down[1:]:
            skipped.append(block(nn.functional.max_pool2d(skipped[-1], 2)))
        x = skipped.pop()
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([skipped.pop(), grow(x)], 1))
        return self.head(x)


class Recurrent(nn.Module):
    def __init__(self, kind: Any, width: int = 256) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, width, padding_idx=0)
        self.layers = kind(width, width, num_layers=2, batch_first=True, bidirectional=True)
        self.head = nn.Linear(2 * width, CLASSES)

    def forward(self, ids: Any) -> Any:
        return self.head(self.layers(self.words(ids))[0].mean(1))


class Logits(nn.Module):
    """Makes a model of transformers a function from tensors to a tensor."""

    def __init__(self, config: Any) -> None:
        super().__init__()
        config.num_labels, config.vocab_size = CLASSES, VOCABULARY
        self.model = transformers.AutoModelForSequenceClassification.from_config(config)

    def forward(self, ids: Any, mask: Any) -> Any:
        return self.model(input_ids=ids, attention_mask=mask).logits


def without_randomness(module: Any) -> Any:
    """Turns dropout and stochastic depth off, since Stoker and PyTorch draw different masks."""
    for part in module.modules():
        for rate in ("p", "drop_prob", "drop_rate", "dropout"):
            if isinstance(getattr(part, rate, None), float):
                setattr(part, rate, 0.0)
    return module


def from_timm(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: timm.create_model(name, num_classes=CLASSES, **options)


def from_torchvision(name: str, **options: Any) -> Callable[[], Any]:
    return lambda: torchvision.models.get_model(name, num_classes=CLASSES, **options)


TUNED_ON = {
    "mobilenet-v2": Architecture(from_torchvision("mobilenet_v2"), 96, 32),
    "mobilenet-v3": Architecture(from_timm("mobilenetv3_large_100"), 96, 32),
    "efficientnet": Architecture(from_torchvision("efficientnet_b0"), 96, 32),
    "regnet": Architecture(from_torchvision("regnet_y_400mf"), 96, 32),
    "shufflenet": Architecture(from_torchvision("shufflenet_v2_x1_0"), 96, 32),
    "densenet": Architecture(from_torchvision("densenet121"), 64, 16),
    "convnext": Architecture(from_timm("convnext_femto"), 96, 32),
    "swin": Architecture(from_timm("swin_tiny_patch4_window7_224", img_size=128, window_size=4), 128, 8),
    "mixer": Architecture(from_timm("mixer_s16_224", img_size=96), 96, 16),
    "unet": Architecture(UNet, 64, 8, labels_pixels=True),
    "lstm": Architecture(lambda: Recurrent(nn.LSTM), 64, 32, "tokens"),
    "electra": Architecture(lambda: Logits(transformers.ElectraConfig()), 64, 16, "tokens and a mask"),
}

SMALL_DEBERTA = {"hidden_size": 256, "num_hidden_layers": 6, "num_attention_heads": 4, "intermediate_size": 1024}
SMALL_DEBERTA |= {"pooler_hidden_size": 256, "relative_attention": True, "max_relative_positions": 32}

# These were chosen after the kernels had been tuned, and none is to be tuned on them.
HELD_OUT = {
    "resnext": Architecture(from_torchvision("resnext50_32x4d"), 64, 16),
    "ghostnet": Architecture(from_timm("ghostnet_100"), 96, 32),
    "mobilevit": Architecture(from_timm("mobilevit_xxs"), 128, 16),
    "deberta": Architecture(lambda: Logits(transformers.DebertaV2Config(**SMALL_DEBERTA)), 64, 16, "tokens and a mask"),
}

ARCHITECTURES = TUNED_ON | HELD_OUT
