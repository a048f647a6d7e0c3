"""The top of the page says no more and no less than the run shows."""

import re
import subprocess
from dataclasses import replace

import pytest
from journals import AWKWARD, job, results, write_run
from playwright.sync_api import expect
from support import Project

from tipc.model.past import Past, PastResult, PastRun
from tipc.reports.html_report import html_report

NIGHTS = 6
# 29 jobs. Yolo's training breaks on night 4, and two tests on nights 3 and 5. Bert never has the memory for fp32.
# On the last night, resnet gets slower with tensorrt, and vit breaks with onnx.
MATRIX = r"""
    [axes]
    model = ["resnet", "vit", "bert", "yolo"]
    backend = ["torch", "onnx", "tensorrt"]
    precision = ["fp32", "fp16"]

    [steps.train]
    over = ["model"]
    run = 'case {{ model }}-$NIGHT in yolo-[456]) echo "OSError: no data"; exit 1;; esac'

    [steps.infer]
    over = ["model", "backend", "precision"]
    needs = ["train"]
    against = { precision = "fp32" }
    run = '''
      case {{ model }}-{{ backend }}-{{ precision }}-$NIGHT in
        bert-*-fp32-*) echo "MemoryError: out of memory"; exit 1;;
        vit-onnx-fp16-6) echo "KeyError: opset"; exit 1;;
        resnet-tensorrt-fp32-6) echo ips=8750.00;;
        resnet-tensorrt-fp16-6) echo ips=8500.50;;
        *) echo ips=12500.00;;
      esac
      echo top1=0.80
    '''
    metrics.ips = { label = "ips", better = "higher" }
    metrics.top1 = { label = "top1", within = "1%" }

    [steps.unit]
    over = []
    junit = "{{ job.dir }}/t.xml"
    run = '''
      [ $NIGHT -lt 3 ] || cast='<failure message="TypeError: no cast"/>'
      [ $NIGHT -lt 5 ] || add='<failure message="ValueError: no sum"/>'
      echo "<testsuite><testcase name='test_cast'>$cast</testcase><testcase name='test_add'>$add</testcase>
        </testsuite>" >{{ job.dir }}/t.xml
    '''
"""


class Nightly:
    def __init__(self, root):
        self.project, self.commits = Project(root), {}
        self.project.write("m.toml", MATRIX)
        self._git("init", "-q")
        for night in range(1, NIGHTS + 1):
            self._git("commit", "-q", "--allow-empty", "-m", f"Night {night}")
            self.commits[night] = self._git("rev-parse", "HEAD")[:10]
            self.run(f"night{night}", night=night, status=1)
        self.tonight = self.page(f"night{NIGHTS}")

    def run(self, folder, *options, night=NIGHTS, status=0):
        env = {"TIPC_HISTORY": "", "NIGHT": str(night)}
        self.project.tipc("run", "m.toml", "--out", folder, *options, env=env, status=status)

    def page(self, *folders):
        path = self.project.root / f"{'-'.join(folders)}.html"
        self.project.tipc("report", *folders, "-o", path.name, env={"TIPC_HISTORY": ""})
        return path.as_uri()

    def span(self, good):
        return re.compile(f"last good {self.commits[good]} .*first bad {self.commits[good + 1]}")

    def _git(self, *words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=self.project.root, text=True)


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    return Nightly(tmp_path_factory.mktemp("nightly"))


def steady(*jobs, values=(100.0,) * 5):
    """A run of these jobs, after nights on which each of them passed."""
    earlier = [PastResult(PastRun(night), "passed", 1.0, {"ips": value}) for night, value in enumerate(values)]
    return results(jobs, started=10.0, past={each.id: Past(earlier, earlier[-1].run) for each in jobs})


@pytest.fixture
def show(visit, project):
    return lambda run: visit(project.write("report.html", html_report(run).encode()).as_uri())


def test_the_heading_says_that_a_shard_is_missing_until_it_is_there(project, open_report):
    project.write("m.toml", "[axes]\nn = [1, 2, 3, 4]\n[steps.train]\nrun = 'echo {{ n }}'")
    for shard in (1, 2):
        project.tipc("run", "m.toml", "--shard", f"{shard}/2", "--out", f"shard{shard}")
    page = open_report("shard1")
    expect(page.locator("header #scope")).to_have_text("Incomplete: 2 of 4 jobs; shard 2/2 is missing")
    expect(page.locator("#shares .unfinished")).to_have_css("flex-grow", "2")
    expect(open_report("shard1", "shard2").locator("#scope")).to_have_count(0)


@pytest.mark.parametrize(
    ("facts", "cause"),
    [
        ({"gaps": ["shard 2/2 is missing"], "partial": True, "plan_size": 4}, "shard 2/2 is missing"),
        ({"interrupted": True, "total": 4}, "the run was stopped"),
        ({"total": 4}, "the others have no result"),
    ],
)
def test_a_part_of_a_run_does_not_speak_for_the_whole(show, facts, cause):
    cancelled = [job("cancelled")] * ("interrupted" in facts)
    page = show(replace(steady(job(params={"n": 1}), job(params={"n": 2}), *cancelled), **facts))
    expect(page.locator("#scope")).to_have_text(f"Incomplete: 2 of 4 jobs; {cause}")
    expect(page.locator("#news strong").first).to_have_text("No new failure in these 2 jobs")
    expect(page.locator("#news")).to_contain_text("Nothing is known of the jobs that are missing.")


def test_a_selection_says_what_it_is_a_part_of(visit, nightly):
    nightly.run("green", "--where", "model == 'resnet'", "--step", "train")
    page = visit(nightly.page("green"))
    expect(page.locator("#scope")).to_have_text("1 of 29 jobs selected by --where \"model == 'resnet'\" --step train")
    expect(page.locator("#news")).to_have_text("No new failure in this job")
    expect(visit(nightly.tonight).locator("#scope")).to_have_count(0)


def test_a_selection_stays_text(project, open_report):
    write_run(project, "run", [job()], planned={"m": 1}, obsolete=[], selections=[{"where": [AWKWARD]}])
    page = open_report("run")
    expect(page.locator("#scope")).to_contain_text("1 selected job")
    expect(page.locator("#scope code")).to_contain_text("</script><img src=x")


@pytest.mark.parametrize("width", [1280, 390])
def test_a_slowdown_has_a_card_on_the_first_screen(visit, nightly, width):
    page = visit(nightly.tonight, width=width)
    card = page.locator(".slowdown")
    expect(card).to_contain_text("2ips -31.0% in infer with model=resnet and backend=tensorrt")
    expect(card).to_contain_text(nightly.span(5))
    expect(card).to_be_in_viewport(ratio=1)
    card.press("Enter")
    expect(card).to_be_focused()
    page.reload()
    expect(page.locator("#shown")).to_have_text("2 of 29 jobs")


def test_a_metric_that_vanished_has_a_card_too(show):
    page = show(steady(*(job(params={"n": n}) for n in (1, 2))))
    expect(page.locator(".slowdown")).to_have_text("2ips vanished or is no longer a number in train")


def test_the_text_follows_the_filters(visit, nightly):
    page = visit(f"{nightly.tonight}#axis.backend=onnx")
    expect(page.locator("#news > *")).to_have_text(["1newly failing", "2still failing"])
    expect(page.locator(".slowdown")).to_have_count(0)
    expect(page.locator(".cause b")).to_have_text(["1", "1", "2"])
    memory = page.locator(".cause", has_text="MemoryError")
    expect(memory).to_contain_text("this one has model=bert and backend=onnx and precision=fp32")
    expect(memory).to_contain_text("1 variant failed")
    expect(memory).not_to_contain_text("3 failures")
    expect(page.locator(".cause", has_text="no data")).to_contain_text("filtered outas a result, 2 jobs did not run")
    page.get_by_label("model", exact=True).select_option(label="model=resnet")
    expect(page.locator("#news")).to_have_text("No new failure in these 2 jobs")
    expect(page.locator("#causes")).to_have_text("", use_inner_text=True)


def test_some_jobs_of_a_slowdown_have_their_own_figures(show):
    values = {("a", 1): 70.0, ("a", 2): 69.0, ("b", 1): 68.0, ("b", 2): 67.0}
    jobs = [job(params={"x": x, "n": n}, metrics={"ips": v}, better={"ips": "higher"}) for (x, n), v in values.items()]
    page = show(steady(*jobs))
    expect(page.locator(".slowdown strong")).to_have_text("ips -31.5%")
    page.get_by_label("x", exact=True).select_option(label="x=b")
    expect(page.locator(".slowdown strong")).to_have_text("ips -32.0% to -33.0%")


def test_a_change_and_a_value_read_the_same_everywhere(visit, nightly):
    page = visit(f"{nightly.tonight}#slowdown=ips in infer with model=resnet and backend=tensorrt&axis.precision=fp16")
    change = "ips 12500.00 -> 8500.50 (-32.0%)"
    expect(page.locator(".slowdown strong")).to_have_text(change)
    expect(page.locator("#moves td.number")).to_have_text(["12500.00", "8500.50", "worse-32.0%"])
    expect(page.locator("#jobs td:is([data-title=ips], [data-title=top1])")).to_have_text(["8500.50", "0.80"])
    page.locator(".cell").hover()
    expect(page.locator("#tip")).to_contain_text("ips 8500.50")
    page.locator(".cell").click()
    expect(page.locator("#detail")).to_contain_text(change)
    expect(page.locator("#detail")).to_contain_text("0.80 (same) against 0.80")
    expect(page.locator("#recent td:nth-child(3)")).to_have_text(["8500.50", *["12500.00"] * 5])


def test_a_value_that_was_not_printed_has_no_long_tail(show):
    page = show(steady(job(metrics={"ips": 200 / 3}, better={"ips": "higher"}), values=[301 / 3] * 5))
    expect(page.locator(".slowdown strong")).to_have_text("ips 100.333 -> 66.667 (-33.6%)")
    expect(page.locator("#jobs td[data-title=ips]")).to_have_text("66.667")


def test_trends_claim_no_change_that_is_within_the_noise(show):
    page = show(steady(job(metrics={"ips": 90.0}, better={"ips": "higher"}), values=(100.0, 80.0, 120.0, 95.0, 110.0)))
    page.get_by_label("List the jobs by train: ips").click()
    expect(page.locator("#moves td.number")).to_have_text(["", "90", ""])
    expect(page.locator("#trends")).not_to_contain_text("%")


def test_an_old_failure_and_each_test_have_their_own_commits(visit, nightly):
    page = visit(nightly.tonight)
    expect(page.locator(".cause", has_text="no data")).to_contain_text(nightly.span(3))
    for name, good in (("test_cast", 2), ("test_add", 4)):
        for part in (".cause", "#suite tr"):
            expect(page.locator(part, has_text=name)).to_contain_text(nightly.span(good))
    page.locator("#jobs a", has_text="m:unit").click()
    expect(page.locator("#tests .test", has_text="test_cast")).to_contain_text(nightly.span(2))


def test_only_a_new_failure_has_what_changed_beside_it(visit, nightly):
    changed = visit(nightly.tonight).locator(".cause", has_text="since the last good run")
    expect(changed).to_contain_text(re.compile("KeyError: opset.*since the last good run: NIGHT differs"))


def test_recent_runs_include_the_blocked_ones(visit, nightly):
    page = visit(f"{nightly.tonight}#job=m:infer:model=yolo:backend=onnx:precision=fp32")
    expect(page.locator("#recent .mark")).to_have_class(["mark passed"] * 3 + ["mark blocked"] * 3)
    expect(page.locator("#recent .mark").nth(3)).to_have_attribute("data-tip", re.compile(nightly.commits[4]))
    expect(page.locator("#recent")).to_contain_text("It was blocked in its last 3 runs.")


def test_variants_without_a_reference_are_folded_into_its_failure(visit, nightly):
    page = visit(nightly.tonight)
    expect(page.locator(".cause")).to_have_count(5)
    expect(page.locator(".cause", has_text="MemoryError")).to_contain_text("3 variants failed for want of a reference")
    expect(page.locator("#causes")).not_to_contain_text("m:infer")


@pytest.mark.parametrize("seconds", [(0.0,) * 4, (0.01, 0.01, 9.0, 0.001)])
def test_the_axis_of_a_run_time_starts_at_zero(show, seconds):
    earlier = [PastResult(PastRun(night), "passed", each, {}) for night, each in enumerate(seconds)]
    now = job(seconds=seconds[0])
    page = show(results([now], started=10.0, past={now.id: Past(earlier, earlier[-1].run)}))
    labels = page.locator(".trend", has_text="run time").locator("text")
    expect(labels.first).to_have_text("0")
    marks = list(map(float, labels.all_text_contents()[:-2]))
    assert marks == sorted(marks) and marks[-1] >= max(seconds)
