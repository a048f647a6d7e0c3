"""No secret is stored or shown, wherever it comes from and however a job prints it."""

import random
import subprocess

import pytest

from tipc.execute.echo import Echo
from tipc.masking import MaskedStream, Masker

SECRET = "made-up-4711"


def everything_stored(project):
    files = (path for folder in (".tipc", "out") for path in (project.root / folder).rglob("*") if path.is_file())
    return "".join(path.read_text(errors="replace") for path in files)


@pytest.mark.parametrize(
    ("keys", "word", "options", "env"),
    [
        ("", "$HF_TOKEN", [], {"HF_TOKEN": SECRET}),
        ("", "$REPO", [], {"REPO": f"git+https://{SECRET}@example.invalid/r"}),
        ("", "${DB:13:12}", [], {"DB": f"postgres://u:{SECRET}@example.invalid/r"}),
        ("vars.api_key = ''", "{{ api_key }}", ["--set", f"api_key={SECRET}"], {}),
        ("vars.api_key = { env = 'PLAIN' }", "{{ api_key }}", [], {"PLAIN": SECRET}),
        (f"vars.password = {{ by = 'n', 1 = '{SECRET}' }}", "{{ password }}", [], {}),
        (f"env.WANDB_API_KEY = '{SECRET}'", "$WANDB_API_KEY", [], {}),
        ("steps.s.env.WANDB_API_KEY = '$PLAIN'", "$WANDB_API_KEY", [], {"PLAIN": SECRET}),
        ("vars.w = ''\nenv.AUTH = '{{ n }} {{ w }}'", "$AUTH", ["--set", f"w={SECRET}"], {}),
        ("vars.w = ''", "https://me:{{ w }}@example.invalid {{ w }}", ["--set", f"w={SECRET}"], {}),
        ("", f"'https://example.invalid/a?n=1&access_token={SECRET}'", [], {}),
        ("", "", ["--append", f"s=--hub-token {SECRET}"], {}),
    ],
)
def test_a_secret_is_neither_stored_nor_shown(project, keys, word, options, env):
    project.write(
        "m.toml",
        f"""
        axes.n = [1]
        status_log = "out/status.log"
        {keys}
        steps.s.run = "echo {word} | tee shown.txt; false"
        steps.s.log = "out/copy.log"
        steps.s.show = "shown.txt"
        steps.s.retries = 1
        """,
    )
    commands = [project.tipc("run", "m.toml", "-v", *options, env=env, status=1)]
    for style in ("table", "jsonl", "shell"):
        commands.append(project.tipc("plan", "m.toml", "--format", style, *options, env=env))
    assert "***" in commands[0].stdout + commands[0].stderr
    assert SECRET not in "".join(done.stdout + done.stderr for done in commands) + everything_stored(project)


def test_an_error_does_not_quote_a_secret(project):
    project.write("m.toml", "vars.token = 1\nsteps.s.run = 'echo {{ token }}'")
    said = project.tipc("run", "m.toml", "--set", f"token={SECRET}", status=2).stderr
    assert "'***' is not a number" in said


@pytest.mark.parametrize("command", ["check", "plan", "run"])
@pytest.mark.parametrize(
    "keys", ["vars.token = 'SECRET'\nsteps.s.timeout = '{{ token }}'", "axes.api_key = ['SECRET']"]
)
def test_a_fault_in_the_matrix_does_not_quote_its_secret(project, command, keys):
    project.write("m.toml", keys.replace("SECRET", SECRET) + "\nsteps.s.run = 'true'")
    done = project.tipc(command, "m.toml", status=1 if command == "check" else 2)
    assert "m.toml:" in done.stdout + done.stderr
    assert SECRET not in done.stdout + done.stderr


def test_a_job_gets_the_secret_and_its_checks_see_the_real_output(project):
    project.write(
        "m.toml",
        """
        steps.match = { run = "echo start; echo $DB_PASSWORD: refused", fail_on = "mydbase: refused" }
        steps.count = { run = "echo n: 1; echo n: 12345678", metrics.n = { label = "n", take = "mean" } }
        """,
    )
    project.tipc("run", "m.toml", "--out", "out", env={"DB_PASSWORD": "mydbase", "PIN_TOKEN": "234567"}, status=1)
    results = project.finished("out")
    assert results["m:match"]["reason"] == "fail_on: '***: refused' matched '***: refused'"
    assert results["m:count"]["metrics"] == {"n": 6172839.5}
    assert "mydbase" not in everything_stored(project)


def test_a_secret_written_letter_by_letter_is_masked(project):
    run = 'for i in $(seq 0 11); do printf %s "${HF_TOKEN:i:1}"; sleep 0.01; done; printf " made"'
    project.write("m.toml", f"steps.s.run = '{run}'")
    assert project.tipc("run", "m.toml", "--out", "out", env={"HF_TOKEN": SECRET}).stdout.startswith("*** made\n")
    assert project.read(f"out/{project.finished('out')['m:s']['log']}") == "*** made"


@pytest.mark.parametrize("seed", range(20))
def test_the_masked_output_does_not_depend_on_where_it_is_split(seed):
    rng = random.Random(seed)
    mask = Masker({"A_TOKEN": "abcabd", "B_TOKEN": "abcabd-and-more", "PASSWORD": "two wörds"})
    parts = {
        "abcabd": "***",
        "abcabd-and-more": "***",
        "two wörds": "***",
        "\nabc\x1b[1mabd\n": "\n***\n",
        " https://unknown@host ": " https://***@host ",
        " redis://:pw@host ": " redis://***@host ",
    }
    parts |= {text: text for text in (" ssh://git@host ", "abc.", "\n", "\r", " ", "x" * 3000, "\0")}
    chosen = rng.choices(list(parts), k=60)
    data, stream, pieces = "".join(chosen).encode(), MaskedStream(mask), []
    while data:
        size = rng.choice([1, 1, 2, 7, 500])
        pieces.append(stream.feed(data[:size]))
        data = data[size:]
    pieces.append(stream.finish())
    assert b"".join(piece.masked for piece in pieces).decode() == "".join(map(parts.get, chosen))
    assert b"".join(piece.original for piece in pieces).decode() == "".join(chosen)


def test_harmless_output_is_not_held_back():
    stream = MaskedStream(Masker({"HF_TOKEN": SECRET}))
    for data in (b"....", b"\r 40%|####  | 4/10 [00:01<00:02, 3.1it/s]", b"(Pdb) "):
        assert stream.feed(data).masked == data


def test_options_about_tokens_and_keys_are_no_secrets(project):
    command = "echo --pad_token=<|endoftext|> --max-tokens 1000000 --key=accuracy ssh://ubuntu@host --token=$HF_TOKEN"
    project.write("m.toml", f"vars.sort_key = 'accuracy'\nsteps.s.run = '{command}'")
    assert project.plan("m.toml")[0]["command"] == command


def test_a_script_takes_its_secrets_from_the_environment(project):
    project.write("m.toml", "vars.api_key = ''\nenv.A = '$HF_TOKEN'\nsteps.s.run = 'echo {{ api_key }} \"$A\"'")
    env = {"HF_TOKEN": "$HOME, really"}
    script = project.tipc("plan", "m.toml", "--format", "shell", "--set", f"api_key={SECRET}", env=env).stdout
    assert "really" not in script
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=env | {"api_key": SECRET})
    assert done.stdout == f"{SECRET} $HOME, really\n"
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, env=env)
    assert done.returncode != 0
    assert "api_key" in done.stderr


def test_the_logs_that_a_launcher_writes_are_masked(project):
    project.write("m.toml", "steps.s.run = 'mkdir {{ job.dir }}/logs; env > {{ job.dir }}/logs/envlog.0'")
    project.tipc("run", "m.toml", env={"HF_TOKEN": SECRET})
    assert "HF_TOKEN=***" in everything_stored(project)
    assert SECRET not in everything_stored(project)


@pytest.mark.parametrize("word", ["{{ t }}", "'{{ t }}'", '"{{ t }}"'])
@pytest.mark.parametrize("start", ["it's ", 'a"b ', "a$b "])
def test_an_option_s_secret_may_hold_quotation_marks(project, word, start):
    project.write("m.toml", f"vars.t = ''\n[steps.s]\nrun = '''echo --token {word} end'''")
    done = project.tipc("run", "m.toml", "--set", f"t={start}{SECRET}")
    assert "--token" in everything_stored(project)
    assert SECRET not in everything_stored(project) + done.stdout + done.stderr


@pytest.mark.parametrize("outer, inner", ["\"'", "'\""])
def test_an_option_s_secret_may_end_a_quoted_command(project, outer, inner):
    command = f"bash -c {outer}echo --token {inner}{SECRET}{inner}{outer} && echo {outer}the end{outer}"
    project.write("m.toml", f"[steps.s]\nrun = '''{command} '''")
    done = project.tipc("run", "m.toml")
    assert "&& echo" in everything_stored(project)
    assert SECRET not in everything_stored(project) + done.stdout + done.stderr


def test_an_interactive_job_cannot_show_a_secret_by_printing_it_in_pieces(project):
    run = "printf ${HF_TOKEN::7}; sleep 0.3; echo ${HF_TOKEN:7}; printf ${HF_TOKEN::4}"
    project.write("m.toml", f"steps.s.run = '{run}'")
    shown = project.tipc("run", "m.toml", "--interactive", env={"HF_TOKEN": SECRET}).stdout
    assert SECRET not in shown
    assert "***\nmade" in shown


@pytest.mark.parametrize(
    ("printed", "shown"),
    [(f"a {SECRET} b", "a ma*** b"), ("x://me:unknown@host ", "x://***@host "), ("made-up-47", "made-up-47")],
)
def test_the_terminal_gets_at_most_two_characters_of_a_secret(printed, shown):
    echo = Echo(Masker({"HF_TOKEN": SECRET}))
    assert b"".join(echo.feed(each.encode()) for each in printed) + echo.finish() == shown.encode()


def test_the_terminal_shows_each_key_at_once():
    echo, keys = Echo(Masker({"HF_TOKEN": SECRET})), [each.encode() for each in "if path: max(gamma)"]
    assert list(map(echo.feed, keys)) == keys
