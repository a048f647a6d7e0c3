"""Keeps the values of secret environment variables out of the journal, and so out of every report."""

import re
from collections.abc import Mapping

MASK = "***"
_SHORTEST = 6  # a value such as `1` or `false` is no secret, and masking it would garble all output
_SECRET_NAME = re.compile(
    r"(?:^|_)(?:API|AUTH|ACCESS)?TOKENS?(?:$|_)|SECRET|PASSW(?:OR)?D|PASSPHRASE|CREDENTIAL|WEBHOOK|APIKEY|SSHPASS|TOKEN$"
    r"|(?:^|_)(?:KEY|PASS|PAT|AUTH|JWT|COOKIE|DSN)(?:$|_)|._PWD$",
    re.IGNORECASE,
)
# These say where a secret is, or count the tokens of a language model.
_HARMLESS_NAME = re.compile(r"_(?:PATH|FILE|DIR|SOCK|MODE)$|TOKENS(?:$|_)|^TIPC_JOB_TOKEN$", re.IGNORECASE)
_PASSWORD_IN_URL = re.compile(r"://[^/@:\s]*:([^/@\s]+)@")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


class Masker:
    def __init__(self, environment: Mapping[str, str]) -> None:
        values = [value for name, value in environment.items() if is_secret_name(name)]
        values += [match[1] for value in environment.values() for match in _PASSWORD_IN_URL.finditer(value)]
        # A value may be printed line by line, or quoted for the shell, which splits it at each quotation mark.
        values += [piece.strip() for value in values for piece in re.split(r"""[\r\n'"]""", value)]
        self._secrets = sorted({value for value in values if len(value) >= _SHORTEST}, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._secrets)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, MASK)
        return text
