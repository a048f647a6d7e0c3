"""Any text in a value reaches the program unchanged."""

import random

import pytest

import tipc
from tipc import Matrix, Step

PIECES = [
    *"'\"\\$`!*?~#&;|<>(){}[] \t\n\r=%-aZé中",
    "$(id)",
    ">(",
    "${HOME}",
    "{{ x }}",
    "{%",
    "$'",
    "\\\n",
    "EOF",
    "\x1b[0m",
]
# Each prints `<`, the value and `>`.
PLACES = {
    "bare": "printf '<%s>' {{ v }}",
    "joined": "printf %s '<'{{ v }}'>'",
    "single": "printf %s '<{{ v }}>'",
    "double": 'printf %s "<{{ v }}>"',
    "ansi": "printf %s $'<{{ v }}>'",
    "substitution": "printf %s \"$(printf '<%s>' {{ v }})\"",
    "nested": 'printf %s "$(printf %s "<{{ v }}>")"',
    "default": 'printf %s "<${UNSET_NAME:-{{ v }}}>"',
    "variable": 'b="<"; printf %s "$b{{ v }}>"',
    "case": "printf %s \"$(case x in x) printf '<%s>' {{ v }};; esac)\"",
    "after_case": 'printf %s "$(case x in x) printf "<";; esac){{ v }}>"',
    "comment": "# it's a comment: {{ v }}\nprintf '<%s>' {{ v }}",
    "escaped": ": \\' \"\\\"\" ${#HOME} $((1 << 2)); printf '<%s>' {{ v }}",
    "document": 'printf %s "$(cat <<END\n<{{ v }}>\nEND\n)"',
    "literal_document": "cat <<'END' | head -c -1\n<{{ v }}>\nEND",
    "after_document": ": <<END\nit's\nEND\nprintf '<%s>' {{ v }}",
    "comment_after_continuation": ": \\\n# it's\nprintf '<%s>' {{ v }}",
    "old_arithmetic": ": $[1 << 2]\nprintf '<%s>' {{ v }}",
    "variable_in_default": 'b="<"; printf %s "${UNSET_NAME:-$b{{ v }}}>"',
    "variable_in_document": 'b="<"; head -c -1 <<END\n$b{{ v }}>\nEND',
    "quotes_in_default": 'printf %s "<${UNSET_NAME:-"{{ v }}"}>"',
    "like_the_end_of_a_document": "tail -c +9 <<END | head -c -1\n\tEND\nEND{{ '<' ~ v }}>\nEND",
    "raw_document": "{{ ': <<END\\nEND' | raw }}\nprintf '<%s>' {{ v }}",
    "case_after_then": "printf %s \"$(if :; then case x in x) printf '<%s>' {{ v }};; esac; fi)\"",
    "array": "printf %s \"$(x=('{{ v }}'); printf '<%s>' \"${x[0]}\")\"",
    "parts": ["printf %s", {"arg": "'", "when": "false"}, "'<{{ v }}>'"],
    "var": "printf %s {{ wrapped }}",
    "expression": "printf %s {{ '<' ~ v ~ '>' }}",
    "raw_quote": "printf %s {{ quote | raw }}<{{ v }}>{{ quote | raw }}",
    "environment": 'printf %s "$VALUE"',
}


@pytest.mark.parametrize("place", PLACES)
def test_any_text_reaches_the_program_unchanged(project, place):
    rng = random.Random(place)
    values = sorted({"", "plain", *("".join(rng.choices(PIECES, k=rng.randint(1, 8))) for _ in range(35))})
    matrix = Matrix(
        vars={"wrapped": "<{{ v }}>", "quote": '"'},
        axes={"v": values},
        env={"VALUE": "<{{ v }}>"},
        steps={"s": Step(PLACES[place])},
    )
    results = tipc.run(matrix)
    printed = [(results.folder / job.log).read_bytes().decode() for job in results.jobs]
    assert printed == [f"<{value}>" for value in values]


def command(run, **variables):
    return next(Matrix(vars=variables, steps={"s": Step(run)}).plan()).command


def test_a_plain_word_is_quoted_where_bash_would_take_it_for_syntax():
    assert command("echo {{ n }}>out {{ n }} {x,{{ v }}} {{ v }}", n=2, v="a,b") == "echo '2'>out 2 {x,'a,b'} a,b"
    assert [command("{{ p }} x", p=word) for word in ("if", "A=1", "python3")] == ["'if' x", "'A=1' x", "python3 x"]


def test_raw_pastes_shell_text_and_a_list_gives_one_word_each():
    assert command("ls {{ x | raw }} {{ y }}", x="*.py | wc", y=["a b", "c"]) == "ls *.py | wc 'a b' c"


def test_shell_text_that_looks_like_jinja_stays():
    assert command("echo ${#x} {% {# '{{ '{{' }}.Id}}'") == "echo ${#x} {% {# '{{.Id}}'"


def test_a_condition_with_no_else_adds_no_word():
    assert command("train {{ '--amp' if amp }}", amp=False).split() == ["train"]


@pytest.mark.parametrize(
    "run", ["echo `echo {{ x }}`", "echo $(({{ x }}))", 'echo "${{ x }}"', "cat <<END\n{{ x }}\nEND"]
)
def test_text_that_cannot_be_kept_as_text_is_refused(run):
    with pytest.raises(tipc.MatrixError):
        command(run, x="(id)\nEND\n")


@pytest.mark.parametrize(
    ("run", "value"),
    [
        ("cat <<END\nE{{ x }}\nEND", "ND"),
        ("cat <<END\n$(echo {{ x }})\nEND", "a\nEND\nb"),
        ("cat <<END\n$(echo {{ x }})\nEND", "a\\\nb"),
        ("cat <<-END\n\t{{ x }}\nEND", "\ta"),
        ("cat <<END\n${A/a/{{ x }}}\nEND", '"'),
        ("echo \"${A:-'{{ x }}'}\"", "$(id)"),
        ("echo $[{{ x }}]", "a[$(id)]"),
    ],
)
def test_a_value_that_bash_would_change_at_its_place_is_refused(run, value):
    assert command(run, x="word")
    with pytest.raises(tipc.MatrixError):
        command(run, x=value)
