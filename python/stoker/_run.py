"""Training from a recipe, and what can be done with the run afterwards."""

import html
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from stoker._errors import InputError
from stoker._process import Log, call

Location = str | os.PathLike[str]
Record = dict[str, Any]


def flags(**values: object) -> list[str]:
    return [f"--{name.replace('_', '-')}={value}" for name, value in values.items() if value is not None]


def assignments(overrides: Mapping[str, object]) -> list[str]:
    return [f"{key}={json.dumps(value, default=os.fspath, ensure_ascii=False)}" for key, value in overrides.items()]


def records_in(lines: str) -> list[Record]:
    """The last piece is empty, or a line that a run is still writing."""
    return [json.loads(line) for line in lines.split("\n")[:-1]]


class Run:
    """A run's folder. In a notebook, it is displayed as its report."""

    def __init__(self, folder: Location) -> None:
        self.folder = Path(folder).expanduser().absolute()
        if not (self.folder / "run.json").is_file():
            raise InputError(f"{self.folder} is not a run folder; give the folder that training printed")

    def __repr__(self) -> str:
        return f"stoker.Run({str(self.folder)!r})"

    def _repr_html_(self) -> str | None:
        report = self.folder / "report.html"
        if not report.exists():
            return None
        page = html.escape(report.read_text(encoding="utf-8"))
        return (
            f'<iframe srcdoc="{page}" sandbox="allow-scripts" style="width: 100%; height: 640px; border: 0"></iframe>'
        )

    @property
    def metrics(self) -> list[Record]:
        """The lines of metrics.jsonl. `pandas.DataFrame(run.metrics)` makes a table of them."""
        return records_in((self.folder / "metrics.jsonl").read_text(encoding="utf-8"))

    def evaluate(self, data: Any = None, *, split: str | None = None, checkpoint: str | None = None) -> Record:
        """Returns the metrics on a split, or on other labelled `data`: a path, or samples as `fit` takes them."""
        with tempfile.TemporaryDirectory() as scratch:
            if data is not None and not isinstance(data, str | os.PathLike):
                data = self._save_tensors(data, Path(scratch), with_targets=True)
            result: Record = json.loads(
                call(["eval", self.folder, "--json", *flags(data=data, split=split, checkpoint=checkpoint)])
            )
        return result

    def predict(self, inputs: Any, **options: object) -> Any:
        """Applies the trained model. `options` are the flags of `stoker predict`, such as `top_k=3`.

        For texts, pairs of texts or the paths of pictures, it returns a record for each. For a run on tensors, it takes
        a batch as the module does, and returns the module's output, or a tuple if there are several.
        """
        command = ["predict", self.folder, *flags(**options)]
        with tempfile.TemporaryDirectory() as scratch:
            if "tensors" in self._schema():
                from stoker._samples import load_outputs

                outputs = Path(scratch, "outputs.safetensors")
                call([*command, self._save_tensors(inputs, Path(scratch), with_targets=False), "--out", outputs])
                return load_outputs(outputs)
            items = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
            return records_in(call([*command, "--json", *self._as_files(items, Path(scratch))])) if items else []

    def export(
        self, folder: Location, *, format: str | None = None, type: str | None = None, checkpoint: str | None = None
    ) -> Path:
        """Writes the weights for other programs, as `stoker export` does, and returns the folder."""
        target = Path(folder).expanduser().absolute()
        call(["export", self.folder, target, *flags(format=format, type=type, checkpoint=checkpoint)])
        return target

    def _schema(self) -> Record:
        for state in self.folder.glob("checkpoints/[!.]*/state.json"):
            schema: Record = json.loads(state.read_text(encoding="utf-8"))["schema"]
            return schema
        raise InputError(f"{self.folder} has no checkpoint; train it without checkpoint.every=never")

    def _save_tensors(self, data: Any, scratch: Path, with_targets: bool) -> Path:
        from stoker._samples import save_like

        if "tensors" not in (schema := self._schema()):
            raise InputError(f"{self.folder} was not trained on tensors; give the path of its kind of data")
        names = [column["name"] for column in schema["tensors"]]
        file = scratch / "samples.safetensors"
        save_like(data, names if with_targets else names[: len(names) - schema["targets"]], file)
        return file

    def _as_files(self, items: Sequence[Any], scratch: Path) -> list[object]:
        if self._schema().get("kind") == "images":
            return [Path(item).expanduser().absolute() for item in items]
        rows = [
            {"text": item} if isinstance(item, str) else dict(zip(("text", "second"), item, strict=True))
            for item in items
        ]
        table = scratch / "inputs.jsonl"
        table.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return [table, *(f"--text={column}" for column in rows[0])]


def train(
    recipe: Location | Mapping[str, object],
    overrides: Mapping[str, object] | None = None,
    *,
    out: Location | None = None,
    fresh: bool = False,
    stop_at: str | None = None,
    quiet: bool = False,
) -> Run:
    """Runs `stoker train`, which continues a run that was stopped or killed.

    `recipe` is a file, a run, the name of a built-in recipe, or a dict with a recipe's keys. `overrides` has dotted
    keys, as in `{"optimizer.lr": 0.01}`.
    """
    with tempfile.TemporaryDirectory() as scratch:
        settings = assignments(overrides or {})
        if isinstance(recipe, Mapping):
            # As overrides, the recipe's paths start from the current folder.
            empty = Path(scratch, "run.yaml")
            empty.write_text(json.dumps({"extends": recipe.get("extends")}))
            settings[:0] = assignments({key: value for key, value in recipe.items() if key != "extends"})
            recipe = empty
        output = call(["train", recipe, *settings, *flags(out=out, stop_at=stop_at), *["--fresh"] * fresh], quiet)
    folder, _, summary = output.partition("\n")
    Log(quiet).add(summary.rstrip())
    return Run(folder if out is None else out)
