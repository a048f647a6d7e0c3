"""Fuzzes shell quoting against real bash. See README.md."""

import re
import shutil
import subprocess
import sys
import tempfile

import atheris

with atheris.instrument_imports(include=["tipc"]):
    from tipc.matrix.shell import render_command
    from tipc.matrix.template import parse_template
    from tipc.model.values import BadValue

BASH = shutil.which("bash") or "bash"
PLAIN = "QQ"
PIECES = [*"'\"\\$`!*?~#&;|<>(){}[] \t\n=%,-:aZ1é", "END", "D", "$S", "\\\n", "$(", "${"]
# A capital word stands for one of its entries. The first entry of each leads no further.
GRAMMAR = {
    "COMMAND": [
        "printf '<%s>' {{ v }}",
        "printf '<%s>' WORD WORD",
        "printf '<%s>' WORD",
        "COMMAND\nCOMMAND",
        "ASIDE\nCOMMAND",
        "( COMMAND\n)",
        "{ COMMAND\n}",
        "case x in y) ;; x) COMMAND\n;; esac",
        "case x in (x) COMMAND\nesac",
        "if true; then case x in x) COMMAND\n;; esac; fi",
        "x=WORD; printf '<%s>' \"$x\"",
        "x=(WORD WORD); printf '<%s>' \"${x[@]}\"",
        "for x in WORD; do printf '<%s>' \"$x\"; done",
        "[[ WORD ]] || :; COMMAND",
        "IFS= read -rd '' x <<< WORD || printf '<%s>' \"$x\"",
        "IFS= read -rd '' x < <( COMMAND\n) || printf '<%s>' \"$x\"",
        "IFS= read -rd '' x <<END || printf '<%s>' \"$x\"\nDOCUMENT\nEND",
        "IFS= read -rd '' x <<-END || printf '<%s>' \"$x\"\n\tDOCUMENT\n\tEND",
        "IFS= read -rd '' x <<'END' || printf '<%s>' \"$x\"\nSINGLE\nEND",
    ],
    "ASIDE": [
        "# it's {{ v }} \"",
        ": $((1 << 2)) $(( (1) + (2) )) ${#S} $#",
        "((1 << 2))",
        ": \\' \\\" \\# a#b case esac",
        ": `: a`",
        ": <<END <<'END'\n'\nEND\n\"\nEND",
        ": $[1 << 2]",
        ": ${S# #} {a,b}",
        ": \\\n# '",
    ],
    "WORD": ["{{ v }}", "WORDWORD", "x", "\\'", "'SINGLE'", '"DOUBLE"', "$'ANSI'", '$"DOUBLE"', "$E", "x${U:-WORD}"],
    "SINGLE": ["{{ v }}", "SINGLESINGLE", "x", '"', "\\", "$", "$(", "#", "`", "\nENDx", "\nEND{{ v }}", "\n\tEND."],
    "ANSI": ["{{ v }}", "ANSIANSI", "x", "\\'", "\\\\", '"', "$", "\\t"],
    "DOUBLE": ["{{ v }}", "DOUBLEDOUBLE", "DOCUMENT", '\\"', "'", '${U:-"DOUBLE"}'],
    "DOCUMENT": [
        "{{ v }}",
        "DOCUMENTDOCUMENT",
        *("x", " ", "#", "\\\\", "\\$", "$S", "${S}", "(", ")", "'", "\\\n", "\nEN{{ v }}"),
        "$( COMMAND\n)",
        "${U:-{{ v }}}",
        "${U:-$S{{ v }}}",
        "${S:+'{{ v }}'}",
        "${S/s/{{ v }}}",
    ],
}


def expand(data: atheris.FuzzedDataProvider, text: str, depth: int) -> str:
    return re.sub(
        "|".join(GRAMMAR),
        lambda word: expand(data, data.PickValueInList(GRAMMAR[word[0]]) if depth else GRAMMAR[word[0]][0], depth - 1),
        text,
    )


def bash(command: str, folder: str) -> tuple[int, bytes, bytes]:
    env = {"PATH": "/nonexistent", "HOME": folder, "S": "s", "E": "e", "LC_ALL": "C.UTF-8"}
    done = subprocess.run(
        [BASH, "-c", command], cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, timeout=10
    )
    return done.returncode, done.stdout, done.stderr


def check(source: str, value: str, folder: str) -> str | None:
    """What is wrong with how this value is put into this command."""
    try:
        plain, quoted = (render_command([parse_template(source)], {"v": each}) for each in (PLAIN, value))
    except BadValue:
        return None
    status, expected, errors = bash(plain, folder)
    if (
        status
        or errors
        or (found := bash(quoted, folder)) == (0, expected.replace(PLAIN.encode(), value.encode()), b"")
    ):
        return None
    return f"{source!r} with {value!r} became {quoted!r}, and gave {found}"


def main(folder: str) -> None:
    def test_one(raw: bytes) -> None:
        data = atheris.FuzzedDataProvider(raw)
        value = "".join(data.PickValueInList(PIECES) for _ in range(data.ConsumeIntInRange(0, 6)))
        if problem := check(expand(data, "COMMAND", 5), value, folder):
            raise AssertionError(problem)

    atheris.Setup(sys.argv, test_one)
    atheris.Fuzz()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
