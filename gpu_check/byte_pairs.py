"""Writes a byte-level BPE tokenizer of any size, and a corpus whose number of tokens is known."""

import json
import random
from itertools import count, islice, product
from pathlib import Path
from string import ascii_lowercase

END = "<|end|>"
SPACE = "Ġ"  # This is how a byte-level vocabulary spells a space.
CHAT_TEMPLATE = (
    "{% for message in messages %}{{ message.role + '\n' + message.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant\n' }}{% endif %}"
)


def byte_symbols() -> list[str]:
    """Returns the characters that stand for the 256 bytes. A byte that is not printable takes one from U+0100 on."""
    spare = count(256)
    return [chr(byte if chr(byte).isprintable() and byte != ord(" ") else next(spare)) for byte in range(256)]


def words(size: int) -> list[str]:
    """Returns a to z, aa to zz and so on. After a space, each is one token of the tokenizer with `size` tokens."""
    every = ("".join(letters) for length in count(1) for letters in product(ascii_lowercase, repeat=length))
    return list(islice(every, size - len(byte_symbols()) - 1))


def write_tokenizer(folder: Path, size: int) -> Path:
    """Writes tokenizer.json, and a tokenizer_config.json with an end token and a chat template. Returns `folder`."""
    merged = [SPACE + word for word in words(size)]
    ids = {token: number for number, token in enumerate([END, *byte_symbols(), *merged])}
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [{"id": ids[END], "content": END, "special": True, **flags}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "vocab": ids, "merges": [[token[:-1], token[-1]] for token in merged]},
    }
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": END, "chat_template": CHAT_TEMPLATE}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def write_document(file: Path, size: int, tokens: int) -> Path:
    """Writes one document of so many tokens, not counting its end token. No window of it has a boundary inside."""
    file.write_text("".join(f" {word}" for word in random.Random(0).choices(words(size), k=tokens)))
    return file
