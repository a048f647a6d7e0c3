"""Turns TOML text into a checked matrix."""

import os
from pathlib import PurePath

from tipc.matrix.includes import with_included
from tipc.matrix.merging import Merged
from tipc.matrix.mistakes.search import checked
from tipc.matrix.origin import Origin
from tipc.matrix.overrides import Overrides
from tipc.matrix.spec import MatrixSpec
from tipc.matrix.toml_document import parse_document
from tipc.matrix.validate import validate


def read_toml(text: str, file: str, overrides: Overrides | None = None) -> MatrixSpec:
    """Parses and checks a TOML matrix, with the files that it includes.

    `overrides` holds the `--set` values, so that the checks accept a value that `--set` adds to an axis. The caller
    must still apply them to the matrix.
    """
    documents = with_included(parse_document(text, file))
    merged = Merged(documents)
    included = tuple(os.path.realpath(document.file) for document in documents[:-1])
    origin = Origin(file, merged.line_of, included=included, file_of=merged.file_of)
    if problems := merged.extend_steps():
        raise origin.error(*problems)
    return checked(validate({"name": PurePath(file).stem, **merged.table}, origin), overrides)
