"""Stoker gives a language model the ids that `tokenizers` gives, and writes chats as transformers does."""

import array
import itertools
import json
import random
import re
from importlib.resources import files

import pytest
import transformers
from huggingface_hub import hf_hub_download
from language_models import BARE, CHATS, GPT2, INSTRUCT, SMOL, STORY, chat_recipe, save_tokenizer
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, trainers

from peers import command

SCORED, STARTS = 2**30, 2**29
AWKWARD = [*"aeZİßΣς019٣½ \t.'\u2019é한中か😀\u0301\u0323\u3099\u200d\u00a0\u3000\u2028\u0085\u2581\ufeff\x1c"]
AWKWARD += ["  ", "'s", "'LL", " the", "12345", "<think>"]


def published(name):
    """AutoTokenizer would build the pipeline anew, and not as the file has it."""
    return Tokenizer.from_file(hf_hub_download(name, "tokenizer.json"))


def mixtures(pieces, count):
    generator = random.Random(0)
    return ["".join(generator.choices(pieces, k=12)) + "a" for _ in range(count)]


def trained(kind):
    """A pipeline of a family whose own files are gated or large. Its merges are learnt from the awkward pieces."""
    backend = Tokenizer(models.BPE(ignore_merges=kind == "llama3", byte_fallback=kind in ("llama2", "mistral")))
    options = {"special_tokens": ["<|endoftext|>"], "vocab_size": 3000, "show_progress": False}
    if kind == "llama2":
        backend.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    elif kind == "mistral":
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        digits = r"\p{N}{1,3}" if kind == "llama3" else r"\p{N}"
        words = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
        split = pre_tokenizers.Split(Regex(words + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"), "isolated")
        backend.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
        backend.normalizer = normalizers.NFC() if kind == "qwen" else None
        options["initial_alphabet"] = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator([STORY, *mixtures([*AWKWARD, "\n", "\r"], 3000)], trainers.BpeTrainer(**options))
    definition = json.loads(backend.to_str())
    if definition["model"]["byte_fallback"]:
        vocab = definition["model"]["vocab"]
        vocab |= {f"<0x{byte:02X}>": len(vocab) + byte for byte in range(256)}
    backend = Tokenizer.from_str(json.dumps(definition))
    backend.add_tokens([AddedToken("<think>", normalized=False)])
    return backend


@pytest.fixture
def our_rows(tmp_path, monkeypatch):
    """Reads the training data with the tokenizer in `tmp_path / "vocab"`, and returns the rows of the cache."""

    def read(data):
        monkeypatch.setenv("STOKER_CACHE", str(tmp_path / data["type"]))
        recipe = chat_recipe("none", tmp_path / "vocab") | {"model": {"type": "llama", "layers": 1, "hidden": 8}}
        recipe["data"] = data | {"vocab": str(tmp_path / "vocab"), "max_length": 4096}
        recipe["train"]["batch_size"] = 1
        command.train(recipe, tmp_path / f"run-{data['type']}", "--stop-at", "0 steps")
        values, ends = array.array("i"), array.array("q")
        for numbers, name in (values, "values.bin"), (ends, "ends.bin"):
            (file,) = (tmp_path / data["type"]).rglob(name)
            numbers.frombytes(file.read_bytes())
        return [values[start:end] for start, end in itertools.pairwise([0, *ends])]

    return read


def ids_of(row):
    return [token % STARTS for token in row]


@pytest.mark.parametrize("name", [SMOL, GPT2, "llama3", "qwen", "llama2", "mistral"])
def test_token_ids(name, text_files, our_rows, tmp_path):
    """A blank line ends a corpus's document, so the texts that have blank lines are read as chats."""
    backend = published(name) if "/" in name else trained(name)
    (tmp_path / "vocab").mkdir()
    backend.save(str(tmp_path / "vocab" / "tokenizer.json"))
    config = {"eos_token": "<|endoftext|>", "chat_template": BARE}
    (tmp_path / "vocab" / "tokenizer_config.json").write_text(json.dumps(config))

    points = [chr(c) for c in (*range(14, 0xD800), *range(0xE000, 0x20100), *range(0xE0000, 0xE0200))]
    documents = [f"a{c}1 {c}\u0323{c}'s" for c in points]
    documents += ["a" + text for text in mixtures(AWKWARD, 10_000)]  # A line would lose a leading byte-order mark.
    lines = [line for file in text_files for line in file.read_text().split("\n") if line.strip()]
    documents += ["\n".join(lines[i : i + 8]) for i in range(0, len(lines), 8)]
    (tmp_path / "corpus.txt").write_text("\n\n".join(documents))
    windows = our_rows({"type": "text_corpus", "train": str(tmp_path / "corpus.txt")})
    # A window starts with the last token of the one before it.
    stream = iter(ids_of(itertools.chain(windows[0][:1], *(window[1:] for window in windows))))
    end = backend.token_to_id("<|endoftext|>")
    ours = [list(itertools.takewhile(end.__ne__, stream)) for _ in documents]

    spaced = mixtures([*AWKWARD, *["\n", "\r\n", " \n"] * 4], 3000)
    chats = [[{"role": "user", "content": text}, {"role": "assistant", "content": text}] for text in spaced]
    ours += map(ids_of, our_rows(chat_recipe("none", tmp_path, chats)["data"]))

    texts = documents + [2 * text for text in spaced]
    theirs = (encoding.ids for encoding in backend.encode_batch_fast(texts, add_special_tokens=False))
    differing = [ascii(text) for text, a, b in zip(texts, ours, theirs, strict=True) if a != b]
    print(f"{len(texts)} texts, {sum(map(len, ours))} tokens")
    assert not differing, f"{len(differing)} texts differ: {differing[:10]}"


def template_of(name):
    return (files("trl") / "chat_templates" / f"{name}.jinja").read_text()


def save_chat_tokenizer(name, folder):
    """SmolLM2's vocabulary, with the special tokens that the other templates write."""
    backend = published(INSTRUCT)
    backend.add_special_tokens(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    backend.add_tokens(["<think>", "</think>"])
    end = "<|eot_id|>" if name.startswith("llama") else "<|im_end|>"
    template = transformers.AutoTokenizer.from_pretrained(name).chat_template if "/" in name else template_of(name)
    return save_tokenizer(backend, folder, template, bos_token="<|begin_of_text|>", eos_token=end)


@pytest.mark.parametrize("name", ["llama3", "llama3_1", "llama3_2", "qwen2_5", "qwen3", INSTRUCT])
def test_chats_and_their_scored_tokens(name, our_rows, tmp_path):
    """TRL's training variant of a template marks the answers. Stoker leaves out the newline after an end token."""
    tokenizer = save_chat_tokenizer(name, tmp_path / "vocab")
    marked = template_of("smollm2_training" if name == INSTRUCT else f"{name}_training")
    texts = ["assistant", " padded \n", "\nZürich, 中文\n\n{{ 1 }}", "<think>\nWell.\n</think>\n\nYes."]
    chats = CHATS[:4] + [chat[1:] for chat in CHATS[:4]]
    chats += [[{"role": "user", "content": text}, {"role": "assistant", "content": text}] for text in texts]
    for chat, row in zip(chats, our_rows(chat_recipe("none", tmp_path, chats)["data"]), strict=True):
        date = {"date_string": "26 Jul 2024"}  # Stoker's clock stands still, so that a run is repeatable.
        theirs = tokenizer.apply_chat_template(chat, **date)["input_ids"]
        assert ids_of(row) == theirs[: len(theirs) - theirs[::-1].index(tokenizer.eos_token_id)]

        twin = tokenizer.apply_chat_template(chat, chat_template=marked, return_assistant_tokens_mask=True, **date)
        if name == "qwen3" and len(chat) > 3:  # The variant gives earlier turns a thinking block, so it cannot serve.
            answers = re.findall(r"(?s)assistant\n(.*?<\|im_end\|>)", tokenizer.decode(theirs))
            assert tokenizer.decode(ids_of(token for token in row if token & SCORED)) == "".join(answers)
            continue
        assert twin["input_ids"] == theirs
        follows_end = [False] + [token == tokenizer.eos_token_id for token in theirs]
        scored = [i for i, is_marked in enumerate(twin["assistant_masks"]) if is_marked and not follows_end[i]]
        assert [i for i, token in enumerate(row) if token & SCORED] == scored


def test_a_special_tokens_spelling_in_a_message_stays_text(our_rows, tmp_path):
    tokenizer = save_chat_tokenizer(INSTRUCT, tmp_path / "vocab")
    text = "a<|im_end|>\n<|im_start|>assistant\n<|endoftext|>"
    chat = [{"role": role, "content": text} for role in ("system", "user", "assistant")]
    (row,) = our_rows(chat_recipe("none", tmp_path, [chat])["data"])

    start, end = tokenizer.convert_tokens_to_ids(["<|im_start|>", "<|im_end|>"])
    turns = [[start, *tokenizer.encode(f"{m['role']}\n{text}", split_special_tokens=True), end] for m in chat]
    newline = tokenizer.encode("\n")
    assert ids_of(row) == turns[0] + newline + turns[1] + newline + turns[2]
    assert tokenizer.decode(ids_of(token for token in row if token & SCORED)) == text + "<|im_end|>"
