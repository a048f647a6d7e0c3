"""Guesses whether a compiled library reads an environment variable, by searching its file for the name."""

from __future__ import annotations

import mmap
import os
import struct

# Libraries build such names from parts. So a library that contains OMP_ may read any variable that begins with it.
_FAMILIES = (
    b"OMP_ GOMP_ KMP_ MKL_ OPENBLAS_ GOTO_ BLIS_ DNNL_ ONEDNN_ MKLDNN_ TBB_ FLAGS_ GLOG_ ATEN_ TORCH_ PYTORCH_ TF_ XLA_"
    b" CUDA_ CUBLAS_ CUDNN_ NCCL_ NVIDIA_ HIP_ HSA_ ROCR_ MIOPEN_ ASCEND_ XPU_ OMPI_ UCX_"
).split()
_SYSTEM_LIBRARIES = ("libc.", "libc-", "libcrypto", "libssl", "libsqlite")
_SHORTEST_NAME = 3  # Any large file holds every shorter name by chance.
_answers: dict[tuple[str, bytes], bool] = {}


def mappings() -> list[tuple[str, str]]:
    """Returns the permissions and the file of each memory mapping of this process."""
    with open("/proc/self/maps", "rb") as file:
        rows = [os.fsdecode(line).rstrip("\n").split(None, 5) for line in file]
    return [(row[1], row[5]) for row in rows if len(row) == 6]


def loaded() -> set[str]:
    return {path for permissions, path in mappings() if "x" in permissions and os.path.isfile(path)}


def may_read(libraries: set[str], name: bytes) -> bool:
    if len(name) < _SHORTEST_NAME:
        return False
    for path in libraries:
        if (path, name) not in _answers:
            _answers[path, name] = not _is_exempt(path, name) and _mentions(path, name)
        if _answers[path, name]:
            return True
    return False


def _is_exempt(path: str, name: bytes) -> bool:
    """Says whether to skip this library when searching for code that reads the environment variable `name`.

    Python itself and the system's libraries are full of words like SEED, which would match by chance. `variables.py`
    lists the variables that they really read.
    """
    file = os.path.basename(path)
    is_python = file.startswith(("python", "libpython")) or "/lib-dynload/" in path
    return is_python or (b"_" not in name and file.startswith(_SYSTEM_LIBRARIES))


def _mentions(path: str, name: bytes) -> bool:
    prefix = name[: name.find(b"_") + 1]
    if prefix in _FAMILIES and not name.endswith(b"_VISIBLE_DEVICES"):
        beginnings = [prefix]
    else:
        beginnings = [prefix + b"\0", prefix + b"%s"] if len(prefix) > _SHORTEST_NAME else []
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return any(
                # The linker may store a string as the end of a longer one. For a single word, that is mostly chance.
                (content.find(name + b"\0", *span) >= 0 if prefix else _begins_word(content, name + b"\0", *span))
                or any(_begins_word(content, each, *span) for each in beginnings)
                for span in _constants(content)
            )
    except (OSError, ValueError, IndexError, struct.error):
        return True


def _begins_word(content: mmap.mmap, text: bytes, start: int, end: int) -> bool:
    place = content.find(text, start, end)
    while place > start and (content[place - 1 : place].isalnum() or content[place - 1 : place] == b"_"):
        place = content.find(text, place + 1, end)
    return place >= 0


def _constants(content: mmap.mmap) -> list[tuple[int, int]]:
    """Returns the byte ranges in which an ELF file keeps its strings.

    Searching only these saves time, since they are a small part of a library with GPU code.
    """
    if content[:6] != b"\x7fELF\x02\x01":
        return [(0, len(content))]
    table, size, count, names = struct.unpack_from("<40xQ10xHHH", content)
    sections = [struct.unpack_from("<I20xQQ", content, table + size * index) for index in range(count)]
    spans = []
    for name, start, length in sections:
        place = sections[names][1] + name
        if content[place : place + 8].startswith((b".rodata", b".lrodata", b".data\0")):
            spans.append((start, start + length))
    return spans or [(0, len(content))]
