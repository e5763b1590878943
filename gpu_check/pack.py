"""Packs this package and a wheel of Stoker into one file, for a machine that has PyTorch and no network."""

import argparse
import io
import sys
import zipfile
from pathlib import Path

from gpu_check.packed import WHEEL, required_torch

MOST_BYTES = 60_000_000
ENTRY_POINT = "import sys\n\nfrom gpu_check.packed import main\n\nsys.exit(main())\n"


def pack(wheel: Path) -> bytes:
    """Returns a zipapp. The wheel is compressed already, so it is stored as it is."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("__main__.py", ENTRY_POINT)
        for source in sorted(Path(__file__).parent.glob("*.py")):
            archive.writestr(f"gpu_check/{source.name}", source.read_bytes())
        archive.writestr(WHEEL, wheel.read_bytes(), zipfile.ZIP_STORED)
    return content.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m gpu_check.pack", description=__doc__)
    parser.add_argument("wheel", type=Path, help="a wheel that was built for the other machine's PyTorch")
    parser.add_argument("out", type=Path, help="the file to write, such as gpu-check.pyz")
    arguments = parser.parse_args()
    if not zipfile.is_zipfile(arguments.wheel):
        parser.error(f"{arguments.wheel} is not a wheel")
    with zipfile.ZipFile(arguments.wheel) as wheel:
        version = required_torch(wheel)
    content = pack(arguments.wheel)
    size = f"{len(content) / 1e6:.1f} MB"
    if len(content) >= MOST_BYTES:
        sys.exit(f"The pack would have {size}, and must stay under {MOST_BYTES / 1e6:.0f} MB. Make the wheel smaller.")
    arguments.out.parent.mkdir(parents=True, exist_ok=True)
    arguments.out.write_bytes(content)
    print(f"Wrote {arguments.out} ({size}). Copy it to a machine with a GPU and PyTorch {version}, and run:")
    print(f"  python {arguments.out.name} --out results")


if __name__ == "__main__":
    main()
