"""A warm job cannot pass on a submodule that only a preloaded import has loaded."""

import pytest
from warm_support import PYTHON, Warm


@pytest.fixture
def warm(project, monkeypatch):
    warm = Warm(project, monkeypatch)
    project.write("lib/plain/__init__.py", "from . import own")
    project.write("lib/plain/own.py", "")
    project.write("lib/plain/part.py", "")
    project.write(
        "lib/lazy/__init__.py", "import importlib\n__getattr__ = lambda name: importlib.import_module(f'lazy.{name}')"
    )
    project.write("lib/lazy/part.py", "")
    warm.module("import importlib.util, logging.handlers, xml.dom.minidom, plain.part, lazy.part")
    return warm


@pytest.mark.parametrize(
    ("script", "preload"),
    [
        ("import logging; logging.handlers", "heavy"),
        ("import xml.dom; xml.dom.minidom; import heavy", "heavy"),
        ("import plain; plain.part", "heavy"),
        ("import plain; assert hasattr(plain, 'part')", "heavy"),
        ("import plain; plain.part", "plain.part"),
    ],
)
def test_a_forgotten_import_fails_as_it_does_cold(warm, project, script, preload):
    project.write("job.py", script)
    [job] = warm.run(f"{PYTHON} job.py", preload=preload)
    assert job.status == "failed" and "without importing it" in warm.remarks[-1]


def test_a_script_that_imports_what_it_uses_stays_warm(warm, project):
    scripts = [
        "import plain.part; plain.part; print(type(plain))",
        "from plain import part; import plain; plain.part",
        "import plain.part as part, plain; plain.part",
        "import importlib, plain; importlib.import_module('plain.part'); plain.part",
        "import plain; plain.own",
        "import lazy; lazy.part",
        "import heavy, logging, plain; logging.handlers, plain.part; print(type(logging))",
        "from xml.dom.minidom import parseString; import xml; print(xml.dom.minidom.parseString('<a/>').toxml())",
    ]
    for number, script in enumerate(scripts):
        project.write(f"job{number}.py", script)
    warm.assert_same_as_cold(*(f"{PYTHON} job{number}.py" for number in range(len(scripts))), imports=1)
