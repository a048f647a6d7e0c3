"""Times the HTML report of 10,000 jobs in Chromium, beside that of another version of tipc. Exits 1 if it is slower.

    python benchmarks/page.py PEER [--rounds N]

PEER is a checkout of that version. It needs Playwright, and chromium on PATH. docs/performance.md has the method.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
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
# Each resolves to the milliseconds since the page was asked for. A frame's callback comes before it is painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
READ_THROUGH = f"""async () => {{
    for (const section of document.querySelectorAll("main section:not([hidden])")) {{
        section.scrollIntoView();
        do await {PAINTED}; while (section.querySelector("[aria-busy=true]"));
    }}
    return {PAINTED};
}}"""


def write_journal(folder: Path, rng: random.Random) -> None:
    """Only with fields that every version reads. One job in twenty fails."""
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
    """Every earlier value has 5% of noise, which is the hardest case for packing them."""
    runs = [PastRun(START - DAY * age, rng.randbytes(20).hex()) for age in range(EARLIER_RUNS, 0, -1)]
    past = {}
    for job in results.jobs:
        metrics = [{name: (value or 0) * rng.gauss(1, 0.05) for name, value in job.metrics.items()} for _ in runs]
        course = [
            PastResult(run, "passed", job.seconds * rng.gauss(1, 0.05), values)
            for run, values in zip(runs, metrics, strict=True)
        ]
        past[job.id] = Past(course, last_good=runs[-1])
    return replace(results, past=past)


def write_page(results: Results, path: Path) -> float:
    start = time.process_time()
    path.write_text(html_report(results), encoding="utf-8")
    return time.process_time() - start


def visit(browser: Browser, path: Path) -> tuple[float, float]:
    """The seconds until the page is first painted, and until each of its sections has been."""
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.goto(path.absolute().as_uri())
        loaded, read = page.evaluate(PAINTED), page.evaluate(READ_THROUGH)
        assert page.locator(".cell").count() == 10_000
        assert page.locator("#timeline rect").count() == 10_000
    return loaded / 1000, read / 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", type=lambda text: Path(text).resolve())
    parser.add_argument("--rounds", type=int, default=5)
    options, rng = parser.parse_args(), random.Random(0)
    if not (options.peer / "tipc").is_dir():
        parser.error(f"{options.peer} is not a checkout of tipc")
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        run, peer, plain, full = (Path(folder, name) for name in ("run", "peer.html", "plain.html", "history.html"))
        write_journal(run, rng)
        environment = os.environ | {"PYTHONPATH": str(options.peer)}
        subprocess.run(
            [sys.executable, "-m", "tipc", "report", run, "-o", peer], cwd=folder, env=environment, check=True
        )
        results = read_merged([run])
        without, with_past = write_page(results, plain), write_page(with_history(results, rng), full)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages = (peer, plain, full)
        rounds = [[visit(browser, path) for path in pages] for _ in range(options.rounds + 1)][1:]  # one to warm up
        medians = [
            [statistics.median(each) for each in zip(*times, strict=True)] for times in zip(*rounds, strict=True)
        ]
        (peer_loaded, peer_read), *ours = medians
        figures = [Figure("processor time to make the page, with history / without", with_past, without, "s")]
        for what, path, (loaded, read) in zip(
            ("no history", f"{EARLIER_RUNS} earlier runs"), pages[1:], ours, strict=True
        ):
            figures += [
                Figure(f"{what}: load", loaded, peer_loaded, "s", 1),
                Figure(f"{what}: load and scroll through every section", read, peer_read, "s"),
                Figure(f"{what}: size", path.stat().st_size / 1e6, peer.stat().st_size / 1e6, "MB"),
            ]
    return print_figures(figures)


if __name__ == "__main__":
    sys.exit(main())
