"""Splits shell text into words and operators."""

import re
import shlex

QUOTED = re.compile(r"""\\(?P<escaped>.)|'(?P<single>[^']*)'|"(?P<double>(?>(?:\\.|[^"\\])*))\"""", re.DOTALL)
# Bash treats these words as builtins or keywords, even if a program of that name exists.
_SHELL_WORDS = (
    r"\.|alias|bg|bind|break|builtin|caller|case|cd|command|comp(gen|lete|opt)|continue|coproc|declare|dirs|disown|do"
    r"|done|echo|elif|else|enable|esac|eval|exec|exit|export|fc|fg|fi|for|function|getopts|hash|help|history|if|in|jobs"
    r"|kill|let|local|logout|mapfile|popd|printf|pushd|pwd|read(array|only)?|return|select|set|shift|shopt|source"
    r"|suspend|test|then|times?|trap|type(set)?|ulimit|umask|unalias|unset|until|wait|while"
)
# This matches a command that can start without bash, such as `python train.py --lr=0.1`. It must stay a pattern, since
# processes/spawn.py uses it on Ray workers, which cannot import a function from here.
PLAIN_COMMAND = re.compile(rf"(?!({_SHELL_WORDS})( |$))[\w./-]+( +[\w@%+=:,./-]+)*", re.ASCII)


def tokenizer(blanks: str) -> re.Pattern[str]:
    """Returns a regex that matches one shell operator, or one word with its quotes.

    `blanks` lists the characters that separate words, such as space and tab.
    """
    word = rf"""(?:[^{blanks}'"\\;&|()<>`]|{QUOTED.pattern})+"""
    return re.compile(rf"(?P<operator>>[>|&]?|[;&|()<`])|{word}", re.DOTALL)


_TOKEN = tokenizer(r" \t\n")
_SPACE = re.compile(r"(?:[ \t]|\\\n)*")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")


def literal_command(text: str) -> tuple[dict[str, str], list[str]] | None:
    """Splits a command into its variables and its arguments: `A=1 ls 'a b'` gives `{"A": "1"}, ["ls", "a b"]`.

    Returns `None` if bash would do more than remove quotes, as for `$HOME`, `*.py` or a pipe.
    """
    assignments: dict[str, str] = {}
    words: list[str] = []
    text, place = text.lstrip(" \t\n"), 0
    while text[place:].strip(" \t\n"):
        token = _TOKEN.match(text, place)
        if not token or token["operator"] or _may_expand(token[0]):
            return None
        word = QUOTED.sub(_unquoted, token[0])
        if not words and _ASSIGNMENT.match(token[0]):
            name, _, assignments[name] = word.partition("=")
        else:
            words.append(word)
        place = space.end() if (space := _SPACE.match(text, token.end())) else token.end()
    return assignments, words


def _may_expand(word: str) -> bool:
    if re.search(r"[$*?\[{~#]", QUOTED.sub("", word)):
        return True
    in_double_quotes = "".join(piece["double"] or "" for piece in QUOTED.finditer(word))
    return re.search(r"[$`]", re.sub(r"(?s)\\.", "", in_double_quotes)) is not None


def _unquoted(piece: re.Match[str]) -> str:
    if piece["double"] is not None:
        return re.sub(r'\\([$`"\\])|\\\n', r"\1", piece["double"])
    return "" if piece["escaped"] == "\n" else piece["escaped"] or piece["single"]


def have_same_words(one: str, other: str) -> bool:
    """Tells whether two commands differ only in how their words are quoted and spaced."""

    def words(command: str) -> list[str]:
        lexer = shlex.shlex(command, posix=True, punctuation_chars=";")
        lexer.whitespace_split, lexer.commenters = True, ""
        return list(lexer)

    return words(one) == words(other)


def variables_in(text: str) -> list[str]:
    """Returns the names of the variables that the text reads, as `$NAME` or `${NAME…}`."""
    return [name for name in re.findall(r"\$\$|\$\{?([A-Za-z_]\w*)", text, re.ASCII) if name]


def starts_with_operator(text: str) -> bool:
    """Tells whether the text starts with a shell operator or redirection, as `&& cp …`, `| tee …` and `2> log` do."""
    return re.match(r"\s*(&&|\|\|?|;|[0-9&]?[<>])", text) is not None


def without_last_comment(text: str) -> str:
    """Removes the comment and the blanks at the end of a command."""
    # A `#` stays if a quote follows on its line, since the `#` may then be inside a string.
    return re.sub(r"""\s+#[^\n'"]*\Z""", "", text.rstrip())
