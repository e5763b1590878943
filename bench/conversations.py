"""The two sets of conversations, or generated ones of about their lengths."""

import random
from pathlib import Path

from peers import language

# Each of these is one token, so a generated text has as many tokens as words.
WORDS = ["the", "of", "and", "water", "house", "time", "people", "small", "make", "three", "light", "work", "number"]


def draw_text(generator: random.Random, usual_length: int) -> str:
    return " ".join(generator.choices(WORDS, k=max(1, round(usual_length * generator.lognormvariate(0, 0.4)))))


def instructions(folder: Path | None, scratch: Path) -> Path:
    """Returns a folder with train.json and test.json, whose rows have an instruction, an input and an output."""
    if folder:
        return folder.resolve()
    generator = random.Random(0)
    for name, count in ("train.json", 1000), ("test.json", 100):
        texts = [(draw_text(generator, 13), draw_text(generator, 11)) for _ in range(count)]
        language.write_rows(scratch / name, [{"instruction": a, "input": "", "output": b} for a, b in texts])
    return scratch


def gsm8k(folder: Path | None, scratch: Path) -> Path:
    """Returns a folder with train.jsonl, whose rows have a question and an answer."""
    if folder:
        return folder.resolve()
    generator = random.Random(0)
    rows = [{"question": draw_text(generator, 56), "answer": draw_text(generator, 112)} for _ in range(1000)]
    language.write_rows(scratch / "train.jsonl", rows)
    return scratch
