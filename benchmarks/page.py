"""Times the HTML report of 10,000 jobs in Chromium, beside pytest-html's of as many tests. Exits 1 if it is slower.

    python benchmarks/page.py [--rounds N]

It needs Playwright, pytest-html, and chromium on PATH. docs/performance.md has the method.
"""

import argparse
import json
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from itertools import product
from pathlib import Path

from measuring import Figure, print_figures
from playwright.sync_api import Browser, sync_playwright

from tipc.model.past import Past, PastResult, PastRun
from tipc.model.results import Results
from tipc.reports.html_report import html_report
from tipc.reports.merge import read_merged

AXES = {
    "model": [f"resnet{depth}" for depth in range(50)],
    "backend": ["eager", "compiled", "onnx", "tensorrt", "openvino"],
    "precision": ["fp32", "bf16", "fp16", "int8"],
    "batch": [1, 4, 16, 64, 256],
    "dynamic": [False, True],
}
EARLIER_RUNS, CARDS, START, DAY = 30, 8, 1.79e9, 86_400
# This gives the milliseconds since the page was requested. A frame's callback runs before the paint, hence the timer.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
# The same matrix as a pytest suite, in which the same jobs fail.
SUITE = f"""
import itertools, pytest

@pytest.mark.parametrize({list(AXES)}, list(itertools.product(*{list(AXES.values())})))
def test_infer({", ".join(AXES)}):
    for number in range(5):
        print(f"batch {{number}}: 4.213 ms")
    if (backend, precision) == ("tensorrt", "int8"):
        raise RuntimeError("no kernel for Conv_3")
"""


def write_journal(folder: Path, rng: random.Random) -> None:
    """Writes the journal of a made-up run, in which one job in twenty fails."""
    rows = [dict(zip(AXES, values, strict=True)) for values in product(*AXES.values())]
    header = {"format": 1, "event": "run_started", "time": START, "sources": ["zoo.toml"], "total": len(rows)}
    lines: list[dict[str, object]] = [header]
    for place, row in enumerate(rows):
        job_id = "zoo:infer:" + ":".join(f"{axis}={value}" for axis, value in row.items())
        line = {
            "event": "finished",
            "id": job_id,
            "source": "zoo.toml",
            "step": "infer",
            "params": row,
            "command": "python tools/infer.py " + " ".join(f"--{axis} {value}" for axis, value in row.items()),
            "status": "passed",
            "attempts": 1,
            "position": place,
            "log": f"logs/{job_id}.log",
            "started": START + place // CARDS * 10,
            "seconds": round(rng.uniform(5, 10), 4),
            "gpus": [str(place % CARDS)],
            "metrics": {"top1": round(rng.uniform(0.7, 0.9), 4), "ips": round(rng.uniform(100, 5000), 1)},
            "tail": "\n".join(f"batch {batch}: {rng.uniform(1, 9):.3f} ms" for batch in range(5)),
        }
        if (row["backend"], row["precision"]) == ("tensorrt", "int8"):
            line |= {"status": "failed", "reason": "exit status 1", "metrics": {}}
            line |= {"tail": "RuntimeError: no kernel for Conv_3", "rerun": f"tipc run zoo.toml --only {job_id}"}
        lines.append(line)
    folder.mkdir()
    (folder / "results.jsonl").write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def with_history(results: Results, rng: random.Random) -> Results:
    """Adds made-up earlier runs. Every value has 5% of noise, so that the page cannot compress them much."""
    runs = [PastRun(START - DAY * age, rng.randbytes(20).hex()) for age in range(EARLIER_RUNS, 0, -1)]
    past = {}
    for job in results.jobs:
        metrics = [{name: (value or 0) * rng.gauss(1, 0.05) for name, value in job.metrics.items()} for _ in runs]
        earlier = [
            PastResult(run, "passed", job.seconds * rng.gauss(1, 0.05), values)
            for run, values in zip(runs, metrics, strict=True)
        ]
        past[job.id] = Past(earlier, last_good=runs[-1])
    return replace(results, past=past)


def write_peer_page(path: Path) -> None:
    (path.parent / "test_zoo.py").write_text(SUITE)
    command = [sys.executable, "-m", "pytest", "--tb=short", f"--html={path}", "--self-contained-html"]
    done = subprocess.run(command, cwd=path.parent, capture_output=True, text=True)
    if "500 failed, 9500 passed" not in done.stdout:
        sys.exit(f"pytest did not run the suite:\n{done.stdout[-1000:]}{done.stderr}")


def seconds_to_paint(browser: Browser, path: Path, selector: str) -> float:
    """Opens the page, and checks that `selector` finds one element for each job."""
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.goto(path.as_uri(), timeout=0)
        milliseconds = page.evaluate(PAINTED)
        page.wait_for_function("(selector) => document.querySelectorAll(selector).length == 10000", arg=selector)
    return milliseconds / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=5)
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run, peer, plain, full = (Path(folder, name) for name in ("run", "peer.html", "plain.html", "history.html"))
        write_peer_page(peer)
        write_journal(run, rng)
        results = read_merged([run])
        plain.write_text(html_report(results), encoding="utf-8")
        full.write_text(html_report(with_history(results, rng)), encoding="utf-8")

        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        selectors = {peer: ".results-table-row", plain: ".cell", full: ".cell"}
        seconds: dict[Path, list[float]] = {path: [] for path in selectors}
        for _ in range(options.rounds):
            for path, selector in selectors.items():
                seconds[path].append(seconds_to_paint(browser, path, selector))

        figures = []
        for what, path in (("no history", plain), (f"{EARLIER_RUNS} earlier runs", full)):
            own, other = statistics.median(seconds[path]), statistics.median(seconds[peer])
            figures += [
                Figure(f"{what}: first paint / pytest-html", own, other, "s", 1),
                Figure(f"{what}: size / pytest-html", path.stat().st_size / 1e6, peer.stat().st_size / 1e6, "MB"),
            ]
    return print_figures(figures)


if __name__ == "__main__":
    sys.exit(main())
