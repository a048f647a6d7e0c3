"""Reads the number after a metric's `label`, as trainers and progress bars print it."""

import re
from functools import lru_cache

_NUMBER = r"""
    (?P<sign> [-+\u2212]? )
    (?: (?P<word> (?i:nan|inf(?:inity)?) ) (?![A-Za-z_])                   # Lightning prints nan.0
      | (?P<digits> (?> (?: [0-9]+ (?:,[0-9]+)+ (?:\.[0-9]+)? | [0-9]+ (?:_[0-9]+)* (?:\.[0-9]*)? | \.[0-9]+ )
                        (?: [eE][-+\u2212]?[0-9]+ )?
                        (?: [.:/][0-9]+(?=[.:/][0-9]) [0-9.:/]+ | [.:][0-9]+ | (?<=\b0)x[0-9a-fA-F]+
                          | [hm][0-9] [0-9.hms]* )? ) )
        (?! %\| )                                                          # a progress bar that has this title
    )
"""
# `loss` is not the end of `val_loss`, `val/loss` or `--loss`.
_WORD_START = r"(?<![A-Za-z0-9_]) (?<![A-Za-z0-9_][-/.@]) (?<!--)"
_WRAPPERS = r"""(?: [A-Za-z][\w.]{0,30}\( | [\[("'] | \\" ){0,4}?"""  # as in tensor([0.5]), np.float32(0.5) and '0.5'


def labelled_values(label: str, line: str) -> dict[int, str]:
    """The text of each value, by its place in the line. A time or a version is given whole, and so is no number."""
    if label not in line:
        return {}
    after_sign, in_table = _patterns(label)
    found = [*after_sign.finditer(line)] or filter(None, [in_table.match(line)])
    return {match.start("sign"): match["sign"] + (match["word"] or match["digits"]) for match in found}


@lru_cache(maxsize=256)
def _patterns(label: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    word = re.escape(label)
    separator = "" if label.endswith(("=", ":")) else r"""(?:\\?["'])? \s*+ [=:\uff1a]"""
    return (
        re.compile(rf"{_WORD_START} {word} {separator} \s*+ {_WRAPPERS} {_NUMBER}", re.VERBOSE),
        # A row of a table with two columns, such as the one that Lightning prints after testing.
        re.compile(rf"[\s|\u2502]*+ {word} (?: \s*+[|\u2502]\s*+ | \s{{2,}}+ ) {_NUMBER} [\s|\u2502]*+ $", re.VERBOSE),
    )
