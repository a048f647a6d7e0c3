"""The environment, which Python and C each keep a copy of."""

from __future__ import annotations

import ctypes
import gc
import os

from tipc.warm.inside.program import libc

TYPE_CHECKING = False
if TYPE_CHECKING:
    Value = tuple[bytes | None, bytes | None]  # as Python has it, and as C has it
    Snapshot = dict[bytes, Value]

TOKEN = b"TIPC_JOB_TOKEN"
# tipc's own, which differ for every job. No import depends on them just because it goes through all variables.
BOOKKEEPING = (TOKEN, b"TIPC_HELD_LEASES")
UNSET = (None, None)
# Read before any script runs: by pyenv, the loader, the C library or Python itself.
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
    python = dict(os.environb._data)  # type: ignore[attr-defined]  # going round the watch that an import is under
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
    """Such as a module's `ENV = os.environ.copy()`. The collector lists only its holder, as it has only strings."""
    name = TOKEN.decode()
    return [each for each in gc.get_referents(*gc.get_objects()) if type(each) is dict and name in each]


def update_bookkeeping(copy: dict[str, str]) -> None:
    """So that a program which the job starts with this copy belongs to the job, and finds its leases."""
    for name in map(os.fsdecode, BOOKKEEPING):
        if name in os.environ:
            copy[name] = os.environ[name]
        else:
            copy.pop(name, None)


def token_address() -> int:
    """In the block that /proc shows as the environment, where tipc looks for a job's strays. Ask before any import."""
    libc.getenv.restype = ctypes.c_void_p
    return int(libc.getenv(TOKEN))


def set_token(address: int, token: bytes) -> None:
    ctypes.memmove(address, token, min(len(token), len(ctypes.string_at(address))))
    assign(TOKEN, (token, token))
