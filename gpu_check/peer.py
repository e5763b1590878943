"""PyTorch's side of a speed row, which prints its result as JSON: python -m gpu_check.peer ROW DEVICE

It is tuned eager PyTorch. On a GPU it uses bf16 autocast, TF32, cuDNN's autotuning, channels-last images, fused
attention and a fused optimizer. Its batches are already on the device, and it waits for the GPU once an epoch.
"""

import json
import math
import sys
import time
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from gpu_check import networks
from gpu_check.data import CLASSES
from gpu_check.workloads import Images, MaskedTexts, Pairs, Windows, Workload, workloads

OPTIMIZERS = {"sgd": torch.optim.SGD, "adamw": torch.optim.AdamW}


@dataclass(frozen=True)
class Batch:
    tensors: tuple[Tensor, ...]
    tokens: int = 0  # These are counted as Stoker's metric of that name counts them.


def image_batch(row: Images, dtype: torch.dtype) -> Batch:
    images = torch.randn(row.batch_size, 3, row.side, row.side, dtype=dtype).to(memory_format=torch.channels_last)
    return Batch((images, torch.randint(CLASSES, (row.batch_size,))))


def masked_batch(row: MaskedTexts) -> Batch:
    size = row.batch_size
    ids = torch.randint(row.VOCABULARY, (size, row.LENGTH))
    segments = (torch.arange(row.LENGTH) > row.LENGTH // 2).long().repeat(size, 1)
    slots = torch.randperm(ids.numel())[: size * row.MASKED].sort().values
    words, follows = torch.randint(row.VOCABULARY, slots.shape), torch.randint(2, (size,))
    return Batch((ids, segments, slots, words, follows), ids.numel())


def window_batch(row: Windows) -> Batch:
    ids, labels = torch.randint(row.VOCABULARY, (2, row.batch_size, row.length))
    return Batch((ids, labels.flatten()), labels.numel())


def pair_batch(row: Pairs, pairs: list[tuple[int, int]], dtype: torch.dtype) -> Batch:
    is_source, is_target = (torch.arange(max(side)) < torch.tensor(side)[:, None] for side in zip(*pairs, strict=True))
    source, target = (torch.randint(row.VOCABULARY, real.shape) * real for real in (is_source, is_target))
    # Fused attention takes an additive mask whose rows are aligned in memory, and would convert any other at each call.
    width = is_source.size(1)
    mask = torch.zeros(len(pairs), 1, 1, 16 * math.ceil(width / 16), dtype=dtype)[..., :width]
    mask.masked_fill_(~is_source[:, None, None], -math.inf)
    slots = is_target.flatten().nonzero()[:, 0]
    return Batch((source, mask, target, slots, torch.randint(row.VOCABULARY, slots.shape)), len(slots))


def build(row: Workload, dtype: torch.dtype) -> tuple[nn.Module, list[Batch]]:
    """Returns the network and the batches of one epoch. `dtype` is the type of the activations."""
    if isinstance(row, Pairs):
        batches = [pair_batch(row, pairs, dtype) for pairs in row.batches()]
        return networks.Translator(row.VOCABULARY, row.SMOOTHING), batches
    if isinstance(row, MaskedTexts):
        return networks.Bert(row.VOCABULARY), [masked_batch(row) for _ in range(row.epoch_steps)]
    if isinstance(row, Windows):
        sizes = dict(row.model)
        network = {"gpt2": networks.Gpt2, "llama": networks.Llama}[sizes.pop("type")]
        return network(row.VOCABULARY, **sizes), [window_batch(row) for _ in range(row.epoch_steps)]
    assert isinstance(row, Images)
    batches = [image_batch(row, dtype) for _ in range(row.epoch_steps)]
    if row.model["type"] == "vit":
        return networks.VisionTransformer(row.side, CLASSES), batches
    depths, is_bottleneck = {"resnet18": ([2, 2, 2, 2], False), "resnet50": ([3, 4, 6, 3], True)}[row.model["type"]]
    return networks.ResNet(depths, is_bottleneck, row.model.get("stem") == "cifar", CLASSES), batches


def measure(row: Workload, device: str, dtype: torch.dtype) -> dict[str, Any]:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high" if device == "cuda" else "highest")
    with torch.device(device):
        network, batches = build(row, dtype)
    network.to(memory_format=torch.channels_last)
    options = dict(row.optimizer)
    optimizer = OPTIMIZERS[options.pop("type")](network.parameters(), **options, fused=True)

    def train_epoch() -> float:
        start = time.perf_counter()
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16):
                loss = network(*batch.tensors)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        if not math.isfinite(loss.item()):  # Reading the loss also waits for the last update.
            sys.exit("PyTorch's loss is not finite.")
        return time.perf_counter() - start

    train_epoch()
    seconds, steps = sum(train_epoch() for _ in range(row.timed_epochs)), row.timed_epochs * len(batches)
    return {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "steps": steps,
        "samples": row.timed_epochs * sum(len(batch.tensors[0]) for batch in batches),
        "tokens": row.timed_epochs * sum(batch.tokens for batch in batches),
        "step_seconds": seconds / steps,
        "peak_memory_bytes": torch.cuda.max_memory_allocated() if device == "cuda" else None,
    }


def describe() -> dict[str, Any]:
    gpus = [torch.cuda.get_device_name(number) for number in range(torch.cuda.device_count())]
    return {"version": torch.__version__, "gpus": gpus}


if __name__ == "__main__":
    if sys.argv[1] == "describe":
        print(json.dumps(describe()))
    else:
        name, device = sys.argv[1:]
        # Most CPUs have no bf16 instructions, and would take minutes for a step in bf16.
        dtype = torch.bfloat16 if device == "cuda" else torch.float32
        print(json.dumps(measure(workloads(device)[name], device, dtype)))
