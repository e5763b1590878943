"""The speed of one long greedy answer from SmolLM2-135M-Instruct, against llama.cpp on Stoker's GGUF export."""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.measure import Sample, Settings, ratio, run
from peers import command, language

PROMPT = "Write a very long and detailed essay on the history of the Roman Empire, from its founding to its fall."
FEWEST_TOKENS, TIMED_TOKENS = 16, 512


def physical_cores() -> list[int]:
    """Returns one CPU of each core that this process may use."""
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    return sorted({Path(siblings.format(cpu)).read_text(): cpu for cpu in os.sched_getaffinity(0)}.values())


def run_on_cores(threads: int, *arguments: object) -> tuple[str, int]:
    """`stoker predict` takes a thread for each core that it may use, so both sides are held to the same cores."""
    cores = ",".join(map(str, physical_cores()[:threads]))
    return run(["taskset", "--cpu-list", cores, *map(str, arguments)])


def time_answer(model: str, prompt: Path, tokens: int, threads: int) -> tuple[float, int]:
    """Returns the seconds and the peak resident memory of a whole command."""
    options = ["--max-tokens", tokens, "--device", "cpu", "--json"]
    start = time.perf_counter()
    output, peak = run_on_cores(threads, command.STOKER, "predict", model, prompt, *options)
    seconds = time.perf_counter() - start
    if (written := json.loads(output)["tokens"]) != tokens:
        sys.exit(f"generation: the answer ended after {written} of {tokens} tokens")
    return seconds, peak


def time_stoker(model: str, prompt: Path, threads: int) -> Sample:
    """A step is one token. The difference between two commands leaves out the loading and the prompt."""
    short, _ = time_answer(model, prompt, FEWEST_TOKENS, threads)
    long, peak = time_answer(model, prompt, FEWEST_TOKENS + TIMED_TOKENS, threads)
    if long <= short:
        sys.exit("generation: the long answer took no longer than the short one; use a quiet machine")
    return Sample((long - short) / TIMED_TOKENS, peak)


def time_llama_cpp(file: Path, depth: int, threads: int, flash_attention: int) -> Sample:
    """The cache holds `depth` tokens before the timing begins."""
    options = ["-p", 0, "-n", TIMED_TOKENS, "-d", depth, "-t", threads, "-fa", flash_attention, "-ngl", 0, "-r", 1]
    output, peak = run_on_cores(threads, "llama-bench", "-m", file, *options, "-o", "json")
    return Sample(1 / json.loads(output)[0]["avg_ts"], peak)


def describe(samples: list[Sample]) -> str:
    speed = 1 / median(sample.step_seconds for sample in samples)
    return f"{speed:.1f} tokens a second in {median(sample.peak_resident_bytes for sample in samples) / 1e6:.0f} MB"


def compare(model: str, file: Path, prompt: Path, depth: int, threads: int, rounds: int) -> str:
    """llama.cpp's two kinds of attention meet once, and only the faster goes on."""
    time_answer(model, prompt, 1, threads)  # This brings the files into the page cache.
    flash = min((0, 1), key=lambda flash: time_llama_cpp(file, depth, threads, flash).step_seconds)
    pairs = [(time_stoker(model, prompt, threads), time_llama_cpp(file, depth, threads, flash)) for _ in range(rounds)]
    ours, theirs = map(list, zip(*pairs, strict=True))
    return (
        f"{describe(ours)}, against {describe(theirs)} in llama.cpp "
        f"{'with' if flash else 'without'} flash attention: {ratio(theirs, ours)} the speed"
    )


def measure(settings: Settings, rounds: int) -> list[str]:
    """The exports are of a run that took no step, so they have the weights of the hub's file, which is in bf16."""
    if not shutil.which("llama-bench"):
        sys.exit("generation needs llama-bench, from llama.cpp, on the PATH")
    if settings.threads > (cores := len(physical_cores())):
        sys.exit(f"generation needs a physical core for each thread; add --threads {cores}")
    folder = Path(tempfile.mkdtemp(dir=settings.scratch))
    prompt, unstarted = folder / "prompt.txt", folder / "unstarted"
    prompt.write_text(PROMPT)
    rows = language.write_rows(folder / "rows.jsonl", 10 * [{"instruction": PROMPT, "input": "", "output": "No."}])
    depth = language.read_samples(rows)[0].prompt_length + FEWEST_TOKENS
    command.stoker("train", "chat-finetune", f"data.train={rows}", "--stop-at", "0 steps", "--out", unstarted)
    command.stoker("export", unstarted, folder / "export", "--type", "f32")
    lines = []
    for kind, model in ("f32", str(folder / "export")), ("bf16", f"hf://{language.CHAT_MODEL}"):
        command.stoker("export", unstarted, folder / kind, "--format", "gguf", "--type", kind)
        result = compare(model, folder / kind / "model.gguf", prompt, depth, settings.threads, rounds)
        lines.append(f"generation with {kind} weights on {settings.threads} threads: {result}")
    return lines
