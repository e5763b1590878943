"""Reads the metrics and the checkpoints of a run."""

import json
import math
import struct
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Tensors = dict[str, Sequence[float]]
TYPE_CODES = {"F32": "f", "F64": "d", "I64": "q"}


def read_safetensors(file: Path) -> dict[str, tuple[str, bytes]]:
    """Returns the type and the bytes of each tensor."""
    content = file.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    header = json.loads(content[8:start])
    header.pop("__metadata__", None)
    body = content[start:]
    return {name: (entry["dtype"], body[slice(*entry["data_offsets"])]) for name, entry in header.items()}


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def checkpoint(self, step: int) -> Path:
        return self.path / "checkpoints" / f"step-{step}"

    def saved_steps(self) -> list[int]:
        return sorted(int(folder.name.removeprefix("step-")) for folder in self.path.glob("checkpoints/step-*"))

    def weights(self) -> Tensors:
        """Returns the model's flattened tensors from the newest checkpoint."""
        tensors = read_safetensors(self.checkpoint(self.saved_steps()[-1]) / "model.safetensors")
        return {name: array(TYPE_CODES[dtype], content) for name, (dtype, content) in tensors.items()}

    def metrics(self, **fields: object) -> list[dict[str, Any]]:
        """Returns the lines of metrics.jsonl that have the given values."""
        lines = map(json.loads, (self.path / "metrics.jsonl").read_text().splitlines())
        return [line for line in lines if fields.items() <= line.items()]

    def losses(self) -> dict[str, float]:
        """Returns the logged losses, under names such as "train step 2" and "eval step 4"."""
        return {
            f"{line['split']} step {line['step']}": math.nan if line["loss"] is None else line["loss"]
            for line in self.metrics(scope="step") + self.metrics(split="eval")
        }
