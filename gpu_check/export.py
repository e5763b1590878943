"""Saves a tiny network with torch.export, in a process of its own so that the check itself needs no PyTorch."""

import sys

import torch
from torch import nn

from gpu_check.data import CLASSES


def main(file: str) -> None:
    torch.manual_seed(0)
    network = nn.Sequential(
        *[nn.Conv2d(3, 16, 4, stride=4), nn.GroupNorm(2, 16), nn.SiLU(), nn.Conv2d(16, 16, 3, padding=1, groups=16)],
        *[nn.Flatten(2), nn.TransformerEncoderLayer(64, 2, 48, activation="gelu", batch_first=True)],
        *[nn.AdaptiveAvgPool1d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(32, CLASSES)],
    )
    program = torch.export.export(network, (torch.rand(3, 3, 32, 32),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.export.save(program, file)


if __name__ == "__main__":
    main(sys.argv[1])
