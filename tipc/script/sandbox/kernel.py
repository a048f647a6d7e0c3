"""Asks the kernel for Landlock, seccomp and ptrace, which Python's library does not offer."""

import ctypes
import os
import struct
from collections.abc import Mapping
from contextlib import suppress

from tipc.script.sandbox.syscalls import MACHINE, seccomp_filter

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = [ctypes.c_long, ctypes.c_long, ctypes.c_void_p, ctypes.c_void_p]

WRITE, READ = 1 << 1, 1 << 2
_MAKE_DEVICES, _MOVE, _TRUNCATE = 1 << 6 | 1 << 11, 1 << 13, 1 << 14
_RUN_AND_LIST = 1 << 0 | 1 << 3
ANYTHING = ~_MAKE_DEVICES
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
SET_PARENT_DEATH_SIGNAL, SET_CHILD_SUBREAPER, _SET_SECCOMP, _SET_NO_NEW_PRIVILEGES = 1, 36, 22, 38
CONTINUE, CONTINUE_TO_RESULT, SEIZE, _GET_REGISTERS, _SET_REGISTERS = 7, 24, 0x4206, 0x4204, 0x4205
_CAP_DAC_OVERRIDE = 1 << 1
_GENERAL_REGISTERS, _ARM_CALL_NUMBER = 1, 0x404

# These are the registers' indices in the kernel's user_regs_struct.
if MACHINE == "x86_64":
    _REGISTER_COUNT, _NUMBER, _RESULT, _STACK, _ARGUMENTS = 27, 15, 10, 19, (14, 13, 12, 7, 9, 8)
else:
    _REGISTER_COUNT, _NUMBER, _RESULT, _STACK, _ARGUMENTS = 34, 8, 0, 31, (0, 1, 2, 3, 4, 5)
_Registers = ctypes.c_int64 * _REGISTER_COUNT
_Span = ctypes.c_size_t * 2


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _call(function: str, *arguments: int | bytes) -> int:
    words = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    return _checked(getattr(_libc, function)(*words))


def prctl(option: int, value: int, data: int | bytes = 0) -> None:
    _call("prctl", option, value, data, 0, 0)


def ptrace(request: int, pid: int, address: int = 0, data: int = 0) -> None:
    _checked(_libc.ptrace(request, pid, address, data))


def set_times(path: str, times: bytes | None) -> None:
    """Sets a file's times. Unlike `os.utime`, this can set one time and leave the other."""
    _call("utimensat", -100, os.fsencode(path), times or 0, 0)


def landlock_version() -> int:
    return _call("syscall", _CREATE_RULESET, 0, 0, 1)


def restrict_files(version: int, rights: Mapping[str, int]) -> None:
    """Limits the file access of this process and its future children.

    `rights` maps each path to the Landlock rights that are allowed on it and on everything beneath it.
    """
    handled = ((1 << 13) - 1) & ~_RUN_AND_LIST | _MOVE * (version >= 2) | _TRUNCATE * (version >= 3)
    scopes = 0b11 * (version >= 6)  # The two bits confine signals and abstract sockets.
    ruleset = _call("syscall", _CREATE_RULESET, struct.pack("QQQ", handled, 0, scopes), 24, 0)
    for path, allowed in rights.items():
        with suppress(OSError):  # A path that cannot be opened stays forbidden.
            place = os.open(path, os.O_PATH | os.O_NOFOLLOW)
            _call("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", allowed & handled, place), 0)
            os.close(place)
    prctl(_SET_NO_NEW_PRIVILEGES, 1)
    _call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def drop_capabilities() -> None:
    """Drops all capabilities for good, except the one that lets root read other users' files."""
    header, held = struct.pack("Ii", 0x20080522, 0), ctypes.create_string_buffer(24)
    _call("capget", header, ctypes.addressof(held))
    kept = struct.unpack_from("I", held)[0] & _CAP_DAC_OVERRIDE
    _call("capset", header, struct.pack("6I", kept, kept, 0, 0, 0, 0))


def restrict_calls() -> None:
    program = ctypes.create_string_buffer(steps := seccomp_filter())
    prctl(_SET_SECCOMP, 2, struct.pack("HP", len(steps) // 8, ctypes.addressof(program)))


class Call:
    """Reads and changes one system call of a traced process, which is stopped just before the call."""

    def __init__(self, pid: int) -> None:
        self.pid, self._registers = pid, _Registers()
        self._transfer(_GET_REGISTERS, _GENERAL_REGISTERS, self._registers)
        self.number: int = self._registers[_NUMBER] & 0xFFFFFFFF
        self.arguments: list[int] = [self._registers[index] for index in _ARGUMENTS]
        self._free: int = self._registers[_STACK] - 128  # A function may use 128 bytes below its stack pointer.
        self.is_changed = False

    def integer(self, index: int) -> int:
        return ctypes.c_int(self.arguments[index]).value

    def text(self, index: int) -> str:
        return os.fsdecode(self.read(self.arguments[index], 4096).partition(b"\0")[0])

    def read(self, address: int, size: int) -> bytes:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(memory, size, address)
        finally:
            os.close(memory)

    def write(self, address: int, data: bytes) -> None:
        memory = os.open(f"/proc/{self.pid}/mem", os.O_WRONLY)
        try:
            os.pwrite(memory, data, address)
        finally:
            os.close(memory)

    def replace(self, index: int, text: str) -> None:
        data = os.fsencode(text) + b"\0"
        self._free -= len(data)
        self.write(self._free, data)
        self._registers[_ARGUMENTS[index]], self.is_changed = self._free, True
        self._transfer(_SET_REGISTERS, _GENERAL_REGISTERS, self._registers)

    def restore(self) -> None:
        """Puts the original arguments back when the call ends, because the process expects its registers unchanged."""
        self._transfer(_GET_REGISTERS, _GENERAL_REGISTERS, self._registers)
        for index, value in zip(_ARGUMENTS, self.arguments, strict=True):
            if index != _RESULT:
                self._registers[index] = value
        self._transfer(_SET_REGISTERS, _GENERAL_REGISTERS, self._registers)

    def answer(self, result: int) -> None:
        """Makes the kernel skip the call and give the process this result."""
        for index, value in zip(_ARGUMENTS, self.arguments, strict=True):
            self._registers[index] = value
        self._registers[_RESULT], self.is_changed = result, False
        if MACHINE == "x86_64":
            self._registers[_NUMBER] = -1
        else:
            self._transfer(_SET_REGISTERS, _ARM_CALL_NUMBER, (ctypes.c_int * 1)(-1))
        self._transfer(_SET_REGISTERS, _GENERAL_REGISTERS, self._registers)

    def _transfer(
        self, request: int, kind: int, data: "ctypes.Array[ctypes.c_int64] | ctypes.Array[ctypes.c_int]"
    ) -> None:
        span = _Span(ctypes.addressof(data), ctypes.sizeof(data))
        ptrace(request, self.pid, kind, ctypes.addressof(span))
