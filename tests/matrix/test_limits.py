"""What would take too much time or memory is refused with its line and the limit. benchmarks/planning.py times it."""

import pytest

import tipc

DIGITS, CHARACTERS, ENTRIES, STEPS = "1,000 digits", "1,000,000 characters", "100,000 entries", "500,000 operations"
BIG = "('x' * 10**5)"
EXPRESSIONS = {
    "9 ** (9 ** 9)": DIGITS,
    "10**900 * 10**900": DIGITS,
    "1 | round(-10**9)": DIGITS,
    "('f' * 10**5) | int(base=16)": DIGITS,
    "'x' * 10**10": CHARACTERS,
    f"10**5 * [{BIG}]": CHARACTERS,
    "[1] * 10**10": ENTRIES,
    "'x' | center(10**10)": CHARACTERS,
    "'x' | center(width=10**10)": CHARACTERS,
    "'x'.ljust(10**10)": CHARACTERS,
    "('x' | attr('zfill'))(10**10)": CHARACTERS,
    "('x' | e).rjust(10**10)": CHARACTERS,
    "(1).to_bytes(10**10, 'big')": CHARACTERS,
    "('\\t' * 10**5).expandtabs(10**5)": STEPS,
    f"('\\n' * 10**5) | indent({BIG}, blank=true)": STEPS,
    "'x' | indent(10**10)": CHARACTERS,
    "[1] | tojson(indent=10**10)": CHARACTERS,
    "[1] | batch(10**10, 0) | list": CHARACTERS,
    "[1] | slice(10**10) | list": CHARACTERS,
    f"{BIG} | replace('x', {BIG})": STEPS,
    f"{BIG} | replace(new={BIG}, old='')": STEPS,
    f"{BIG}.replace('', {BIG})": STEPS,
    f"{BIG}.translate({{120: {BIG} }} )": STEPS,
    f"{BIG}.join({BIG})": STEPS,
    f"range(10**5) | join({BIG})": STEPS,
    f"('x ' * 500) | wordwrap(1, wrapstring={BIG})": STEPS,
    "'%10000000000s' % 'x'": CHARACTERS,
    "'%.*f' % (10**9, 1.0)": CHARACTERS,
    "'%((a))1000000000s' | format(a=1)": CHARACTERS,
    "'%1000000000d' is odd": CHARACTERS,
    f"('%(a)s' * 10**5) % {{'a': {BIG} }} ": STEPS,
    "'{:10000000000}'.format(1)": CHARACTERS,
    "'{:{}{}{}d}'.format(1, 999, 999, 9999)": CHARACTERS,
    "'{a:.1000000000f}'.format_map({'a': 1.0})": CHARACTERS,
    f"('{{0}}' * 10**5).format({BIG})": STEPS,
    "range(10**5) | map('center', 10**5) | join": STEPS,
    "([range(300)] * 300) | map('map', 'string') | map('join') | join": STEPS,
    "range(10**5) | select('in', range(10**5)) | list": STEPS,
    "([[1]] * 15000) | sum(start=[])": STEPS,
    "(['x'] * 10**4) | sort(attribute='0.' * 10**4 ~ '0')": STEPS,
    f"range(10**4) | groupby(0, {BIG})": STEPS,
    f"{BIG} | wordwrap(1)": STEPS,
    "('(' * 10**5) | urlize": STEPS,
    f"{BIG}.rfind('x' * 10**4 ~ 'y')": STEPS,
    " ~ ".join(["'x' * 10**6"] * 300): STEPS,
    "range(10**10)": "100,000 numbers",
    "range(0, 10**23, 2**61 - 1) | unique": "18 digits",
    "[" * 11 + "]" * 11: "10 deep",
    "(" * 5000 + "1" + ")" * 5000: "nested too deeply",
    "[" + "1," * 50000 + "]": "100,000 characters",
    "version('1.' * 10**5 ~ '1')": "not a version",
}


def doubling(first, then, table="vars"):
    lines = [f"v{number + 1} = {then.replace('V', f'v{number}')}" for number in range(40)]
    return "\n".join(["axes.a = ['xy']", f"[{table}]", f"v0 = {first}", *lines, "[steps.s]", "run = 'echo {{ USED }}'"])


FILES = {
    "text": doubling("'xy'", "'{{ V }}{{ V }}'").replace("USED", "v40"),
    "text of an axis": doubling("'{{ a }}'", "'{{ V }}{{ V }}'").replace("USED", "v40"),
    "expression": doubling("'{{ a }}'", "'{{ V ~ V }}'").replace("USED", "v40"),
    "unused": doubling("'xy'", "'{{ V + V }}'").replace("USED", "a"),
    "list": doubling("[1]", "'{{ V + V }}'").replace("USED", "v40"),
    "nested list": doubling("[1]", "['{{ V }}', '{{ V }}']").replace("USED", "v40"),
    "nested in an expression": doubling("[1]", "'{{ [V, V] }}'").replace("USED", "v40"),
    "wide nested list": doubling("[1]", "'{{ [V, V, V, V, V] }}'").replace("USED", "v40"),
    "number": doubling("9", "'{{ V * V }}'").replace("USED", "v40"),
    "environment": doubling("'xy'", "'$V$V'", "env").replace("USED", "a"),
    "many vars": doubling("\"{{ 'x' * 10**6 }}\"", "'{{ V | upper }}'").replace("USED", "a"),
    "command": f"vars.v = \"{{{{ 'x' * 10**6 }}}}\"\nsteps.s.run = '{'{{ v }}' * 10_000}'",
    "variable": f"vars.v = '{{{{ range(10**5) }}}}'\nsteps.s = {{ run = 'x', env.A = '{'{{ v }}' * 10_000}' }}",
    "comparison": "axes.a = [1]\nsteps.s = { run = 'x', when = 'a == 9 ** (9 ** 9)' }",
}


def file_of(expression):
    return f'\nsteps.s.run = "echo {{{{ {expression.replace(chr(92), chr(92) * 2)} }}}}"'


def commands(project, text):
    project.write("m.toml", text.encode())
    return [job.command for job in tipc.load("m.toml").plan()]


@pytest.mark.parametrize("expression", EXPRESSIONS, ids=lambda text: text[:40])
def test_an_expression_past_a_limit_is_refused(project, expression):
    with pytest.raises(tipc.MatrixError, match=rf"^m.toml:2: steps.s.run: .{{0,400}}{EXPRESSIONS[expression]}"):
        commands(project, file_of(expression))


@pytest.mark.parametrize("name", FILES)
def test_values_that_build_on_each_other_are_refused(project, name):
    with pytest.raises(tipc.MatrixError, match=r"^m.toml:\d+: .* may .*at most"):
        commands(project, FILES[name])


def test_a_chain_of_vars_on_a_missing_value_fails_once_for_each(project):
    text = doubling("{ env = 'NO_SUCH_NAME' }", "'{{ V ~ 1 }}'").replace("USED", "v40")
    with pytest.raises(tipc.MatrixError, match=r"m.toml:3: vars.v0: .*NO_SUCH_NAME is not set"):
        commands(project, text)


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("'x' * 200000", "x" * 200_000),
        ("('x' * 200000) | replace('x', 'ab') | upper | trim", "AB" * 200_000),
        ("('x' * 9000 ~ 'DOC') | replace('DOC', 'y' * 9000)", "x" * 9000 + "y" * 9000),
        ("range(100000) | join(',')", ",".join(map(str, range(100_000)))),
        ("range(5000) | select('odd') | map('string') | map('length') | sum", "9445"),
        ("'%03d-%s' % (7, 'a') ~ '{:.2f}{x:>3}'.format(0.5, x='_y_') ~ '%d' | format(2 ** 10)", "007-a0.50_y_1024"),
        ("'a,b'.split(',') | reverse | join('-') ~ '+'.join(['c', 'd']) ~ 3.10", "b-ac+d3.1"),
        ("'some' if [2] | select('odd') else 'none'", "none"),
        ("1 ** (10**100) + 2 ** -1", "1.5"),
    ],
    ids=lambda text: text[:20],
)
def test_what_stays_within_the_limits_works(project, expression, text):
    assert commands(project, file_of(expression)) == [f"echo {text}"]


def test_a_command_that_the_file_spells_out_has_no_limit_of_its_own(project):
    words = "word " * 300_000
    assert commands(project, f"axes.a = [1]\nsteps.s.run = '{words}{{{{ a }}}}'") == [f"{words}1"]


def test_version_against_a_word_says_what_to_do(project):
    text = "axes.v = ['2.1', 'develop']\nsteps.s = { run = 'echo {{ v }}', when = \"%s\" }"
    for condition in ("version(v) > '2'", "version('2.1') == 'develop'"):
        with pytest.raises(tipc.MatrixError, match=r"m.toml:2: .*'develop' is not a version.*test for it first"):
            commands(project, text % condition)
    assert commands(project, text % "v == 'develop' or version(v) > '3'") == ["echo develop"]


def test_a_version_under_any_key_is_a_value_or_a_message(project):
    assert commands(project, "steps.s = { run = 'x', creates = '{{ version(1) }}' }") == ["x"]
    with pytest.raises(tipc.MatrixError, match=r"steps.s.timeout: .* is not a number"):
        commands(project, "steps.s = { run = 'x', timeout = '{{ version(1) }}' }")
