"""llama.cpp gives Stoker's greedy answers from an exported file, and stops where Stoker does."""

import shutil
import subprocess

import gguf
import pytest
import transformers
from language_models import GPT2, INSTRUCT, chat_recipe, our_answers

from peers import command

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Peru": "Lima", "Kenya": "Nairobi"}
MAX_TOKENS = 24
STOPPED = " [end of text]\n"


def question(country):
    return f"What is the capital of {country}?"


def llama_cpp(file, prompt):
    """Returns the answer, and whether it ended at a stop token."""
    options = f"-no-cnv --temp 0 -n {MAX_TOKENS} -t 1 -c 512 --no-warmup --no-display-prompt --no-escape".split()
    options += ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]  # By default, its attention works in f16.
    arguments = ["llama-completion", "-m", file, *options, "-p", prompt]
    output = subprocess.run(arguments, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=True).stdout
    output = output.removesuffix("\n\n")
    return output.removesuffix(STOPPED).removeprefix(" "), output.endswith(STOPPED)


@pytest.mark.parametrize("name", [INSTRUCT, GPT2])
def test_a_fine_tuned_model_answers_alike(name, tmp_path):
    """GPT-2 has no template, so its file must carry the one that it was trained with."""
    chats = [
        [{"role": "user", "content": question(country)}, {"role": "assistant", "content": f"Ahoy, it is {city}!"}]
        for country, city in CAPITALS.items()
    ]
    recipe = chat_recipe(f"hf://{name}", tmp_path, chats) | {"lora": {"rank": 8}}
    recipe["optimizer"] = {"type": "adamw", "lr": 2e-3}
    recipe["train"]["duration"] = "12 steps"
    command.train(recipe, tmp_path / "run")
    command.stoker("export", tmp_path / "run", tmp_path / "gguf", "--format", "gguf", "--type", "f32")
    file = tmp_path / "gguf" / "model.gguf"

    template = gguf.GGUFReader(file).get_field("tokenizer.chat_template").contents()
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    prompts = [question("Japan"), question("Österreich"), "Write a long story about 1234 sailors."]
    answers = our_answers(tmp_path / "run", prompts, tmp_path, MAX_TOKENS)
    print(answers)
    for prompt, ours in zip(prompts, answers, strict=True):
        turn = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(turn, chat_template=template, add_generation_prompt=True, tokenize=False)
        assert llama_cpp(file, text) == (ours["text"], ours["stopped"])
    assert (answers[0]["text"], answers[0]["stopped"]) == ("Ahoy, it is Tokyo!", True)
    shutil.rmtree(tmp_path / "gguf")
