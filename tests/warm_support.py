"""Runs jobs that preload `heavy`, a stand-in for a framework, which notes each time that it is imported."""

import difflib
import os
import shlex
import sys
import textwrap

from support import run_steps

from tipc import Step
from tipc.execute.context import Context
from tipc.execute.task import Task

PYTHON = shlex.quote(sys.executable)
# It tells a job what a cold start would hide: its own state, and how Python has set it up.
REPORT = """
    import os, sys
    print("before", sys.path, os.environ.get("SET_BY_IMPORT"))
    import heavy
    main = sys.modules["__main__"]
    print(__name__, sys.argv, getattr(sys, "orig_argv", None), sys.path, sys.executable, sys.prefix, sys.flags)
    print(os.getcwd(), vars(main) is globals(), sorted(vars(main)), __file__, __package__, type(__loader__))
    print(__spec__ and (__spec__.name, __spec__.origin), sys.warnoptions, sys._xoptions, __debug__)
    print(sorted((name, value) for name, value in os.environ.items() if name != "TIPC_JOB_TOKEN"))
    # Some builds of Python keep /dev/urandom open once it has been used.
    print(sum(os.path.realpath(f"/proc/self/fd/{n}") != "/dev/urandom" for n in os.listdir("/proc/self/fd")))
    print(repr(sys.stdin.read()), sys.stdout.seekable(), sys.stdout.encoding)
    status = dict(line.partition(":")[::2] for line in open("/proc/self/status"))
    print(status["Name"], status["Umask"], [int(status[f"Sig{kind}"], 16) % 2**31 for kind in ("Blk", "Ign", "Cgt")])
    print(os.getsid(0) == os.getpgid(0) == os.getppid(), sys.exc_info(), sys.meta_path[0].__class__, type(os.environ))
    print(os.environ["TIPC_JOB_TOKEN"].encode() in open("/proc/self/environ", "rb").read(), type(sys.argv), type(main))
    try:
        heavy.absent
    except AttributeError as error:
        print(error)
"""
ENDINGS = {
    "nothing": "",
    "status": "sys.exit(3)",
    "message": "sys.exit('no')",
    "exception": "def f(): raise ValueError('no')\nf()",
    "syntax": "def",
    "interrupt": "os.kill(os.getpid(), signal.SIGINT); time.sleep(60)",
    "terminate": "os.kill(os.getpid(), signal.SIGTERM); time.sleep(60)",
    "handlers": "import atexit; atexit.register(print, 'the job has ended')",
    "thread": "import threading; threading.Timer(0.05, print, ['late']).start()",
    "unflushed": "file = os.fdopen(os.dup(1), 'w'); file.write('kept')",
    "held": "heavy.cycle.append(os.fdopen(os.dup(1), 'w')); heavy.cycle[-1].write('kept')",
    "finaliser": "class Last:\n def __del__(self): os.write(1, b'last')\nlast = Last()",
    "encoding": "# \udcff",
}


def assert_same(warm, cold):
    """pytest explains a failed comparison only in a test's own file."""
    lines = ["\n".join(map(str, each)).replace(", ", ",\n").split("\n") for each in (cold, warm)]
    assert warm == cold, "\n".join(difflib.unified_diff(*lines, "cold", "warm", lineterm=""))


class Warm:
    def __init__(self, project, monkeypatch):
        self.project, self.monkeypatch, self.remarks = project, monkeypatch, []
        monkeypatch.setenv("PYTHONPATH", str(project.root / "lib"))
        monkeypatch.setattr(Context, "remark", lambda _, text: self.remarks.append(text))
        self.module("")

    def module(self, code, name="heavy", folder="lib"):
        note = f"with open({str(self.project.root / 'imports')!r}, 'a') as _log: print(os.getpid(), file=_log)\n"
        self.project.write(f"{folder}/{name}.py", f"import os, sys\n{note}{textwrap.dedent(code)}")

    def importers(self):
        """Returns the process id at each import."""
        return self.project.read("imports").split() if (self.project.root / "imports").exists() else []

    def run(self, *commands, preload="heavy", **options):
        """Returns each job's result, with `output` from its first attempt."""
        (self.project.root / "imports").unlink(missing_ok=True)
        steps = {f"s{n}": each if isinstance(each, Step) else Step(each) for n, each in enumerate(commands)}
        folder = f"runs/{os.urandom(4).hex()}"
        jobs = run_steps(steps, preload=preload, out=folder, **options).jobs
        self.first_outputs = [self.project.read(f"{folder}/{job.log.replace('.2.log', '.log')}") for job in jobs]
        return jobs

    def outputs(self, *commands, **options):
        """Returns the outputs of the jobs, which must pass at the first attempt."""
        jobs = self.run(*commands, **options)
        assert [(job.status, list(job.warnings)) for job in jobs] == [("passed", [])] * len(jobs), self.first_outputs
        return [output.strip() for output in self.first_outputs]

    def assert_same_as_cold(self, *commands, imports):
        cold = self.outputs(*commands, preload=())
        assert_same(self.outputs(*commands), cold)
        assert len(self.importers()) == imports and "start cold" not in str(self.remarks), (
            self.importers(),
            self.remarks,
        )

    def assert_same_start(self, python):
        self.module("""
            import signal
            print("loading"); print("a warning", file=sys.stderr)
            os.environ["SET_BY_IMPORT"] = "1"; sys.path.append("/added"); os.umask(0o27)
            signal.signal(signal.SIGCHLD, print); signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        """)
        for name in ("job.py", "tools/job.py", "tools/__main__.py"):
            self.project.write(name, REPORT)
        (self.project.root / "link.py").symlink_to("tools/job.py")
        self.assert_same_as_cold(
            f"{python} job.py -u --size=3",
            f"""A=1 B='x y' {python} ./tools/job.py 'a b' "c\\$\\"" d\\ e '' \\\n  值\n""",
            f"{python} link.py",
            f"{python} -m job 1",
            f"{python} -mtools.job",
            f"{python} -m tools",
            f"{python} -uB -OO -W error -Xutf8 job.py",
            Step(f"{python} ../job.py", cwd="tools"),
            imports=3,
        )

    def assert_same_endings(self, python):
        """Looks at first attempts, because a warm job that fails is run again cold."""
        self.module("import atexit; atexit.register(print, 'heavy has ended'); cycle = []; cycle.append(cycle)")
        for name, code in ENDINGS.items():
            text = f"import os, signal, sys, time\nimport heavy\n{code}\n"
            self.project.write(f"end_{name}.py", text.encode(errors="surrogateescape"))
        commands = [f"{python} end_{name}.py" for name in ENDINGS]
        commands += [f"{python} -m end_{name}" for name in ("status", "exception", "interrupt", "unflushed")]
        cold = [job.exit_code for job in self.run(*commands, preload=())] + self.first_outputs
        codes = []

        def note_exit(task, report, ended=Task.ended):
            codes.extend([report.exit_code] * report.was_warm)
            ended(task, report)

        with self.monkeypatch.context() as patch:
            patch.setattr(Task, "ended", note_exit)
            self.run(*commands)
        assert_same(codes + self.first_outputs, cold)
