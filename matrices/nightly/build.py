"""Compiles the demo trainer into an archive that Python can import."""

import argparse
import py_compile
import zipfile
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "demo" / "train.py"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", type=Path)
    parser.add_argument("--optimise", action="store_true", help="leave out assertions and docstrings")
    options = parser.parse_args()
    options.archive.unlink(missing_ok=True)
    bytecode = options.archive.with_name("train.pyc")
    py_compile.compile(str(SOURCE), str(bytecode), doraise=True, optimize=2 if options.optimise else 0)
    with zipfile.ZipFile(options.archive, "w") as archive:
        archive.write(bytecode, bytecode.name)
    bytecode.unlink()
    print(f"built {options.archive}: {options.archive.stat().st_size} bytes")


if __name__ == "__main__":
    main()
