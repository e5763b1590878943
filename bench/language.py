"""What the rows of language models share."""

import sys
from pathlib import Path
from typing import Any

from torch.utils.flop_counter import FlopCounterMode

from bench.measure import Contest
from peers import command, language


def count_tokens(batches: list[list[language.Sample]]) -> int:
    """Counts the real input tokens, without padding."""
    return sum(len(sample.inputs) for batch in batches for sample in batch)


class LanguageContest(Contest):
    """Both sides take the same batches in the same order, so the ratio of their times is that of tokens a second."""

    batches: list[list[language.Sample]]

    def take_batches(self, samples: list[language.Sample]) -> None:
        self.batches = language.in_groups(samples, self.workload.batch_size)
        self.timed_tokens = count_tokens(self.batches[self.workload.warmup_steps :])

    def make_recipe(self) -> command.Recipe:
        return super().make_recipe() | {"task": "language_modeling", "loader": {"shuffle": False}}

    def load_twin(self, **options: object) -> Any:
        raise NotImplementedError

    def first_losses(self) -> tuple[float, float, int]:
        """The operations are PyTorch's for the first batch, scaled to the tokens of a mean step."""
        with FlopCounterMode(display=False) as counter:
            loss = language.loss_on_scored(self.load_twin(attn_implementation="eager"), language.pad(self.batches[0]))
            loss.backward()
        scale = self.timed_tokens / self.workload.timed_steps / count_tokens(self.batches[:1])
        return self.first_loss_of_stoker(), loss.item(), round(scale * counter.get_total_flops())

    def check_run(self, folder: Path) -> None:
        tokens = sum(line["input_tokens"] for line in command.metrics(folder, scope="step")[1:])
        if tokens != self.timed_tokens:
            sys.exit(f"{self.workload.name}: Stoker was timed on {tokens} tokens, but PyTorch on {self.timed_tokens}")
