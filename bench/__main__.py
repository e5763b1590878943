"""Times Stoker and PyTorch in turn on the same model, batch and threads. Use a quiet machine."""

import argparse
import os
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import torch

from bench import (
    chat_finetune,
    conversations,
    everyday,
    exported,
    generation,
    growth,
    network,
    pictures,
    studies,
    table,
)
from bench.bert import BertContest
from bench.everyday_jobs import JOBS
from bench.llama import LlamaContest
from bench.lora import LoraContest
from bench.measure import Contest, Settings, peak_flops
from bench.photos import PhotoContest
from bench.translation import TranslationContest
from bench.vit import VitContest
from bench.workloads import FULL_RUN, HELD_OUT, LONG_SEQUENCES, ROWS, WORKLOADS
from peers import cifar
from peers.architectures import ARCHITECTURES, TUNED_ON

STUDIES = ["scaling", "split", "bf16", "recompute", "thor", "loader", "growth", "full-run"]
STUDIES += ["generation", "long-sequences", "sequence", "many-ranks", "delay", "chat-finetune", "stock", *JOBS]
# Nearly every batch has another shape, and each shape has its own buffers and compiled products.
SMALL_TRANSLATION = ["model={layers: 1, hidden: 128}", "train.batch_size=300 tokens", "loader.shuffle=true"]
HELD_TO_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    names = [*WORKLOADS, "held-out", *STUDIES, *ARCHITECTURES, "exported", "exported-held-out"]
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(names)}; by default the first {len(ROWS)}")
    parser.add_argument("--data", type=Path, help="the folder of CIFAR-10's binary files; by default, generated ones")
    parser.add_argument("--multi30k", type=Path, help="the folder of Multi30k's files; by default, generated ones")
    parser.add_argument("--instructions", type=Path, help="has train.json and test.json; by default, generated ones")
    parser.add_argument("--gsm8k", type=Path, help="the folder of GSM8K's train.jsonl; by default, a generated one")
    parser.add_argument("--sets", type=Path, help="has the folders banking77, go_emotions, wnut17 and cifar-10-jpeg")
    parser.add_argument("--duration", help='shorten the study chat-finetune, as in "2 steps"')
    parser.add_argument("--style", choices=table.TUNED_STYLES, help="of tuned PyTorch; by default, a trial decides")
    parser.add_argument("--tuned-only", action="store_true", help="leave out PyTorch as a tutorial writes it")
    parser.add_argument("--fine-tune", type=Path, metavar="FOLDER", help="only fine-tune, on its train and test")
    parser.add_argument("--precision", choices=["fp32", "bf16", "int16", "fastest"], default="fp32")
    parser.add_argument("--ranks", type=int, help="share each row's batch and threads among so many, against DDP")
    parser.add_argument("--avx2", action="store_true", help="hold both sides to AVX2")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(names):
        parser.error(f"there is no benchmark {', '.join(unknown)}; choose from {', '.join(names)}")
    if set(arguments.names) & set(JOBS) and not arguments.sets:
        parser.error("the everyday jobs need real data; give its folder with --sets")
    if "held-out" in arguments.names:
        arguments.names += [workload.name for workload in HELD_OUT]
    arguments.names += [
        name for name in ARCHITECTURES if ("exported" if name in TUNED_ON else "exported-held-out") in arguments.names
    ]
    arguments.names = arguments.names or [workload.name for workload in ROWS]
    return arguments


def run_study(
    name: str, contest: Callable[..., Contest], settings: Settings, arguments: argparse.Namespace
) -> list[str]:
    rounds = arguments.rounds
    match name:
        case "scaling":
            return [studies.measure_scaling(contest(row), rounds) for row in ("resnet18-cifar", "bert")]
        case "split":
            return [studies.measure_split(contest("bert"), rounds)]
        case "sequence":
            return [studies.measure_sequence(LlamaContest(LONG_SEQUENCES, settings, 8192), rounds)]
        case "many-ranks":
            return network.measure_many_ranks(contest("lenet"))
        case "delay":
            return [network.measure_delay(contest("bert", 2), rounds)]
        case "bf16":
            return [studies.measure_bf16(contest("resnet18-cifar"), rounds)]
        case "recompute":
            return [studies.measure_recompute(contest("resnet18-cifar"), rounds)]
        case "stock":
            return [exported.measure_stock(contest("resnet18-cifar"), rounds)]
        case "thor":
            return [studies.measure_thor(contest("resnet18-cifar"), rounds)]
        case "loader":
            place = settings.scratch, settings.threads
            return [pictures.measure_loader(*place, rounds), pictures.measure_growth(*place)]
        case "growth":
            lenet, translation = contest("lenet"), contest("translation")
            return [
                growth.with_batch(contest("resnet18")),
                growth.with_data(lenet),
                growth.with_steps(lenet, 1000),
                growth.with_steps(translation, 100, *SMALL_TRANSLATION),
            ]
        case "generation":
            return generation.measure(settings, rounds)
        case "long-sequences":
            return [growth.with_length(settings, rounds)]
        case "chat-finetune":
            data = conversations.instructions(arguments.instructions, settings.scratch)
            return [chat_finetune.compare(data, settings, arguments.duration)]
        case job if job in JOBS:
            return [everyday.compare(job, arguments.sets.resolve(), settings)]
        case _:
            return [studies.compare_full_run(contest(FULL_RUN.name))]


def main() -> None:
    arguments = parse_arguments()
    if arguments.avx2:
        os.environ.update(HELD_TO_AVX2)
    torch.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as scratch:
        settings = Settings(arguments.threads, arguments.precision, Path(scratch))
        if arguments.fine_tune:
            print(pictures.compare_fine_tuning(arguments.fine_tune, settings.scratch, settings.threads))
            return
        data = arguments.data.resolve() if arguments.data else cifar.write_stand_in(Path(scratch, "data"), 10_000)

        def contest(name: str, ranks: int | None = None) -> Contest:
            workload = replace(WORKLOADS[name], ranks=ranks or WORKLOADS[name].ranks)
            if name == "translation":
                return TranslationContest(workload, arguments.multi30k, settings)
            if name == "bert":
                return BertContest(workload, settings)
            if name == "vit":
                return VitContest(workload, data, settings)
            if name == "llama":
                return LlamaContest(workload, settings)
            if name == "lora":
                folder = conversations.instructions(arguments.instructions, settings.scratch)
                return LoraContest(workload, folder / "train.json", settings)
            if name == "lora-long":
                folder = conversations.gsm8k(arguments.gsm8k, settings.scratch)
                return LoraContest(workload, folder / "train.jsonl", settings, prompt="question", completion="answer")
            return PhotoContest(workload, settings) if workload.side else Contest(workload, data, settings)

        if chosen := [name for name in arguments.names if name in WORKLOADS]:
            peak = peak_flops()
            rows = [
                table.measure_row(
                    contest(name, arguments.ranks), arguments.rounds, peak, arguments.style, arguments.tuned_only
                )
                for name in chosen
            ]
            against = f"PyTorch {torch.__version__} in {settings.peer_precision}"
            print(f"One {settings.precision} step on {settings.threads} threads, against {against}.")
            print(f"Medians of {arguments.rounds} rounds, with the range. The fp32 peak is {peak / 1e9:.0f} GFLOP/s.")
            print("Memory is the peak resident size of the largest process, for Stoker / tuned PyTorch.\n")
            table.print_table([list(rows[0]), *(list(row.values()) for row in rows)])
        if networks := [name for name in arguments.names if name in ARCHITECTURES]:
            print(exported.measure(networks, settings, arguments.rounds, arguments.style))
        for name in arguments.names:
            if name in STUDIES:
                print(*run_study(name, contest, settings, arguments), sep="\n", flush=True)


if __name__ == "__main__":
    main()
