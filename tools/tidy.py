"""Runs clang-tidy on every source of the build whose inputs have changed since it last passed."""

import argparse
import functools
import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"


@functools.cache
def own_file(name: str) -> Path | None:
    """Null for a file of the environment, which the compiler's path in the command stands for, or of the build."""
    path = (BUILD / name).resolve()
    return path if path.is_relative_to(ROOT) and not path.is_relative_to(BUILD) else None


def included_files() -> dict[Path, list[Path]]:
    """For each object file, the project's files that went into it."""
    listing = subprocess.run(["ninja", "-C", BUILD, "-t", "deps"], capture_output=True, text=True, check=True).stdout
    inputs = {}
    for paragraph in filter(None, listing.split("\n\n")):
        heading, *names = paragraph.splitlines()
        inputs[BUILD / heading.split(": #deps")[0]] = sorted(filter(None, (own_file(name.strip()) for name in names)))
    return inputs


def fingerprint(command: str, inputs: list[Path]) -> str:
    """The same in any checkout with the same contents."""
    digest = hashlib.sha256(command.replace(str(ROOT), "").encode())
    for path in [ROOT / ".clang-tidy", ROOT / "tests" / ".clang-tidy", *inputs]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(source: str, stamp: Path) -> bool:
    result = subprocess.run(["clang-tidy", "--quiet", "-p", BUILD, source], capture_output=True, text=True, check=False)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, end="", flush=True)
    return result.returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where to remember what has passed")
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)

    inputs = included_files()
    stamps = {
        entry["file"]: cache / fingerprint(entry["command"], inputs[BUILD / entry["output"]])
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if own_file(entry["file"])
    }
    changed = {source: stamp for source, stamp in stamps.items() if not stamp.exists()}
    print(f"clang-tidy: checking {len(changed)} of {len(stamps)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        failures = list(pool.map(check, changed, changed.values())).count(False)
    sys.exit(f"clang-tidy: {failures} files failed" if failures else None)


if __name__ == "__main__":
    main()
