"""Reads the value after a metric's `label`, as trainers and progress bars print it."""

import re
from functools import lru_cache

from tipc.judging.quantities import SPACED, whole_value

_VALUE = re.compile(
    r"""
    \s*+ (?P<wrappers> (?: [A-Za-z][\w.]{0,30}\( | [\[("'] | \\" ){0,4}? )   # tensor([0.5]), np.float32(0.5), '0.5'
    (?P<number> [-+\u2212]?
        (?: (?P<word> (?i:nan|inf(?:inity)?) ) (?![A-Za-z_])                  # Lightning prints nan.0
          | (?> (?: [0-9]+ (?:,[0-9]+)+ (?:\.[0-9]+)? | [0-9]+ (?:_[0-9]+)* (?:\.[0-9]*)? | \.[0-9]+ )
                (?: [eE][-+\u2212]?[0-9]+ )? ) ) )
    """,
    re.VERBOSE,
)
_NEXT_ENTRY = re.compile(r"[,\s]\s*[-+]?(?:\.?[0-9]|(?i:nan|inf)\b)")
# `loss` is not the end of `val_loss`, `val/loss` or `--loss`.
_IN_A_WORD = re.compile(r"(?:[A-Za-z0-9_][-/.@]?|--)\Z")
_AFTER_A_VALUE = re.compile(r"(?:[=:]\s*-?(?:[0-9]+|nan|inf)|(?<![\w.])[0-9]+\.[0-9]+(?:e-?[0-9]+)?)\Z")
_NO_HEADING = re.compile(r"(?i)[=:]|\b(?:none|null|n/?a|nan|inf|error|failed)\b")
_LOOK_BACK = 40  # This counts characters.


def labelled_values(label: str, line: str) -> dict[int, str]:
    """Finds the values that follow `label` in a line, each keyed by its index in the line.

    For example, `loss=0.25` gives `{5: "0.25"}`. A value that is not a number is given as "".
    """
    if label not in line:
        return {}
    with_sign, in_table = _patterns(label)
    found = {}
    for match in with_sign.finditer(line):
        if (text := _value_at(line, match.end())) is not None and _starts_a_word(line, match.start(), text):
            found[match.end()] = text
    if not found and (row := in_table.match(line)):
        cell = row["cell"].strip()
        found[row.start("cell")] = cell if cell == _value_at(cell, 0) else ""
    return found


def table_cell(label: str, line: str) -> str:
    """Returns the cell beside `label` in a two-column table: `0.9` for `| acc | 0.9 |`, and "" for any other line."""
    row = _patterns(label)[1].match(line)
    return row["cell"].strip() if row else ""


def is_heading(cell: str) -> bool:
    """Says whether a table cell could be the name of a column, as `acc` could, but not `0.9`, `None` or `---`."""
    return cell[0].isalpha() and not _VALUE.match(cell) and not _NO_HEADING.search(cell)


def _starts_a_word(line: str, start: int, value: str) -> bool:
    if not _IN_A_WORD.search(line, max(start - 2, 0), start):
        return True
    # Where the lines of two ranks run together, a label comes straight after the other's last value or word.
    if line[start - 1].isalnum() and value.lstrip("+-").lower() == "nan":
        return True
    return _AFTER_A_VALUE.search(line, max(start - _LOOK_BACK, 0), start) is not None


def _value_at(line: str, place: int) -> str | None:
    """Reads the value that starts at `line[place]`.

    A single number is returned as text, such as "0.25". A value that is not a single number, such as `[1, 2]`, gives
    "". The percentage of a progress bar gives `None`.
    """
    if not (value := _VALUE.match(line, place)):
        return ""
    if line.startswith("%|", value.end()):
        return None  # In a progress bar such as `loss: 50%|`, the percentage is not the metric's value.
    is_in_list = "[" in value["wrappers"] or value["wrappers"] == "("
    if is_in_list and _NEXT_ENTRY.match(line, value.end()):
        return ""
    # A list whose brackets do not all close after one entry has more, perhaps in the next line.
    depth = value["wrappers"].count("[")
    if depth and not line.startswith("]" * depth, max(line.find("]", value.end()), value.end())):
        return ""
    if SPACED.match(line, value.start("number")):
        return ""
    return value["number"] if value["word"] else whole_value(line, *value.span("number"))


@lru_cache(maxsize=256)
def _patterns(label: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    word = re.escape(label)
    separator = "" if label.endswith(("=", ":")) else r"""(?:\\?["'])?\s*+[=:\uff1a]"""
    return (
        re.compile(word + separator),
        # This matches a row of a two-column table, such as Lightning prints after testing, or bash's `time`.
        re.compile(rf"[\s|\u2502]*+{word}(?:\s*+[|\u2502]|\s\s|\t)(?P<cell>[^|\u2502]++)[\s|\u2502]*+$"),
    )
