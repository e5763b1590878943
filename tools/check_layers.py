"""Checks that each layer includes only the layers before it, and that the first ones need no LibTorch."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "formats",
    "text",
    "runtime",
    "comm",
    "kernels",
    "nn",
    "data",
    "optim",
    "models",
    "tasks",
    "engine",
    "report",
    "trainer",
    "experiments",
    "cli",
]
WITHOUT_LIBTORCH = {"base", "formats", "text", "report"}
INCLUDE = re.compile(r'#include [<"](\w+)/(\w+)')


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


if __name__ == "__main__":
    sources = sorted(path for path in Path("stoker").glob("*/**/*") if path.suffix in (".h", ".cpp"))
    sys.exit("\n".join(problem for path in sources for problem in violations(path)) or None)
