from support import run_steps

from tipc import Step


def test_no_glob_finds_what_another_job_writes_meanwhile(project):
    command = """if [ {{ m }} = net50 ]; then sleep 0.1; echo '{"a": 1}' > net50_1.json; else sleep 0.4; fi"""
    step = Step(command, metrics={"v": {"file": "{{ m }}*.json", "key": "a"}})
    assert [job.status for job in run_steps({"s": step}, {"m": ["net", "net50"]}, jobs=2).jobs] == ["failed", "passed"]
