"""Runs the stoker command of this checkout."""

import json
import subprocess
from pathlib import Path
from typing import Any

STOKER = Path(__file__).resolve().parents[1] / "build" / "bin" / "stoker"
TOY_STOKER = STOKER.with_name("toy_stoker")  # With the tests' own components.

Recipe = dict[str, Any]


def stoker(*arguments: object, program: Path = STOKER) -> str:
    """Its standard output. A failure raises, with its standard error."""
    result = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise RuntimeError(f"stoker exited with {result.returncode}:\n{result.stderr}")
    return result.stdout


def train_arguments(recipe: Recipe, run: Path) -> list[str]:
    """Writes the recipe beside the run's folder, as JSON, which is YAML too."""
    file = run.with_suffix(".yaml")
    file.write_text(json.dumps(recipe))
    return ["train", str(file), "--out", str(run)]


def train(recipe: Recipe, run: Path, *arguments: str) -> None:
    stoker(*train_arguments(recipe, run), *arguments)


def export_start(recipe: Recipe, folder: Path) -> Path:
    """Exports the recipe's initial weights, for a twin to start from."""
    train(recipe, folder / "unstarted", "--stop-at", "0 steps")
    stoker("export", folder / "unstarted", folder / "start")
    return folder / "start"


def metrics(run: Path, **fields: object) -> list[dict[str, Any]]:
    """The lines of metrics.jsonl that have the given values."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if fields.items() <= line.items()]
