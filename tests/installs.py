"""Virtual environments with a made-up package, `fw`."""

import shutil
import venv
from pathlib import Path


def make_venv(folder):
    venv.create(folder, symlinks=True)
    return folder


def install(folder, version, build=""):
    """Returns the folder of its metadata."""
    [site] = Path(folder).glob("lib/python*/site-packages")
    for old in site.glob("fw-*"):
        shutil.rmtree(old)
    (metadata := site / f"fw-{version}.dist-info").mkdir()
    (metadata / "RECORD").write_text(f"fw.py,sha256={build},1\n")
    return metadata
