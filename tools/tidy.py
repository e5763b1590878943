"""Runs clang-tidy on every source of the build whose inputs have changed since it last passed.

Most of a run goes into walking LibTorch's headers, so sources with the same flags are joined and checked as one.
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
MOST_JOINED = 12
# The name of something that starts in the first column: a type, an alias, a function or a variable.
DEFINITION = re.compile(
    r"^(?:class (\w+)|struct (\w+)|(?!namespace|TEST)\w[^=(){}\n]*? (\w+)(?: =|[({;]))", re.MULTILINE
)


@dataclass(frozen=True)
class Source:
    path: Path
    flags: tuple[str, ...]
    stamp: Path

    @functools.cached_property
    def names(self) -> set[str]:
        return {"".join(groups) for groups in DEFINITION.findall(self.path.read_text())}

    def can_join(self, other: "Source") -> bool:
        return "-include-pch" in self.flags and self.flags == other.flags and not self.names & other.names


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


def join(sources: list[Source]) -> tuple[str, list[str]]:
    """One text, without the includes that an earlier source has, and the place that each of its lines came from."""
    lines: list[str] = []
    places = []
    for source in sources:
        included = {line for line in lines if line.startswith("#include")}
        for number, line in enumerate(source.path.read_text().splitlines(), 1):
            lines.append("" if line in included else line)
            places.append(f"{source.path}:{number}")
    return "\n".join(lines) + "\n", places


def tidy(path: Path, flags: tuple[str, ...]) -> tuple[bool, str]:
    result = subprocess.run(
        ["clang-tidy", "--quiet", path, "--", *flags], cwd=BUILD, capture_output=True, text=True, check=False
    )
    return result.returncode == 0, result.stdout or result.stderr


def check(sources: list[Source]) -> bool:
    first = sources[0]
    if len(sources) == 1:
        passed, output = tidy(first.path, first.flags)
    else:
        text, places = join(sources)
        # Beside a source, so that the same .clang-tidy applies.
        with tempfile.NamedTemporaryFile("w", dir=first.path.parent, prefix=".joined-", suffix=".cc") as joined:
            print(text, end="", file=joined, flush=True)
            passed, output = tidy(Path(joined.name), first.flags)
        if "clang-diagnostic-" in output:  # They all compile alone, so some clash after all.
            middle = len(sources) // 2
            return check(sources[:middle]) & check(sources[middle:])
        output = re.sub(rf"{re.escape(joined.name)}:(\d+)", lambda match: places[int(match[1]) - 1], output)
    if not passed:
        print(output, end="", flush=True)
        return False
    for source in sources:
        source.stamp.touch()
    return True


def grouped(sources: list[Source]) -> list[list[Source]]:
    groups: list[list[Source]] = []
    for source in sources:
        fitting = (group for group in groups if len(group) < MOST_JOINED and all(map(source.can_join, group)))
        if group := next(fitting, None):
            group.append(source)
        else:
            groups.append([source])
    return sorted(groups, key=len, reverse=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, required=True, help="where to remember what has passed")
    cache = parser.parse_args().cache
    cache.mkdir(parents=True, exist_ok=True)

    inputs = included_files()
    sources = [
        Source(
            Path(entry["file"]),
            tuple(shlex.split(entry["command"])[1:-4]),  # Without the compiler, and "-o OBJECT -c SOURCE".
            cache / fingerprint(entry["command"], inputs[BUILD / entry["output"]]),
        )
        for entry in json.loads((BUILD / "compile_commands.json").read_text())
        if own_file(entry["file"])
    ]
    changed = [source for source in sources if not source.stamp.exists()]
    print(f"clang-tidy: checking {len(changed)} of {len(sources)} files", flush=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, grouped(changed)))
    sys.exit(None if all(results) else "clang-tidy found problems")


if __name__ == "__main__":
    main()
