"""Checks that each layer includes only the layers before it, that the first ones need no LibTorch, and that the generic
layers include no concrete model, task or optimizer."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "config",
    "formats",
    "text",
    "runtime",
    "comm",
    "kernels",
    "nn",
    "graph",
    "data",
    "optim",
    "models",
    "generation",
    "tasks",
    "parallel",
    "engine",
    "report",
    "checkpoint",
    "hooks",
    "recipe",
    "planner",
    "trainer",
    "inference",
    "experiments",
    "cli",
]
WITHOUT_LIBTORCH = {"base", "config", "formats", "text", "report"}
INCLUDE = re.compile(r'#include [<"](\w+)/(\w+)')

# These layers work with any component, so of models/, tasks/ and optim/ they may include only the interfaces.
GENERIC = {"parallel", "engine", "report", "checkpoint", "hooks", "recipe", "planner", "trainer"}
LIST_OF_BUILTINS = Path("stoker/trainer/builtins.cpp")
COMPONENT_INCLUDE = re.compile(r'#include "stoker/((?:models|tasks|optim)/[\w/]+)\.h"')
INTERFACES = {
    "models/auto_model",
    "models/checkpoint_adapter",
    "models/import",
    "models/lora",
    "models/model",
    "optim/loss_scale",
    "optim/optimizer",
    "optim/parameter_store",
    "optim/schedule",
    "optim/schedules",
    "tasks/evaluator",
    "tasks/task",
    "tasks/whole_batch_task",
}


def violations(path: Path) -> Iterator[str]:
    layer = path.parts[1]
    if layer not in LAYERS:
        yield f"{path}: {layer} is not a layer; add it to {__file__} and docs/architecture.md"
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        if not (match := INCLUDE.match(line)):
            continue
        library, folder = match.groups()
        if library == "stoker" and folder not in LAYERS[: LAYERS.index(layer) + 1]:
            yield f"{path}:{number}: {layer} may not include {folder}, which comes after it"
        if library in ("torch", "ATen", "c10") and layer in WITHOUT_LIBTORCH:
            yield f"{path}:{number}: {layer} may not include LibTorch"
        component = COMPONENT_INCLUDE.match(line)
        if component and component[1] not in INTERFACES and layer in GENERIC and path != LIST_OF_BUILTINS:
            yield f"{path}:{number}: {layer} may not include {component[1]}, which is a concrete component"


if __name__ == "__main__":
    sources = sorted(path for path in Path("stoker").glob("*/**/*") if path.suffix in (".h", ".cpp"))
    sys.exit("\n".join(problem for path in sources for problem in violations(path)) or None)
