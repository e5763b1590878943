"""The entry point of the pack, which unpacks the wheel and then checks the command in it."""

import io
import os
import re
import sys
import tempfile
import zipfile
from importlib import metadata
from pathlib import Path

from gpu_check import cli

WHEEL = "stoker.whl"


def required_torch(wheel: zipfile.ZipFile) -> str:
    """Returns the version of PyTorch that a wheel pins, such as "2.11.0" or "2.11.*"."""
    for name in wheel.namelist():
        if name.endswith(".dist-info/METADATA"):
            pin = re.search(r"^Requires-Dist: torch *\(?== *([\d.*]+)", wheel.read(name).decode(), re.MULTILINE)
            if pin:
                return pin[1]
    sys.exit("The wheel does not pin a version of torch, so it is not one that `./dev wheel` built.")


def check_torch(required: str) -> None:
    """Exits unless PyTorch has the required minor version, because each has its own binary interface."""
    try:
        found = metadata.version("torch")
    except metadata.PackageNotFoundError:
        sys.exit(f"This pack needs PyTorch {required}, and {sys.executable} has no PyTorch.")
    release = found.partition("+")[0]
    if release.split(".")[:2] != required.split(".")[:2]:
        sys.exit(
            f"This pack needs PyTorch {required}, and found {found}. Pack a wheel from `./dev wheel --torch {release}`."
        )


def main() -> int:
    with zipfile.ZipFile(Path(__file__).parents[1]) as pack:
        wheel = zipfile.ZipFile(io.BytesIO(pack.read(WHEEL)))
    check_torch(required_torch(wheel))
    with tempfile.TemporaryDirectory(prefix="gpu-check-wheel-") as folder:
        for member in wheel.infolist():
            path = Path(wheel.extract(member, folder))
            if (member.external_attr >> 16) & 0o100:  # Python's zipfile does not restore the executable bits.
                path.chmod(0o755)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        # With -P, a folder named stoker in the working directory cannot hide the wheel's package.
        return cli.main([sys.executable, "-P", "-m", "stoker"])
