"""Lists the system calls that a script may make under Landlock, and builds the seccomp filter that enforces this."""

import errno
import os
import struct
from collections.abc import Iterable

MACHINES = ("x86_64", "aarch64")
MACHINE = os.uname().machine


def _numbers(text: str) -> dict[str, int]:
    """Returns this machine's number for each system call in `text`.

    The word `close:3:57` means that `close` is call 3 on x86_64, and call 57 on aarch64.
    """
    rows = (word.split(":") for word in text.split())
    column = 1 if MACHINE == "x86_64" else 2
    return {row[0]: int(row[column]) for row in rows if row[column]}


# These touch only the process itself, its children, and the files that Landlock has let it open.
_HARMLESS = _numbers("""
    alarm:37: arch_prctl:158: brk:12:214 clock_getres:229:114 clock_gettime:228:113 clock_nanosleep:230:115 close:3:57
    close_range:436:436 copy_file_range:326:285 dup:32:23 dup2:33: dup3:292:24 exit:60:93 exit_group:231:94
    fadvise64:221:223 fchdir:81:50 fdatasync:75:83 fork:57: fstat:5:80 fstatfs:138:44 fsync:74:82 ftruncate:77:46
    futex:202:98 getcpu:309:168 getdents:78: getdents64:217:61 getegid:108:177 geteuid:107:175 getgid:104:176
    getgroups:115:158 getitimer:36:102 getpeername:52:205 getpgid:121:155 getpgrp:111: getpid:39:172 getppid:110:173
    getpriority:140:141 getrandom:318:278 getresgid:120:150 getresuid:118:148 getrlimit:97:163 getrusage:98:165
    getsid:124:156 gettid:186:178 gettimeofday:96:169 getuid:102:174 lseek:8:62 madvise:28:233 mmap:9:222
    mprotect:10:226 mremap:25:216 munmap:11:215 nanosleep:35:101 pause:34: pipe:22: pipe2:293:59 poll:7: ppoll:271:73
    pread64:17:67 pselect6:270:72 pwrite64:18:68 read:0:63 readv:19:65 restart_syscall:219:128 rseq:334:293
    rt_sigaction:13:134 rt_sigpending:127:136 rt_sigprocmask:14:135 rt_sigreturn:15:139 rt_sigsuspend:130:133
    rt_sigtimedwait:128:137 sched_getaffinity:204:123 sched_yield:24:124 select:23: sendfile:40:71
    set_robust_list:273:99 set_tid_address:218:96 setitimer:38:103 setpgid:109:154 setrlimit:160:164 setsid:112:157
    sigaltstack:131:132 splice:275:76 sysinfo:99:179 time:201: timer_create:222:107 timer_delete:226:111
    timer_settime:223:110 times:100:153 umask:95:166 uname:63:160 vfork:58: wait4:61:260 waitid:247:95 write:1:64
    writev:20:66
""")
# The supervisor inspects these calls before the kernel makes them.
SUPERVISED = _numbers("""
    access:21: chdir:80:49 chmod:90: creat:85: execve:59:221 faccessat:269:48 faccessat2:439:439 fchmod:91:52
    fchmodat:268:53 fchmodat2:452:452 getcwd:79:17 kill:62:129 link:86: linkat:265:37 lstat:6: mkdir:83:
    mkdirat:258:34 mknod:133: mknodat:259:33 newfstatat:262:79 open:2: openat:257:56 readlink:89: readlinkat:267:78
    rename:82: renameat:264:38 renameat2:316:276 rmdir:84: stat:4: statfs:137:43 statx:332:291 symlink:88:
    symlinkat:266:36 tgkill:234:131 unlink:87: unlinkat:263:35 utimensat:280:88
""")
# A copy keeps its owner, but `cp -p` and `sed -i` must not fail for that.
_IGNORED = _numbers("""
    chown:92: fchown:93:55 fchownat:260:54 lchown:94:
""")
_ATTRIBUTES = _numbers("""
    fgetxattr:193:10 flistxattr:196:13 fremovexattr:199:16 fsetxattr:190:7 getxattr:191:8 lgetxattr:192:9
    listxattr:194:11 llistxattr:195:12 lremovexattr:198:15 lsetxattr:189:6 removexattr:197:14 setxattr:188:5
""")
_BY_ARGUMENT = _numbers("""
    clone:56:220 fcntl:72:25 ioctl:16:29 prlimit64:302:261
""")

_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _SUPERVISE, _FAIL = 0x7FFF0000, 0x7FF00000, 0x00050000
_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
_NEW_NAMESPACE_OR_UNTRACED = 0x7E820000
_AT_EMPTY_PATH = 0x1000
_FCNTLS = (0, 1, 2, 3, 4, 1030, 1032)  # These duplicate a descriptor, get or set its flags, or get a pipe's size.
_IOCTLS = (0x5401, 0x541B, 0x5421, 0x5450, 0x5451)  # These are TCGETS, FIONREAD, FIONBIO, FIONCLEX and FIOCLEX.


def seccomp_filter() -> bytes:
    """Builds the seccomp filter. Any unlisted system call, such as `socket` or `ptrace`, fails with ENOSYS."""
    rules = {
        **dict.fromkeys(_HARMLESS.values(), _step(_RETURN, _ALLOW)),
        **dict.fromkeys(SUPERVISED.values(), _step(_RETURN, _SUPERVISE)),
        **dict.fromkeys(_IGNORED.values(), _step(_RETURN, _FAIL)),
        **dict.fromkeys(_ATTRIBUTES.values(), _step(_RETURN, _FAIL | errno.ENOTSUP)),
        _BY_ARGUMENT["clone"]: _choice(0, _IF_ANY_BIT, [_NEW_NAMESPACE_OR_UNTRACED], _FAIL | errno.EPERM, _ALLOW),
        _BY_ARGUMENT["fcntl"]: _choice(1, _IF_EQUAL, _FCNTLS, _ALLOW, _FAIL | errno.EINVAL),
        _BY_ARGUMENT["ioctl"]: _choice(1, _IF_EQUAL, _IOCTLS, _ALLOW, _FAIL | errno.ENOTTY),
        _BY_ARGUMENT["prlimit64"]: _choice(0, _IF_EQUAL, [0], _ALLOW, _FAIL | errno.EPERM),
        # This is how the C library spells fstat, which has no path to translate.
        SUPERVISED["newfstatat"]: _choice(3, _IF_ANY_BIT, [_AT_EMPTY_PATH], _ALLOW, _SUPERVISE),
    }
    missing = _step(_RETURN, _FAIL | errno.ENOSYS)
    steps = [_step(_LOAD, 4), _step(_IF_EQUAL, _ARCHITECTURES[MACHINE], skip_if_so=1), missing, _step(_LOAD, 0)]
    for number, rule in rules.items():
        steps += [_step(_IF_EQUAL, number, skip_if_not=len(rule) // 8), rule]
    return b"".join([*steps, missing])


def _choice(argument: int, test: int, values: Iterable[int], then: int, otherwise: int) -> bytes:
    """Builds a seccomp rule that returns `then` if a system call's argument matches one of `values`.

    If no value matches, the rule returns `otherwise`.
    """
    # Only the argument's lower 32 bits are compared, since the kernel ignores the rest for these calls.
    tests = (_step(test, value, skip_if_not=1) + _step(_RETURN, then) for value in values)
    return b"".join([_step(_LOAD, 16 + 8 * argument), *tests, _step(_RETURN, otherwise)])


def _step(code: int, value: int, *, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", code, skip_if_so, skip_if_not, value)
