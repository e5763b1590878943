"""The BERT row: 4 layers of 256, 32 samples of 128 tokens, dropout 0.1 and AdamW, against transformers' model."""

import tempfile
from pathlib import Path

import transformers
from torch.utils.flop_counter import FlopCounterMode

from bench import text_side
from bench.measure import Contest
from bench.workloads import ADAMW, Workload
from peers import bert, command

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
    arguments = text_side.parse_arguments()
    model = transformers.BertForPreTraining.from_pretrained(arguments.start).train()
    loss_of = bert.loss_as_written if arguments.style == "as-written" else bert.loss_on_slots
    data = {name: values.split(WORKLOAD.batch_size) for name, values in bert.read(arguments.data).items()}
    batches = [dict(zip(data, values, strict=True)) for values in zip(*data.values(), strict=True)]
    text_side.time_steps(arguments, WORKLOAD, model, loss_of, batches)


if __name__ == "__main__":
    main()
