"""Reads PaddlePaddle's TIPC configs. Nothing outside this package knows about Paddle.

A *driver* is the bash script that runs such a config. Each Paddle repository has its own fork of the driver, and a
*dialect* is tipc's translation of one fork.

Drivers read a config by line number. A *slot* is tipc's name for one such line, such as `epochs`, and a *layout* is a
driver's list of slots.

A *chain* is Paddle's word for a kind of test, such as training or serving.
"""

from tipc.errors import Fault, MatrixError
from tipc.legacy.chains import why_no_dialect
from tipc.legacy.config import Config
from tipc.legacy.detect import choose_dialect
from tipc.legacy.lines import MAX_LINES, split_lines
from tipc.matrix.overrides import Overrides
from tipc.matrix.spec import MatrixSpec


def read_legacy(
    text: str, file: str, dialect: str | None, cpu: bool, prepare: bool, overrides: Overrides
) -> MatrixSpec:
    if (reason := why_no_dialect(text, file)) is not None:
        raise MatrixError(Fault(file, 1, f"{reason}; --driver names the script that reads such a file"))
    if text.count("\n") > MAX_LINES:
        raise MatrixError(Fault(file, MAX_LINES, f"a legacy config may have {MAX_LINES:,} lines, and this has more"))
    lines = split_lines(text)
    chosen = choose_dialect(lines, file, dialect)
    return chosen(Config(file, lines, chosen.layout), cpu, overrides).matrix(prepare)
