"""Which names and headers hold a secret."""

import pytest

from tipc import MatrixError, load
from tipc.masking import Masker


@pytest.mark.parametrize(
    "text",
    [
        "curl -H 'Authorization: Bearer made-up-1'",
        'curl --header "X-Api-Key: made-up-1"',
        "AccountName=a;AccountKey=made-up-1;Port=1",
    ],
)
def test_a_secret_inside_a_text_is_learnt(text):
    assert Masker({"SETTING": text})("made-up-1") == "***"


@pytest.mark.parametrize("name", ["privateKey", "AUTHORIZATION", "HF_TOKEN2"])
def test_a_secret_name(name):
    assert Masker({name: "made-up-1"})("made-up-1") == "***"


@pytest.mark.parametrize("name", ["token_budget", "max_token", "image_token", "key_name", "AUTH_METHOD", "monitor_key"])
def test_a_harmless_name(name):
    assert Masker({name: "131072"})("131072") == "131072"


@pytest.mark.parametrize(
    "line", ["token = made-up-1", 'env = { API_KEY = "made-up-1 }', "url = https://me:made-up-1@h"]
)
def test_a_broken_line_is_quoted_without_its_secret(tmp_path, line):
    (tmp_path / "m.toml").write_text(line)
    with pytest.raises(MatrixError, match="broken TOML") as error:
        load(tmp_path / "m.toml")
    assert "made-up-1" not in str(error.value)
