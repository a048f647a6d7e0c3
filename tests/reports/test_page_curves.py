"""What the page is told about curves."""

from tipc.reports.merge import read_merged
from tipc.reports.page_data import page_data

MATRIX = """
    [axes]
    model = ["a", "b"]
    p = ["fp32", "bf16"]

    [steps.s]
    run = "cat {{ p }}"
    against = { p = "fp32" }
    metrics.loss = { label = "loss", take = "curve", within = 1 }
"""


def test_long_curves_of_merged_shards_are_thinned_and_keep_their_spikes(project):
    project.write("m.toml", MATRIX)
    spikes = {1234: 7, 1235: 9, 4321: -3}
    project.write("fp32", "loss: 1\n" * 5000)
    project.write("bf16", "".join(f"loss: {spikes.get(point, 1)}\n" for point in range(1, 5001)))
    for shard in (1, 2):
        project.tipc("run", "m.toml", "--shard", f"{shard}/2", "--out", f"runs/{shard}", status=1)
    results = read_merged([project.root / "runs"])
    charts = {results.jobs[place].id: chart for place, [chart] in page_data(results)["curves"]}
    for chart in (charts["m:s:model=a:p=bf16"], charts["m:s:model=b:p=bf16"]):
        own, reference = chart["lines"]
        assert (chart["bad"], reference["title"]) == (1234, "p=fp32")
        assert spikes.items() <= dict(own["points"]).items()
        assert len(own["points"]) < 610
