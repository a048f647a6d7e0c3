"""Masks the secrets in the debug log that `tipc --debug` shows."""

import logging
from collections.abc import Iterable

from tipc.masking import Masker

# The masker outlives each run, because a background thread may still log after its run has ended.
_mask = Masker({})


def masked_logger(name: str) -> logging.Logger:
    """Returns the logger of this name, with a filter that masks its messages."""
    logger = logging.getLogger(name)
    logger.addFilter(_mask_record)
    return logger


def hide_from_log(texts: Iterable[str], secrets: Iterable[str] = ()) -> None:
    """Masks `secrets` in the debug log from now on, and any secret found in `texts`, such as a `--token` value."""
    _mask.learn_from(*texts)
    for secret in secrets:
        _mask.learn(secret)


def _mask_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = _mask(record.getMessage()), ()
    return True
