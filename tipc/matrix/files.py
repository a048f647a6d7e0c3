"""Reads a TOML file or a legacy config as text, whatever its line endings or byte order mark."""

import codecs
import os

from tipc.errors import Fault, MatrixError, closest

MAX_FILE_BYTES = 10_000_000


def read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_FILE_BYTES + 1) if os.fstat(file.fileno()).st_size <= MAX_FILE_BYTES else None
    except OSError as error:
        raise MatrixError(Fault(path, None, f"cannot read it: {error.strerror}{_similar_file(path)}")) from None
    if data is None or len(data) > MAX_FILE_BYTES:
        raise MatrixError(Fault(path, None, "a matrix file may hold 10 MB, and this is larger; split it"))
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        problem = "this is UTF-16" if is_utf16 else f"the byte 0x{error.object[error.start]:02x} is not UTF-8"
        line = error.object.count(b"\n", 0, error.start) + 1
        raise MatrixError(Fault(path, line, f"{problem}; save the file as UTF-8")) from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        raise MatrixError(Fault(path, line, "a NUL byte, as in UTF-16 or a binary file; save the file as UTF-8"))
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _similar_file(path: str) -> str:
    folder, name = os.path.split(path)
    match = closest(name, os.listdir(folder or ".")) if os.access(f"{folder or '.'}/", os.R_OK) else None
    return f"; did you mean {os.path.join(folder, match)!r}?" if match and match != name else ""
