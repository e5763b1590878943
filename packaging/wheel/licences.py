"""Finds the licences of the conda packages that a wheel bundles.

conda does not install licences. As a script, this copies them from its package cache into the current environment.
"""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

TOOLS = Path(sys.prefix)
STORE = TOOLS / "share" / "package-licences"
# These are compiled into Stoker's own library.
HEADER_ONLY = {"cli11", "nlohmann_json"}


def installed_packages() -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in sorted(TOOLS.glob("conda-meta/*.json"))]


def collect() -> None:
    for package in installed_packages():
        source = Path(package["extracted_package_dir"], "info", "licenses")
        if source.is_dir():
            shutil.copytree(source, STORE / package["name"], dirs_exist_ok=True)


def add(libraries: Path, target: Path) -> None:
    """Copies the licence of each library in the folder `libraries` to `target`, and writes a list of them there."""
    packages = {package["name"]: package for package in installed_packages()}
    owners = {file: name for name, package in packages.items() for file in package["files"]}
    # auditwheel has put a hash into each name, as in libfmt-0123abcd.so.12.
    bundled = {owners["lib/" + re.sub(r"-[0-9a-f]{8}(?=\.)", "", path.name)] for path in libraries.iterdir()}
    lines = ["This wheel contains these packages from conda-forge, whose recipes name their sources."]
    for name in sorted(bundled | HEADER_ONLY):
        if not (STORE / name).is_dir():
            sys.exit(f"the conda package {name} has no licence file, so the wheel cannot bundle it")
        shutil.copytree(STORE / name, target / name)
        lines.append("{name} {version} ({build}): {license}".format_map(packages[name]))
    (target / "README.txt").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    collect()
