"""Runs clang-tidy on every source of the build whose inputs have changed since it last passed.

A unity source is checked as the joined text of the files that it includes, because some checks skip included files.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
UNITY_INCLUDE = re.compile(r'^#include "(.+\.cpp)"$', re.MULTILINE)


@dataclass(frozen=True)
class Unit:
    """The sources that one compiler command builds."""

    paths: list[Path]
    flags: tuple[str, ...]
    stamp: Path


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


def join(paths: list[Path]) -> tuple[str, list[str]]:
    """One text, without the includes that an earlier source has, and the place that each of its lines came from."""
    lines: list[str] = []
    places = []
    for path in paths:
        included = {line for line in lines if line.startswith("#include")}
        for number, line in enumerate(path.read_text().splitlines(), 1):
            lines.append("" if line in included else line)
            places.append(f"{path}:{number}")
    return "\n".join(lines) + "\n", places


def tidy(path: Path, flags: tuple[str, ...]) -> tuple[bool, str]:
    result = subprocess.run(
        ["clang-tidy", "--quiet", path, "--", *flags], cwd=BUILD, capture_output=True, text=True, check=False
    )
    return result.returncode == 0, result.stdout or result.stderr


def check(unit: Unit) -> bool:
    if len(unit.paths) == 1:
        passed, output = tidy(unit.paths[0], unit.flags)
    else:
        text, places = join(unit.paths)
        # Next to a source, so that the same .clang-tidy applies.
        with tempfile.NamedTemporaryFile("w", dir=unit.paths[0].parent, prefix=".joined-", suffix=".cc") as joined:
            print(text, end="", file=joined, flush=True)
            passed, output = tidy(Path(joined.name), unit.flags)
        output = re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda match: places[int(match[1]) - 1], output)
    if passed:
        unit.stamp.touch()
    else:
        print(output, end="", flush=True)
    return passed


def flags_of(command: str) -> tuple[str, ...]:
    """Leaves out the compiler, "-o OBJECT -c SOURCE" and the precompiled header, whose source is included instead.

    The compiler cache may have taken that header from another checkout, whose paths it then contains.
    """
    return tuple(shlex.split(re.sub(r" -Xclang -include-pch -Xclang \S+", "", command))[1:-4])


def sources_of(file: Path) -> list[Path]:
    """The project's sources in a file that the build compiles. Other generated files have none."""
    if own_file(str(file)):
        return [file]
    return [ROOT / name for name in UNITY_INCLUDE.findall(file.read_text())] if file.parent.name == "unity" else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where to remember what has passed")
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)

    inputs = included_files()
    units = [
        Unit(
            paths,
            flags_of(entry["command"]),
            cache / fingerprint(entry["command"], inputs[BUILD / entry["output"]]),
        )
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if (paths := sources_of(Path(entry["file"])))
    ]
    changed = sorted((unit for unit in units if not unit.stamp.exists()), key=lambda unit: -len(unit.paths))
    print(f"clang-tidy: checking {len(changed)} of {len(units)} translation units", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, changed))
    sys.exit(None if all(results) else "clang-tidy found problems")


if __name__ == "__main__":
    main()
