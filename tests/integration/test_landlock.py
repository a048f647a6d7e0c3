"""Without namespaces, the sandbox still holds, and a script still sees its files where they really are."""

import os
import shutil
import signal
import socket
from contextlib import ExitStack, suppress

import psutil
import pytest
from integration.sandbox_support import NOBODY, PYTHON, Site
from support import is_alive, wait_until

# Linux 5.15 has version 1 of Landlock and 6.8 has version 4. The kernel enforces only what a ruleset asks for.
SITES = {"5.15": (1, None), "5.15-user": (1, NOBODY), "6.8": (4, None), "new": (99, None), "new-user": (99, NOBODY)}


@pytest.fixture(params=SITES)
def site(request):
    version, user = SITES[request.param]
    if user and os.getuid():
        pytest.skip("only root can become another user")
    yield (made := Site(version, user))
    shutil.rmtree(made.top)


def attempts(site, setup, *statements):
    """Those of the Python statements that work in the sandbox."""
    (site.top / "attempts.py").write_text(f"""
import ctypes, fcntl, os, resource, signal, socket, struct
libc = ctypes.CDLL(None)
def checked(result):
    if result < 0:
        raise OSError
{setup}
for statement in {statements!r}:
    try:
        exec(statement)
        print(statement)
    except OSError:
        pass
print("done")""")
    output, excess = site.sandboxed(f"{PYTHON} {site.top}/attempts.py")
    assert (output.splitlines()[-1], excess) == ("done", None), output
    return output.splitlines()[:-1]


def test_no_call_changes_a_real_file(site):
    site.bash("mkdir $OUTSIDE/folder; echo mine > $OUTSIDE/file")
    before = site.state()
    changes = [
        "open(top + '/file', 'w')",
        "open(top + '/new', 'x')",
        "os.open(top + '/file', os.O_RDONLY | os.O_TRUNC)",
        "os.open(top + '/file', 3 | os.O_TRUNC)",
        "os.truncate(top + '/file', 0)",
        "os.chmod(top + '/file', 0)",
        "os.utime(top + '/file', (1, 1))",
        "os.setxattr(top + '/file', 'user.a', b'b')",
        "os.link(top + '/file', top + '/twin')",
        "os.mkdir(top + '/made')",
        "os.rmdir(top + '/folder')",
        "os.symlink('file', top + '/link')",
        "os.rename(top + '/file', top + '/moved')",
        "os.unlink(top + '/file')",
    ]
    # The overlay leaves paths in /proc alone, so these reach the real files.
    assert attempts(site, f"top = '/proc/self/root{site.outside}'", *changes) == []
    assert attempts(site, f"top = '{site.outside}'", *changes)
    site.sandboxed("ln /proc/self/root$OUTSIDE/file twin && chmod 0 twin")
    by_descriptor = [
        "os.fchmod(file, 0)",
        "os.fchown(file, os.getuid(), os.getgid())",
        "os.utime(file, (1, 1))",
        "os.setxattr(file, 'user.a', b'b')",
        "os.ftruncate(file, 0)",
        "open(f'/proc/self/fd/{file}', 'w')",
        "fcntl.ioctl(file, 0x40086602, struct.pack('l', 0x40))",  # chattr +d
        "fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)",
        "os.mknod('null', 0o20666, os.makedev(1, 3))",
    ]
    assert attempts(site, f"file = os.open('{site.outside}/file', os.O_RDONLY)", *by_descriptor) == by_descriptor[:3]
    assert site.state() == before


def test_nothing_reaches_a_socket_or_a_terminal(site):
    with ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        paths = [str(site.outside / "socket"), f"\0{site.top}"]
        for path in paths:
            stack.enter_context(socket.create_server(path, family=socket.AF_UNIX))
        os.chmod(paths[0], 0o777)
        terminal = [stack.enter_context(open(descriptor, "rb")) for descriptor in os.openpty()]
        os.chmod(name := os.ttyname(terminal[1].fileno()), 0o666)
        assert not attempts(
            site,
            "",
            f"socket.socket().connect({tcp.getsockname()})",
            f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'a', {udp.getsockname()})",
            *(f"socket.socket(socket.AF_UNIX).connect({path!r})" for path in paths),
            *(f"os.open('{top}{name}', os.O_RDONLY | os.O_NOCTTY)" for top in ("", "/proc/self/root")),
            "checked(libc.syscall(425, 1, ctypes.create_string_buffer(120)))",  # io_uring_setup
            "checked(libc.shmctl(libc.shmget(0, 1, 0o600), 0, None))",
            "checked(libc.unshare(0x10000000))",
        )


def test_nothing_reaches_another_process(site):
    with site.start("sleep", "60") as other:
        assert not attempts(
            site,
            f"pid = {other.pid}",
            "os.kill(pid, signal.SIGKILL)",
            "checked(libc.tgkill(pid, pid, 9))",
            "checked(libc.sigqueue(pid, 9, 0))",
            "signal.pidfd_send_signal(os.open(f'/proc/{pid}', os.O_RDONLY), 9)",
            "fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, pid)",
            "resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, 0))",
            "os.setpriority(os.PRIO_PROCESS, pid, 5)",
            "os.sched_setaffinity(pid, {0})",
            "checked(libc.ptrace(0x4206, pid, 0, 0))",
            "open(f'/proc/{pid}/mem', 'rb')",
            "open(f'/proc/{pid}/oom_score_adj', 'w')",
        )
        assert other.poll() is None
        other.kill()


def test_a_script_can_end_its_own_processes(site):
    script = "set -m; sleep 60 & kill $!; wait $!; echo is $?; sleep 60 & kill -9 -$!; wait $!; echo is $?"
    assert [line for line in site.sandboxed(script)[0].splitlines() if line[:3] == "is "] == ["is 143", "is 137"]


def test_root_keeps_only_the_capability_to_read(site):
    output, _ = site.sandboxed("grep -E 'CapPrm|NoNewPrivs' /proc/self/status")
    assert (int(output.split()[1], 16) & ~0b10, output.split()[3]) == (0, "1")


@pytest.mark.parametrize("number", [None, signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_running(site, number):
    process = site.start_sandboxed("(setsid sleep 61 &>/dev/null &); until [ -e $OUTSIDE/end ]; do sleep 0.1; done")

    children = {}

    def has_started():
        with suppress(psutil.NoSuchProcess):
            children.update({each.pid: each.cmdline() for each in psutil.Process(process.pid).children(True)})
        return ["sleep", "61"] in children.values()

    wait_until(has_started)
    process.send_signal(number) if number else (site.outside / "end").touch()
    process.communicate(timeout=60)
    wait_until(lambda: not any(map(is_alive, children)), 20)


def test_the_limits_hold(site):
    assert "300 processes" in site.sandboxed("for n in {1..400}; do (sleep 60 &); done; sleep 60")[1]
    assert "prints more" in site.sandboxed("yes")[1]
    site.env["MOST_BYTES"] = "20000000"
    assert "writes more" in site.sandboxed("exec 3> big; rm big; head -c 200M /dev/zero >&3; sleep 60")[1]


FILES = """
mkdir -p deep/a/b/c/d/e/f/g runs/old runs/new empty; echo 1 > deep/a/b/c/d/e/f/g/x; echo 2 > deep/a/b/y
echo old > runs/old/log; echo new > runs/new/log; echo text > file; echo far > $OUTSIDE/far
ln -s runs/old near; ln -s $OUTSIDE away; ln -s nothing broken; touch -d 2020-01-01 runs/old file
"""
CHANGES = """
cd $PROJECT/near; pwd; pwd -P; /bin/pwd; realpath ../new; cd $PROJECT
echo more >> file; cat $PROJECT/file ../project/file; readlink /proc/self/fd/0 < file
echo here > away/far; cat $OUTSIDE/far; mkdir -p $OUTSIDE/x/y; (cd $OUTSIDE/x/y; /bin/pwd; cat ../../far)
echo again >> runs/old/log; ls -t runs; stat -c %y runs/old; echo made > broken; cat nothing
chmod +x file; test -x file && echo runs; cp -p file twin; sed -i s/text/word/ twin; stat -c '%a %s' file twin
touch -d 2021-01-01 twin; touch -a twin; stat -c %y twin; install -D -m 640 file bin/file; stat -c %a bin/file
ln -s $PROJECT/file absolute; cat absolute; readlink absolute; ln file hard; echo shared >> hard; cat file
mv runs moved; cat moved/new/log; readlink /proc/self/fd/0 < moved/new/log; ls runs near/; cp -a moved empty
rmdir deep; mkdir deep; rm deep; touch deep/a/z; rm -r deep; mkdir deep; ls -A deep; mv twin deep; truncate -s 2 hard
cat missing/../file file/; mkdir ''; touch missing/x; mkdir -p /usr/bin; sort <(echo b) - <<< a; cat /dev/null
mkfifo pipe; echo piped > pipe & cat pipe; echo lost > $TMPDIR/x; echo */
find . $OUTSIDE -printf '%p %y %m\\n' | sort
"""


def test_a_script_sees_what_it_would_have_done(site):
    site.bash(FILES)
    before = site.state()
    output, excess = site.sandboxed(CHANGES)
    assert (site.state(), excess) == (before, None)
    assert output == site.bash(CHANGES)


def test_clearing_the_temporary_folder_spares_the_copies(site):
    assert site.sandboxed("echo kept > file; rm -rf $TMPDIR/*; cat file") == ("kept\n", None)


def test_a_locked_folder_is_cleared_away_without_following_its_links(site):
    site.bash("echo mine > $OUTSIDE/file")
    before = site.state()
    site.sandboxed("mkdir locked; ln -s $OUTSIDE/file locked; chmod 500 locked")
    assert site.state() == before


def test_what_the_overlay_cannot_show_is_refused(site):
    site.bash("mkdir a b; touch a/x")
    assert "takes bubblewrap" in site.sandboxed("cd a; mv ../a ../c; cat x")[1]
    output, excess = site.sandboxed("ln a/x b/x; ls b")
    assert output == "x\n" or "takes bubblewrap" in excess
