"""Bad input gets exit 2 and one message with the file, the line and the likely fix, and nothing runs."""

import pytest

import tipc

FIRST = '[steps.first]\nrun = "touch ran"\n'
# The faulty line is marked with #!
FAULTS = {
    '[steps.s]\nrun = "x"\nneds = ["first"] #!': "did you mean 'needs'",
    '[steps.s]\nrnu = "x" #!': "did you mean 'run'",
    "[steps.s] #!\nover = []": "`run` is missing",
    '[steps.s]\nrun = "x"\nneeds = [\n"frist", #!\n]': "did you mean 'first'",
    '[steps.s]\nrun = "x"\nneeds = "first" #!': "expected a list",
    '[steps.s]\nrun = "x"\nexclude = ["true"] #!': "above the first [table]",
    '[vars]\nepochs = 1\n[steps.s]\nrun = [\n"x",\n"{{ epohcs }}", #!\n]': "did you mean 'epochs'",
    '[steps.s]\nrun = "x {{ job.gpu }}" #!': "did you mean 'job.gpus'",
    '[steps.s]\nrun = "x {{ name" #!': "no closing }}",
    '[steps.s]\nrun = "x {{ é }}" #!': "unknown name",
    '[steps.s]\nrun = "x {{ name | nofilter }}" #!': "nofilter",
    '[steps.s]\nrun = "x"\nwhen = "flag" #!': "unknown name 'flag'",
    '[steps.s]\nrun = "x"\nwhen = "{{ name }}" #!': "leave out the {{ }}",
    '[steps.s]\nrun = "x"\nwhen = "name && name" #!': "write `and`",
    '[steps.s]\nrun = "x"\nwhen = "job.gpu_count > 1" #!': "not known to this step",
    '[steps.s]\nrun = "x"\nwhen = "name > 1" #!': "cannot work out",
    '[steps.s]\nrun = "x"\ngpus = "0;1;2" #!': "not a GPU list",
    '[steps.s]\nrun = "x"\ntimeout = "5m" #!': "not a number",
    '[steps.s]\nrun = "x"\nretries = 1.5 #!': "not 1.5",
    '[steps.s]\nrun = "x"\ntimeout = 0 #!': "more than 0",
    '[steps.s]\nrun = "x"\nfail_on = "(" #!': "not a regular expression",
    '[steps.s]\nrun = "x"\nmetrics.loss = { pattern = "loss" } #!': "put ( ) around",
    '[steps.s]\nrun = "" #!': "the command is empty",
    '[steps.s]\nrun = "x\\u0000" #!': "NUL",
    '[steps.a] #!\nrun = "x"\nneeds = ["b"]\n[steps.b]\nrun = "x"\nafter = ["a"]': "a cycle: a -> b -> a",
    '[vars]\na = "{{ b }}" #!\nb = "{{ a }}"': "a cycle",
    '[env]\nA = "$(date)" #!': "$$ writes a $",
    "[vars]\nday = 2020-01-01 #!": "not a date",
    "[vars]\na = { full = 1 } #!": "needs `by` or `env`",
    "[vars]\na = 1\n[axes]\na = [1] #!": "'a' is a var too",
    "[axes]\na = [\n1,\n2,\n1, #!\n]": "1 is repeated",
    "[axes]\na = [] #!": "empty",
    "[axes]\nbatch-size = [1] #!": "cannot be a name",
    "[axes]\nd = [\n{ a = 1, b = 2 },\n{ a = 2 }, #!\n]": "like the first",
    "[[axes.d]]\na = 1\n[[axes.d]] #!\nb = 2": "like the first",
    "over = []\n[axes]\na = [1] #!": "no step uses this axis",
    '[axes]\na = [1]\n[steps.s]\nover = []\nrun = "{{ a }}" #!': "add 'a' to its `over`",
    '[axes]\na = [1, 2]\n[vars]\nv = { by = "a", 1 = "x" } #!\n[steps.s]\nrun = "{{ v }}"': "no entry for a = '2'",
    '[axes]\ngpu = ["0", "1"]\n[steps.s]\nrun = "x"\nwhen = "gpu != 0" #!': "write '0'",
    '[axes]\namp = [true]\n[steps.s]\nrun = "x"\nwhen = "amp == \'True\'" #!': "write True",
    '[steps.s]\nrun = "x {{ name.upper }}" #!': "call it with ()",
    '[steps.s]\nrun = "x {{ [name.foo] }}" #!': "cannot work out",
    '[steps.s]\nrun = "x {{ 10**5000 }}" #!': "10**5000",
    "```toml #!": "Markdown fence",
    "[axes]\namp = [True] #!": "true and false",
    "[vars]\na = text #!": "put text in quotes",
    '[vars]\na = "\\d+" #!': "single quotes",
    "[vars]\na = \u201ctext\u201d #!": "straight quotes",
    "[vars]\na = 1\na = 2 #!\nb = 3\n[axes]": "given twice",
}


@pytest.mark.parametrize("text", FAULTS)
def test_each_fault_is_placed_and_explained_before_anything_runs(project, text):
    project.write("m.toml", FIRST + text + "\n")
    line = (FIRST + text).split("#!")[0].count("\n") + 1
    with pytest.raises(tipc.MatrixError) as caught:
        tipc.run(tipc.load("m.toml"))
    assert str(caught.value).startswith(f"m.toml:{line}: ")
    assert FAULTS[text] in str(caught.value)
    assert [path.name for path in project.root.iterdir()] == ["m.toml"]


MODAL = 'modes = ["quick", "full"]\n' + FIRST


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (FIRST, ["n.toml"], "n.toml: cannot read it: No such file or directory; did you mean 'm.toml'?"),
        (MODAL, ["m.toml", "quikc"], "m.toml:1: unknown mode 'quikc'; did you mean 'quick'?"),
        (MODAL, ["m.toml"], "name a mode: quick, full"),
        (FIRST, ["m.toml", "quick"], "has no modes"),
        (FIRST.encode() + b'log = "caf\xe9"', ["m.toml"], "m.toml:3: the byte 0xe9 is not UTF-8"),
        (FIRST.encode("utf-16"), ["m.toml"], "m.toml:1: this is UTF-16"),
        ("", ["m.toml"], "`steps` is missing"),
        (FIRST + "when = 'false'", ["m.toml"], "no jobs"),
        (
            "[axes]\ngpu = ['0']\n" + FIRST,
            ["m.toml", "--where", "gpu == 0"],
            "gpu is never 0; text equals only text, so write '0'",
        ),
        (FIRST, ["m.toml", "--shard", "2/2"], "no job matches --shard 2/2"),
        (FIRST, ["m.toml", "-j", "0"], "-j must be 1 or more"),
        (FIRST, ["m.toml", "--gpus", "0,0"], "not a list of different cards"),
        (FIRST, ["m.toml", "--resume"], "no run has been started"),
        (FIRST, ["m.toml", "--resume", "nowhere"], "not a run folder"),
        (FIRST, ["m.toml", "--cpu"], "for legacy configs"),
        (FIRST, ["m.toml", "--out", "m.toml"], "cannot use m.toml as the run folder"),
        (FIRST + "#" * 10_000_000, ["m.toml"], "may hold 10 MB"),
        (
            "[axes]\n" + "".join(f"{a} = {list(range(10))}\n" for a in "abcdefgh") + FIRST,
            ["m.toml"],
            "--pairwise or --shard",
        ),
        ("[vars]\npython = 'python0.1'\n" + FIRST + "[steps.s]\nrun = '{{ python }} x'", ["m.toml"], "--python"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_the_command_line_gives_one_message_and_exit_2(project, content, arguments, message):
    project.write("m.toml", content)
    done = project.tipc("run", *arguments, status=2)
    assert message in done.stderr
    assert (done.stderr.count("\n"), done.stdout) == (1, "")
    assert [path.name for path in project.root.iterdir()] == ["m.toml"]


def test_the_limit_on_jobs_counts_those_that_would_run(project):
    axes = {name: range(10) for name in "abcdefgh"}
    exclude = [f"{name} > 0" for name in "abcdefg"]
    assert len(tipc.run(tipc.Matrix(axes=axes, exclude=exclude, steps={"s": tipc.Step("true")})).jobs) == 10


def test_one_fault_hides_no_other(project):
    project.write("a.toml", 'axes.n = [1]\nsteps.s = { run = "{{ typo }}", over = [] }')
    project.write("b.toml", 'steps.s = { run = "{{ typo }}", needs = ["s"] }')
    project.write("c.toml", 'steps.s = { run = "x", gpus = "0;;" }\nsteps.t = { run = "x", timeout = "soon" }')
    assert "3 files: 6 errors" in project.tipc("check", ".", status=1).stderr


def test_check_lists_every_fault_of_every_file_in_all_modes(project):
    project.write("a.toml", '[steps.s]\nrun = "{{ typo }}"\nretrys = 1\nneeds = ["none"]\n')
    project.write("b.toml", 'modes = ["x", "y"]\n[vars]\nv = { by = "mode", x = 1 }\n[steps.s]\nrun = "echo {{ v }}"')
    project.write("c.toml", FIRST)
    project.write("pyproject.toml", '[project]\nname = "other"')
    done = project.tipc("check", ".", status=1)
    assert [line.split(" ")[0] for line in done.stdout.splitlines()] == [
        "a.toml:2:",
        "a.toml:3:",
        "a.toml:4:",
        "b.toml:3:",
    ]
    assert "3 files: 4 errors" in done.stderr
    assert project.tipc("check", "c.toml").stdout == ""
    project.tipc("check", "missing.toml", status=2)
