"""Whether the page can be read: in light and dark, on a phone, and by axe-core's rules."""

from pathlib import Path

import pytest
from journals import combinations, job, write_run
from playwright.sync_api import expect
from support import Project

AXE = Path(__file__).parents[3] / ".venv-npm/node_modules/axe-core/axe.min.js"
# A link such as #job=ID is a view, which axe-core takes for a jump to an element that is missing.
FAULTS = """async () => {
    const { violations } = await axe.run({ resultTypes: ["violations"], rules: { "skip-link": { enabled: false } } });
    return violations.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
}"""
# The texts that leave the window or a box that clips them, and those that lie on another text.
MISPLACED = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), range = new Range();
    const boxes = [], faults = [];
    for (let node; (node = walker.nextNode()); ) {
        if (!node.data.trim() || !node.parentElement.checkVisibility()) continue;
        range.selectNode(node);
        const frame = (node.parentElement.closest(".sideways, .card") ?? document.body).getBoundingClientRect();
        for (const box of range.getClientRects()) {
            if (box.left < frame.left - 1 || box.right > Math.min(frame.right + 1, innerWidth)) faults.push(node.data);
            const meets = ([other]) => Math.min(box.right, other.right) - Math.max(box.left, other.left) > 1
                && Math.min(box.bottom, other.bottom) - Math.max(box.top, other.top) > 3;
            faults.push(...boxes.filter(meets).map(([, text]) => `${node.data} on ${text}`));
            boxes.push([box, node.data]);
        }
    }
    return faults;
}"""
# In the last night, tensorrt slows down for one model and int8 breaks another. One model has never trained.
SUITE = """
    [axes]
    model = ["resnet50", "bert_large_uncased_whole_word_masking", "yolo"]
    backend = ["eager", "tensorrt"]
    precision = ["fp32", "fp16", "int8"]
    batch = [1, 64]

    [steps.train]
    over = ["model"]
    run = "[ {{ model }} != yolo ] || { echo 'RuntimeError: NCCL communicator was aborted'; exit 1; }"

    [steps.infer]
    over = ["model", "backend", "precision", "batch"]
    needs = ["train"]
    against = { precision = "fp32" }
    run = '''
      ips=$((2000 * {{ batch }})) top1=0.812
      [ {{ backend }} = eager ] || ips=$((ips * 2))
      case $NIGHT-{{ model }}-{{ backend }}-{{ precision }} in
        6-resnet50-tensorrt-*) ips=$((ips * 7 / 10));; 6-bert*-int8) top1=0.770;;
      esac
      echo top1=$top1 ips=$((ips + NIGHT % 2))
    '''
    metrics.ips = { label = "ips", better = "higher" }
    metrics.top1 = { label = "top1", better = "higher", within = "1%" }
"""
schemes = pytest.mark.parametrize("scheme", ["light", "dark"])
widths = pytest.mark.parametrize("width", [1280, 390])


@pytest.fixture(scope="module")
def nightly(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("nightly"))
    project.write("m.toml", SUITE)
    for night in range(1, 7):
        project.tipc("run", "m.toml", env={"TIPC_HISTORY": "", "NIGHT": str(night)}, status=1)
    project.tipc("report", "-o", "report.html", env={"TIPC_HISTORY": ""})
    return (project.root / "report.html").as_uri()


def faults(page):
    assert AXE.exists(), f"{AXE} is missing; .ci/run installs it"
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    return page.evaluate(FAULTS)


@schemes
@widths
@pytest.mark.parametrize("report", ["nightly", "zoo"])
def test_axe_finds_no_fault(request, visit, report, width, scheme):
    page = visit(request.getfixturevalue(report), width=width, scheme=scheme)
    assert faults(page) == []
    page.get_by_role("button", name="blocked").first.click()
    page.get_by_label("precision", exact=True).select_option(label="precision=int8")
    page.get_by_label("Search the jobs").fill("batch=1")
    page.get_by_label("Search the jobs").blur()
    assert faults(page) == []
    page.locator("#clear").click()
    page.locator(".cell.failed").last.click()
    assert faults(page) == []


@schemes
def test_axe_finds_no_fault_in_the_panel_of_any_outcome(project, open_report, scheme):
    kinds = [{"status": status} for status in ("passed", "timeout", "blocked", "cancelled", "skipped")]
    kinds += [{"attempts": 2}, {"status": "failed", "allow_failure": True}, {"reused_from": "earlier"}]
    kinds += [{"status": "failed", "tail": "ValueError: " + "long " * 900, "reason": "long " * 900}]
    write_run(project, "run", [job(params={"n": n}, **kind) for n, kind in enumerate(kinds)])
    page = open_report("run", width=390, scheme=scheme)
    for cell in page.locator(".cell").all():
        cell.click()
        assert faults(page) == []
        page.keyboard.press("Escape")


def test_axe_finds_no_fault_where_jobs_are_too_many_for_a_table(project, open_report):
    write_run(project, "run", [job(params=row) for row in combinations(seed=range(401))])
    page = open_report("run")
    page.locator(".flow .cell").first.focus()
    assert faults(page) == []


def test_a_phone_shows_what_got_worse_and_compares_back_ends(visit, nightly):
    page = visit(nightly, width=390, height=844, scheme="dark")
    expect(page.locator(".cell.passed.worse")).to_have_count(6)
    page.get_by_label("plot metric").select_option(label="infer: ips")
    assert page.evaluate(MISPLACED) == []
    page.get_by_role("button", name="Log scale").click()
    assert page.evaluate(MISPLACED) == []
    page.get_by_label("plot ratio").select_option(label="ratio to backend=eager")
    page.get_by_role("button", name="worse").first.click()
    expect(page.locator("#jobs")).to_contain_text("model=resnet50:backend=tensorrt")
    page.get_by_label("model", exact=True).select_option(label="model=resnet50")
    expect(page.locator("#metrics .legend")).to_have_text("tensorrt (median 1.4x)")
    assert page.evaluate(MISPLACED) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


@schemes
@widths
def test_the_arrow_of_a_worse_metric_stands_out(visit, nightly, width, scheme):
    page = visit(nightly, width=width, scheme=scheme)

    def luminance(selector, part=None):
        colour = page.locator(selector).first.evaluate("(it, part) => getComputedStyle(it, part).backgroundColor", part)
        shares = [int(text) / 255 for text in colour.removeprefix("rgb(").removesuffix(")").split(",")]
        return sum(weight * share**2.2 for weight, share in zip((0.2126, 0.7152, 0.0722), shares, strict=True)) + 0.05

    cell, arrow = luminance(".cell.passed.worse"), luminance(".cell.passed.worse", "::after")
    other = luminance(".cell.passed:not(.worse)")
    assert max(cell, arrow) / min(cell, arrow) > 7
    assert max(cell, other) / min(cell, other) > 2
    size = page.locator(".cell.passed.worse").first.evaluate("it => parseFloat(getComputedStyle(it, '::after').height)")
    assert size >= 14
