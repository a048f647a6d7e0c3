"""The README and the docs: their links lead somewhere, and they leave no key or option out."""

import re

import pytest
from legacy_configs import config
from manual import PAGES, blocks

from tipc.cli import COMMANDS, main
from tipc.legacy import detect
from tipc.matrix.schema import SCHEMA


def test_the_example_dialect_works(project, monkeypatch):
    [source] = [text for kind, text in blocks("dialects.md") if kind == "python"]
    project.write("forks/paddlespeech.py", source)
    monkeypatch.setattr(detect.dialects, "__path__", [*detect.dialects.__path__, str(project.root / "forks")])
    monkeypatch.setattr(detect, "all_dialects", detect.all_dialects.__wrapped__)
    changes = {7: "--max_epoch:lite_train_lite_infer=1", 8: "--exp_dir:./exp", 9: "--batch_frames:null", 29: "--ckpt:"}
    text = config("paddleocr", changes).replace("Global.", "").replace("rec_", "").replace("det_", "")
    from tipc import load

    train, _, export, *_ = load(project.write("c.txt", text)).plan("lite_train_lite_infer")
    assert "--seed=1" in train.command
    assert "/checkpoints/latest" in export.command


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    text = PAGES[page].read_text()
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\(([^)]+)\)", text) if "://" not in link):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings], target


def test_every_key_and_option_is_documented():
    manual = "".join(path.read_text() for path in PAGES.values())
    keys = [*SCHEMA["properties"], *SCHEMA["properties"]["steps"]["additionalProperties"]["properties"]]
    assert [key for key in keys if not re.search(rf"`\[?{key}\b", PAGES["format.md"].read_text())] == []
    options = [option.opts for name in COMMANDS for option in main.get_command(None, name).params]
    assert [names for names in options if names[0][0] == "-" and not any(name in manual for name in names)] == []
