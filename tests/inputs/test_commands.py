import pytest

from tipc.inputs.commands import named_files


@pytest.mark.parametrize(
    ("command", "read"),
    [
        ("python train.py -c configs/a.yaml -o Global.epochs=2", ["train.py", "configs/a.yaml"]),
        ("python3 train.py --config=a.conf2 --data x.csv", ["train.py", "a.conf2"]),
        ("python 'my train.py' cfg=b.yml", ["my train.py", "b.yml"]),
        ("python -u -m pkg.train", ["pkg/train.py", "pkg/train/__main__.py"]),
        ("./check --fast", ["check"]),
        ("A=1 bash runme", ["runme"]),
        ("if . env; then ./go; fi", ["env", "go"]),
        ("cd deploy && python infer.py", ["infer.py", "deploy/infer.py"]),
        ("bash -ec 'python x.py; echo > y.json'", ["x.py"]),
        ("pytest tests/test_a.py::test_one", ["tests/test_a.py"]),
        ("pip install -r requirements-dev.txt", ["requirements-dev.txt"]),
        ("tool < in.json 2>&1 | tee out.json", ["in.json"]),
        ("python $SCRIPT \\\n --out m.json", ["s.py"]),
        ("cp base.yaml work.yaml", ["base.yaml"]),
        ("python a.py # it's fine", ["a.py"]),
        ("echo hello >> ran.txt", []),
    ],
)
def test_a_command_names_its_scripts_and_configs(command, read, monkeypatch):
    monkeypatch.setenv("SCRIPT", "s.py")
    named = named_files(command, ".", {})
    assert {path for path in named.read if path not in named.written and ";" not in path} == set(read)


def test_paths_start_at_the_jobs_folder_and_its_variables_count():
    assert set(named_files("python a.py", "sub", {"CONFIG": "../c.yaml", "N": "1"}).read) == {"sub/a.py", "c.yaml"}


def test_what_a_command_plainly_writes():
    assert named_files("sed -i s/a/b/ c.yaml && mv x.py y.py > l.txt", ".", {}).written[1:] == [
        "c.yaml",
        "x.py",
        "y.py",
        "l.txt",
    ]
