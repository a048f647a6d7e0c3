import pytest

from tipc.errors import closest

KEYS = ["run", "over", "needs", "after", "when", "gpus", "timeout", "retries", "creates", "skip_if", "allow_failure"]


@pytest.mark.parametrize(
    ("word", "meant"),
    [
        ("rnu", "run"),
        ("need", "needs"),
        ("GPU", "gpus"),
        ("retry", "retries"),
        ("timeout_s", "timeout"),
        ("skip-if", "skip_if"),
        ("alow_faliures", "allow_failure"),
    ],
)
def test_a_slip_gets_its_word(word, meant):
    assert closest(word, KEYS) == meant


@pytest.mark.parametrize("word", ["inputs", "against", "agree", "repeat", "order", "cleanup", "timer_limit", "x", ""])
def test_another_word_gets_none(word):
    assert closest(word, KEYS) is None
