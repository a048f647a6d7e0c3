"""Every report names the matrices that were found and did not run."""

import html
import json
from xml.etree import ElementTree

from journals import AWKWARD, job, results, write_run
from legacy_configs import config

from tipc.reports.html_report import html_report
from tipc.reports.junit import junit
from tipc.reports.markdown import markdown
from tipc.reports.markup import code
from tipc.reports.summary import summary
from tipc.text import one_line

SOUND = '[axes]\nn = [1, 2]\n[steps.a]\nrun = "true {{ n }}"\n'
BROKEN = f"{SOUND}nope = 1\n"


def left_out(project, *folders):
    return json.loads(project.tipc("report", *folders, "--format", "json").stdout)["left_out"]


def test_every_report_names_them_with_the_reason(project):
    mode = "lite_train_lite_infer"
    project.write("s/base.toml", SOUND)
    project.write("s/big.toml", f'include = ["base.toml"]\nmodes = ["{mode}"]')
    project.write("s/broken.toml", 'include = ["../elsewhere.toml"]')
    project.write("elsewhere.toml", BROKEN)
    project.write("s/refused.txt", config("paddlerec", {4: ":0,1"}))
    project.write("s/serving.txt", "===serving_params===\nmodel_name:net\n")
    project.write("s/pyproject.toml", "[project]")
    texts = [project.tipc("run", project.root / "s", mode, "--skip-broken", "-q").stdout]
    reasons = left_out(project)
    assert {path: reason.partition(":")[0] for path, reason in reasons.items()} == {
        "s/base.toml": "included by others",
        "s/broken.toml": "broken",
        "s/refused.txt": "broken",
        "s/serving.txt": "the serving chain",
    }
    assert "elsewhere.toml:5: " in reasons["s/broken.toml"]
    assert texts[0].endswith("; 4 matrices left out\n")
    texts += [project.tipc("report", "--format", form).stdout for form in ("table", "markdown", "junit", "html")]
    for text in map(html.unescape, texts):
        assert all(path in text and reason in text for path, reason in reasons.items())
        assert "pyproject" not in text


def test_merged_shards_name_what_any_of_them_left_out(project):
    project.write("s/a.toml", SOUND)
    project.write("s/b.toml", SOUND)
    project.tipc("run", "s", "--shard", "1/2", "--out", "runs/1")
    project.write("s/b.toml", BROKEN)
    project.tipc("run", "s", "--shard", "2/2", "--out", "runs/2", "--skip-broken")
    assert list(left_out(project, "runs")) == ["s/b.toml"]


def test_a_run_of_its_own_makes_up_for_a_matrix_that_was_left_out(project):
    project.write("s/base.toml", SOUND)
    project.write("s/big.toml", 'include = ["base.toml"]')
    project.tipc("run", "s", "--out", "one")
    project.tipc("run", "s/base.toml", "--out", "two")
    assert (list(left_out(project, "one")), left_out(project, "one", "two")) == (["s/base.toml"], {})


def test_a_resumed_folder_names_a_matrix_until_it_is_taken_up(project):
    project.write("s/a.toml", SOUND)
    project.write("s/b.toml", BROKEN)
    project.tipc("run", "s", "--skip-broken", "--out", "run")
    project.tipc("run", "s/a.toml", "--resume", "run")
    assert list(left_out(project, "run")) == ["s/b.toml"]
    project.write("s/b.toml", SOUND)
    project.tipc("run", "s", "--resume", "run")
    assert left_out(project, "run") == {}
    project.write("s/b.toml", BROKEN)
    assert "s/b.toml: broken" in project.tipc("run", "s", "--skip-broken", "--resume", "run", "-q").stdout
    assert list(left_out(project, "run")) == ["s/b.toml"]


def test_a_journal_of_an_earlier_release_has_none(project):
    write_run(project, "run", [job()])
    assert left_out(project, "run") == {}
    assert "left out" not in project.tipc("report", "run").stdout


def test_paths_and_reasons_stay_text():
    run, shown = results([job()], left_out={AWKWARD: AWKWARD}), one_line(AWKWARD)
    assert f"  {shown}: {shown}\n" in summary(run)
    assert f"- {code(AWKWARD)}: {code(AWKWARD)}\n" in markdown(run)
    assert html_report(run).count(html.escape(shown)) == 2
    [case] = ElementTree.fromstring(junit(run)).findall("*[@name='matrices left out']/testcase")
    assert case.get("name").startswith("</script><img")
    assert case.find("skipped").get("message").startswith("left out: </script><img")


def test_a_long_list_stays_short_and_keeps_the_rare_reasons():
    reasons = {f"serving{n}.txt": "the serving chain" for n in range(1000)} | {"slip.toml": "broken: oops"}
    run = results([job()], left_out=reasons)
    for text in (summary(run), markdown(run)):
        assert len(text) < 1000
        assert all(part in text for part in ("1,001 matrices left out", "slip.toml", "serving4.txt", "and 995 more"))
    for text in (junit(run), html_report(run)):
        assert all(path in text for path in reasons)
