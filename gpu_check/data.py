"""Writes seeded data sets in the formats that Stoker reads."""

import json
import random
import struct
from collections.abc import Iterable
from pathlib import Path

from gpu_check import byte_pairs

SMALL_VOCABULARY = 101  # An odd size needs padding in a tuned kernel, and splits unevenly between ranks.
SMALL_BYTE_VOCABULARY = 301
CLASSES = 10


def write_lines(file: Path, lines: Iterable[str]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(f"{line}\n" for line in lines))


def words(vocabulary: int) -> list[str]:
    """Returns words that are one token each in both kinds of vocabulary, which have at most 5 special tokens."""
    return [f"w{number}" for number in range(vocabulary - 5)]


def write_word_pieces(file: Path, size: int) -> None:
    write_lines(file, ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words(size)])


def write_sentence_pieces(file: Path, size: int) -> None:
    """Writes a SentencePiece model, which is a protocol buffer with a text and a type for each piece."""
    normal, unknown, control = 1, 2, 3
    pieces = [("<pad>", control), ("</s>", control), ("<unk>", unknown), ("▁", normal), (".", normal)]
    pieces += [(f"▁{word}", normal) for word in words(size)]

    def first_field(content: bytes) -> bytes:
        return bytes([0x0A, len(content)]) + content

    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"".join(first_field(first_field(text.encode()) + bytes([0x18, kind])) for text, kind in pieces))


def write_cifar(folder: Path, images_per_file: int) -> None:
    """Writes random images in CIFAR-10's binary layout."""
    generator = random.Random(0)
    folder.mkdir(parents=True, exist_ok=True)
    for name in [*(f"data_batch_{number}.bin" for number in range(1, 6)), "test_batch.bin"]:
        records = (bytes([generator.randrange(CLASSES)]) + generator.randbytes(3072) for _ in range(images_per_file))
        (folder / name).write_bytes(b"".join(records))


def write_pictures(folder: Path, count: int, side: int = 32) -> None:
    """Writes random BMP files. `side` must be a multiple of 4, so that the rows need no padding."""
    generator, size = random.Random(0), 3 * side * side
    header = struct.pack("<2sI4xIIiiHH24x", b"BM", 54 + size, 54, 40, side, side, 1, 24)
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (folder / f"{number}.bmp").write_bytes(header + generator.randbytes(size))


class Sentences:
    """Draws sentences from a vocabulary's words."""

    def __init__(self, vocabulary: int) -> None:
        self._generator, self._words = random.Random(0), words(vocabulary)

    def between(self, shortest: int, longest: int) -> str:
        return self.of(self._generator.randint(shortest, longest))

    def of(self, length: int) -> str:
        return " ".join(self._generator.choices(self._words, k=length))


def write_conversations(folder: Path) -> None:
    """Writes a tokenizer, chats of one or two turns that all begin with one system message, and preferences."""
    byte_pairs.write_tokenizer(folder / "tokenizer", SMALL_BYTE_VOCABULARY)
    text = Sentences(SMALL_VOCABULARY)
    system = {"role": "system", "content": text.of(4)}

    def chat(turns: int) -> str:
        messages = [{"role": role, "content": text.between(1, 4)} for role in turns * ["user", "assistant"]]
        return json.dumps({"messages": [system, *messages]})

    def preference() -> str:
        return json.dumps({column: text.between(2, 6) for column in ("prompt", "chosen", "rejected")})

    for split, count in ("train", 200), ("eval", 13):
        write_lines(folder / f"{split}.chat.jsonl", (chat(1 + number % 2) for number in range(count)))
        write_lines(folder / f"{split}.preferences.jsonl", (preference() for _ in range(count)))


def write_small_sets(folder: Path) -> None:
    """Writes the data of the tiny models. The texts have uneven lengths."""
    write_cifar(folder / "cifar", 40)
    write_pictures(folder / "pictures", 5)
    write_word_pieces(folder / "vocab.txt", SMALL_VOCABULARY)
    write_sentence_pieces(folder / "pieces.model", SMALL_VOCABULARY)
    text = Sentences(SMALL_VOCABULARY)
    write_lines(folder / "inputs.txt", (text.between(2, 9) for _ in range(5)))
    for split, count in ("train", 200), ("eval", 13):
        write_lines(folder / f"{split}.txt", (f"{text.between(2, 14)}\n{text.between(2, 14)}\n" for _ in range(count)))
        rows = (f"{text.between(2, 20)},{'abbc'[number % 4]}" for number in range(count))
        write_lines(folder / f"{split}.csv", ["text,label", *rows])
        rows = (f"{text.between(2, 9)},{text.between(2, 9)},{('a', 'a|b', 'c')[n % 3]},{n % 7}" for n in range(count))
        write_lines(folder / f"{split}.wide.csv", ["text,match,kinds,size", *rows])
        write_lines(
            folder / f"{split}.images.csv", ["file,size", *(f"pictures/{n % 5}.bmp,{n % 7}" for n in range(count))]
        )
        tagged = (f"{text.of(1)} B-a\n{text.of(1)} I-a\n" + n % 4 * f"{text.of(1)} O\n" for n in range(count))
        write_lines(folder / f"{split}.conll", tagged)
        for side in "source", "target":
            write_lines(folder / f"{split}.{side}", (text.between(2, 14) for _ in range(count)))
    write_conversations(folder)
