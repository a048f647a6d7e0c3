"""Writes the tiny wheels that install.toml installs: a framework for this Python, and what goes with it."""

import argparse
import base64
import hashlib
import platform
import sys
import zipfile
from pathlib import Path


def record_line(path: str, text: str) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
    return f"{path},sha256={digest},{len(text.encode())}\n"


def write_wheel(folder: Path, name: str, version: str, tag: str = "py3-none-any", needs: tuple[str, ...] = ()) -> None:
    info = f"{name}-{version}.dist-info"
    requirements = "".join(f"Requires-Dist: {need}\n" for need in needs)
    files = {
        f"{name}.py": "".join(f"import {need}\n" for need in needs) + f"__version__ = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requirements}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: make_wheels\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(record_line(*file) for file in files.items()) + f"{info}/RECORD,,\n"
    with zipfile.ZipFile(folder / f"{name}-{version}-{tag}.whl", "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("release")
    parser.add_argument("--folder", type=Path, default=Path("output/wheels"))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in ("ringkit_kernels", "ringkit_links", "ringkit_cluster", "ringkit_algebra"):
        write_wheel(options.folder, name, "1.0")
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-{python}-linux_{platform.machine()}"
    write_wheel(options.folder, "ringkit", options.release, tag, needs=("ringkit_kernels", "ringkit_algebra"))


if __name__ == "__main__":
    main()
