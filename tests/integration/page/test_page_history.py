"""The page of a run that has others before it."""

import re
import subprocess

import pytest
from journals import AWKWARD, awkward_jobs, results
from playwright.sync_api import expect
from support import Project

from tipc.model.past import Past, PastResult, PastRun
from tipc.reports.html_report import html_report

NIGHTS = 6
MATRIX = """
    [axes]
    model = ["steady", "broken", "stale", "mended", "slower"]

    [steps.build]
    over = []
    inputs = ["source.txt"]
    env.NIGHT = "any"
    run = "echo size=7"
    metrics.size = { label = "size" }

    [steps.train]
    run = '''
      case {{ model }}-$NIGHT in broken-6) echo "KeyError: new"; exit 1;; stale-[456]|mended-5) exit 3;; esac
      case {{ model }}-$NIGHT in slower-6) echo ips=700;; *) echo ips=$((1000 + NIGHT % 2));; esac
    '''
    metrics.ips = { label = "ips", better = "higher" }
"""
ENVIRONMENT = {"TIPC_HISTORY": ""}


@pytest.fixture(scope="module")
def nights(tmp_path_factory):
    """A project that has had a commit and a run each night, and those commits."""
    project, commits = Project(tmp_path_factory.mktemp("nights")), []
    project.write("m.toml", MATRIX)
    project.write("source.txt", "the same every night")

    def git(*words):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        return subprocess.check_output(["git", *identity, *words], cwd=project.root, text=True)

    git("init", "-q")
    for night in range(1, NIGHTS + 1):
        git("commit", "-q", "--allow-empty", "-m", f"Night {night}")
        commits.append(git("rev-parse", "HEAD")[:10])
        env = ENVIRONMENT | {"NIGHT": str(night)}
        project.tipc("run", "m.toml", "--changed", "--out", f"night{night}", env=env, status=int(night >= 4))
    return project, commits


def report(project, night):
    project.tipc("report", f"night{night}", "-o", f"{night}.html", env=ENVIRONMENT)
    return (project.root / f"{night}.html").as_uri()


@pytest.fixture(scope="module")
def tonight(nights):
    return report(nights[0], NIGHTS)


def test_the_top_says_what_is_new_since_which_commit(visit, nights, tonight):
    page, commits = visit(tonight), nights[1]
    expect(page.locator("#origin")).to_have_text(re.compile(rf"\d{{4}}-\d\d-\d\d .* commit {commits[5]}$"))
    tiles = ["1newly failing", "1still failing", f"1fixedfailing since {commits[4]}", "1with a worse metric"]
    causes = [
        f"last good {commits[4]} .*first bad {commits[5]} .*since the last good run: NIGHT differs",
        f"3 failures in a row; last good {commits[2]} .*first bad {commits[3]}",
    ]
    expect(page.locator(".cause")).to_have_text(list(map(re.compile, causes)))
    expect(page.locator("#news > *")).to_have_text(list(map(re.compile, tiles)))
    expect(page.locator(".cause .tag")).to_have_text(["new", "old"])
    expect(page.locator(".cell.new, .cell.worse")).to_have_class(["cell failed new", "cell passed worse"])
    for kind, model in {"new": "broken", "old": "stale", "fixed": "mended", "worse": "slower"}.items():
        tile = page.locator(f"#news .news-{kind}")
        tile.click()
        expect(page.locator("#jobs a")).to_have_text([f"m:train:model={model}"])
        tile.click()


def test_trends_put_the_job_that_moved_first(visit, nights, tonight):
    page = visit(tonight)
    failures = page.locator(".trend", has_text="failures").locator("rect")
    expect(failures).to_have_count(NIGHTS)
    failures.nth(3).hover()
    expect(page.locator("#tip")).to_have_text(re.compile(rf"{nights[1][3]} .*\s4 passed, 1 failed"))
    page.get_by_label("List the jobs by train: ips").click()
    expect(page.locator("#moves tbody tr")).to_have_count(3)
    cells = page.locator("#moves tbody tr").first.locator("td")
    expect(cells).to_have_text(["m:train:model=slower", "ips", "", "1001", "700", "worse-30.1%"])
    expect(page.locator("#moves .tag")).to_have_count(1)
    cells.first.click()
    page.get_by_text("As a table").click()
    expect(page.locator("#recent td:nth-child(3)")).to_have_text(["700", "1001", "1000", "1001", "1000", "1001"])


def test_the_jobs_that_got_worse_have_a_chart_of_their_own(visit, tonight):
    page = visit(tonight)
    expect(page.locator(".drop h3")).to_have_text(["train: ips the job that got worse"])
    expect(page.locator(".drop rect").last).to_have_attribute("data-tip", re.compile(r"this run\s1 job: 700$"))
    heights = page.locator(".drop circle").evaluate_all("dots => dots.map(dot => parseFloat(dot.getAttribute('cy')))")
    assert heights[-1] - heights[-2] > 40
    page.locator("#news .news-fixed").click()
    expect(page.locator(".drop")).to_have_count(0)


def test_a_reused_result_never_looks_fresh(visit, nights, tonight):
    page = visit(f"{tonight}#step=build")
    expect(page.locator("#filters > button[aria-pressed]")).to_have_text(["0 failed", "0 passed", "1 reused"])
    expect(page.locator("#jobs td[data-title=time]")).to_have_text([""])
    expect(page.locator("#metrics circle")).to_have_class("hollow")
    expect(page.locator(".trend", has_text="build: size").locator("circle")).to_have_count(1)
    expect(page.locator("#trends")).not_to_contain_text("this run")
    expect(page.locator(".lane rect")).to_have_count(0)
    page.locator(".cell.reused").click()
    expect(page.locator("#detail .notice")).to_have_text(re.compile("Reused.*night1"))
    expect(page.locator("#recent .mark")).to_have_attribute("data-tip", re.compile(nights[1][0]))


def test_an_earlier_night_knows_nothing_of_later_ones(visit, nights):
    page = visit(report(nights[0], 3))
    expect(page.locator("#news")).to_have_text("No new failure")
    expect(page.locator(".trend", has_text="failures").locator("rect")).to_have_count(3)
    page = visit(report(nights[0], 1))
    expect(page.locator(".cell")).to_have_count(6)
    expect(page.locator("#news")).to_be_hidden()
    expect(page.locator("#trends")).to_be_hidden()


def test_history_fits_a_phone(visit, tonight):
    page = visit(f"{tonight}#job=m:train:model=slower", width=390, height=844)
    page.get_by_text("As a table").click()
    expect(page.locator("#moves")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.locator("#detail").evaluate("panel => panel.scrollWidth <= panel.clientWidth")


def test_odd_text_and_values_in_the_history(visit, project):
    runs = [PastRun(night, AWKWARD) for night in range(6)]
    values = (0.0, 0.0, None, -5.0, 0.0, 1e30)
    past = Past([PastResult(run, "passed", 0, {AWKWARD: v}) for run, v in zip(runs, values, strict=True)], runs[-1])
    jobs = awkward_jobs()
    text = html_report(results(jobs, started=1000.0, commit=AWKWARD, past={job.id: past for job in jobs[1:]}))
    page = visit(project.write("report.html", text.encode()).as_uri())
    page.locator("button.trend").first.click()
    page.locator(".cell.flaky").click()
    for part in ("#moves", "#recent"):
        expect(page.locator(part)).to_contain_text("</script><img src=x")
    expect(page.locator("#origin")).to_contain_text("commit </script><")
    expect(page.locator("img")).to_have_count(0)
