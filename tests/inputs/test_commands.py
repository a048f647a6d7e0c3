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
        ("python $SCRIPT \\\n --out m.json", ["s.py", "m.json"]),
        ("cp base.yaml work.yaml", ["base.yaml"]),
        ("python a.py # it's fine", ["a.py"]),
        ("echo hello >> ran.txt", []),
        ("bash -eu runme data", ["runme"]),
        ("timeout 60 ./check ./data", ["check"]),
        (
            "bash test.sh test_tipc/configs/a.txt large.txt @args.txt",
            ["test.sh", "test_tipc/configs/a.txt", "args.txt"],
        ),
        ("D=src; python $D/a.py -c ${UNSET:-c.yaml} $PWD/d.yaml", ["src/a.py", "c.yaml", "d.yaml"]),
        ("for m in a b; do tool configs/$m.yaml x/{a,b}.py; done", ["configs/*.yaml", "x/*.py"]),
        ("PYTHONPATH=src python -m a", ["a.py", "a/__main__.py", "src/a.py", "src/a/__main__.py"]),
        ("# weights -> a.py\ntouch a.py; python a.py", ["a.py"]),
    ],
)
def test_a_command_names_its_scripts_and_configs(command, read, monkeypatch):
    monkeypatch.setenv("SCRIPT", "s.py")
    monkeypatch.delenv("PYTHONPATH", raising=False)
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
