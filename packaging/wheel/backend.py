"""The build back end (PEP 517) that pip runs. It gives the same wheel as `./dev wheel`."""

import shutil
import subprocess
import sys
from pathlib import Path

Settings = dict[str, str] | None


def build_wheel(wheel_directory: str, config_settings: Settings = None, metadata_directory: str | None = None) -> str:
    """Builds the wheel. With pip, `-C torch=VERSION` chooses the version of PyTorch."""
    torch = (config_settings or {}).get("torch")
    status = subprocess.run(["bash", "dev", "wheel", *(["--torch", torch] if torch else [])], check=False).returncode
    if status != 0:
        sys.exit(status)
    (wheel,) = Path("dist").glob("stoker-*.whl")
    shutil.copy(wheel, wheel_directory)
    return wheel.name


def get_requires_for_build_sdist(config_settings: Settings = None) -> list[str]:
    return ["scikit-build-core>=1.1,<2"]


def build_sdist(sdist_directory: str, config_settings: Settings = None) -> str:
    from scikit_build_core import build  # Only this hook has it installed.

    return str(build.build_sdist(sdist_directory))
