"""Reads and sets environment variables, both in Python's `os.environ` and in the C library's separate copy."""

from __future__ import annotations

import ctypes
import gc
import os

from tipc.warm.inside.program import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    Value = tuple[bytes | None, bytes | None]  # Python's value comes first, and then C's.
    Snapshot = dict[bytes, Value]

TOKEN = b"TIPC_JOB_TOKEN"
# tipc sets these anew for every job. An import that merely lists all variables does not depend on them.
BOOKKEEPING = (TOKEN, b"TIPC_HELD_LEASES")
UNSET = (None, None)
# pyenv, the loader, the C library or Python itself reads these before any script runs.
_EARLY_NAMES = b"HOME PATH LANG LANGUAGE LOCPATH GCONV_PATH GLIBC_TUNABLES TZ TZDIR".split()
_EARLY_PREFIXES = tuple(b"PYTHON _PYTHON __PYVENV PYENV_ LD_ LC_ MALLOC_ MIMALLOC_ OPENSSL_".split())


def is_read_early(name: bytes) -> bool:
    return name in _EARLY_NAMES or name.startswith(_EARLY_PREFIXES)


def snapshot() -> Snapshot:
    native: dict[bytes, bytes] = {}
    for entry in ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ"):  # type: ignore[attr-defined]
        if entry is None:
            break
        name, _, value = entry.partition(b"=")
        native.setdefault(name, value)
    python = dict(os.environb._data)  # type: ignore[attr-defined]  # `Watch` does not see this read.
    return {name: (python.get(name), native.get(name)) for name in {*python, *native}}


def differences(one: Snapshot, other: Snapshot) -> list[bytes]:
    names = {*one, *other}.difference(BOOKKEEPING)
    return sorted(name for name in names if one.get(name, UNSET) != other.get(name, UNSET))


def assign(name: bytes, value: Value) -> None:
    python, native = value
    if python is None:
        os.environb.pop(name, None)
    else:
        os.environb[name] = python
    if native is None:
        os.unsetenv(name)
    else:
        os.putenv(name, native)


def kept_copies() -> list[dict[str, str]]:
    """Finds the copies of the environment that modules keep, such as `ENV = os.environ.copy()`."""
    name = TOKEN.decode()
    # The collector does not list a dict of only strings, so each copy is found through an object that refers to it.
    return [each for each in gc.get_referents(*gc.get_objects()) if type(each) is dict and name in each]


def update_bookkeeping(copy: dict[str, str]) -> None:
    """Updates tipc's own per-job variables, such as TIPC_JOB_TOKEN, in a copy of the environment.

    A preloaded module may have made the copy with `os.environ.copy()`, before this job existed.
    """
    for name in map(os.fsdecode, BOOKKEEPING):
        if name in os.environ:
            copy[name] = os.environ[name]
        else:
            copy.pop(name, None)


def token_address() -> int:
    """Returns the memory address of TIPC_JOB_TOKEN's value, so that each forked job can write its own token there.

    Call this before any import can change the environment.
    """
    # tipc finds a job's processes by reading the token in /proc/PID/environ. That file shows the memory that the
    # process started with, so `setenv` would not change it.
    libc.getenv.restype = ctypes.c_void_p
    return int(libc.getenv(TOKEN))


def set_token(address: int, token: bytes) -> None:
    ctypes.memmove(address, token, min(len(token), len(ctypes.string_at(address))))
    assign(TOKEN, (token, token))
