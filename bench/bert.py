"""The BERT row: 4 layers of 256, 32 samples of 128 tokens, dropout 0.1 and AdamW, against transformers' model."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

import torch
import transformers
from torch.utils.flop_counter import FlopCounterMode

from bench.measure import Contest
from bench.workloads import ADAMW, Workload
from peers import bert, command, twin

WORKLOAD = Workload("bert", {"type": "bert", "size": "mini"}, ADAMW, 32, 2, 4)


class BertContest(Contest):
    """The records have no padding, so skipping it gains Stoker nothing."""

    def __init__(self, threads: int, scratch: Path, precision: str) -> None:
        self.records, self.vocabulary = bert.write_stand_in(Path(tempfile.mkdtemp(dir=scratch)), 192, padded=False)
        super().__init__(WORKLOAD, self.records, threads, scratch, precision)

    def make_recipe(self) -> command.Recipe:
        data = {"type": "bert_records", "train": str(self.records), "vocab": str(self.vocabulary)}
        return super().make_recipe() | {"task": "bert_pretraining", "data": data}

    def first_losses(self) -> tuple[float, float, int]:
        ours = self.first_loss_of_stoker("model.dropout=0")
        batch = {name: values[: WORKLOAD.batch_size] for name, values in bert.read(self.records).items()}
        model = transformers.BertForPreTraining.from_pretrained(self.start, attn_implementation="eager")
        with FlopCounterMode(display=False) as counter:
            loss = bert.loss_on_slots(model.eval(), batch)
            loss.backward()
        return ours, loss.item(), counter.get_total_flops()

    def peer_arguments(self, style: str) -> list[object]:
        return ["bench.bert", style, self.start, self.records, self.threads]


def main() -> None:
    """PyTorch's side, in a process of its own."""
    parser = argparse.ArgumentParser()
    parser.add_argument("style", choices=["as-written", "eager", "compiled"])
    parser.add_argument("start", type=Path)
    parser.add_argument("records", type=Path)
    parser.add_argument("threads", type=int)
    parser.add_argument("--precision", default="fp32")
    arguments = parser.parse_args()
    tuned = arguments.style != "as-written"

    torch.set_num_threads(arguments.threads)
    model = transformers.BertForPreTraining.from_pretrained(arguments.start).train()
    optimizer = twin.optimizer(WORKLOAD.optimizer, model.parameters(), **({"fused": True} if tuned else {}))
    loss_of = bert.loss_on_slots if tuned else bert.loss_as_written
    forward = torch.compile(loss_of) if arguments.style == "compiled" else loss_of
    data = {name: values.split(WORKLOAD.batch_size) for name, values in bert.read(arguments.records).items()}

    times = []
    for step in range(WORKLOAD.warmup_steps + WORKLOAD.timed_steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", enabled=arguments.precision == "bf16"):
            loss = forward(model, {name: batches[step] for name, batches in data.items()})
        loss.backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    json.dump({"step_seconds": sum(times[WORKLOAD.warmup_steps :]) / WORKLOAD.timed_steps}, sys.stdout)
    print()


if __name__ == "__main__":
    main()
