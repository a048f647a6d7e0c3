"""Comparing jobs with each other, in Variants and in Metrics."""

import math

import pytest
from journals import AWKWARD, job, write_run
from playwright.sync_api import expect

SPEEDS = """
    [axes]
    model = ["m9", "m10", "m11"]
    precision = ["fp32", "int8"]

    [steps.infer]
    against = { precision = "fp32" }
    run = '''
      case {{ model }}-{{ precision }} in
        m9-fp32) echo ips=50;; m9-int8) echo ips=200;; m10-fp32) echo ips=900;; m10-int8) echo ips=990;;
        m11-fp32) echo ips=100;; *) exit 1;;
      esac
    '''
    metrics.ips = { label = "ips" }
"""


def places(page):
    """Where each dot is, in per cent of the plot's width."""
    return page.locator("#metrics circle").evaluate_all("all => all.map(dot => parseFloat(dot.getAttribute('cx')))")


def timing(backend, batch, ips, **facts):
    return job(params={"backend": backend, "batch": batch}, metrics={"ips": ips}, **facts)


def test_only_the_metric_that_broke_its_bound_is_red(visit, zoo):
    page = visit(zoo)
    red = page.locator("#variants .value div").evaluate_all("""all => all
        .filter(line => { const [r, g] = getComputedStyle(line).color.match(/\\d+/g); return r > 2 * g; })
        .map(line => line.textContent)""")
    assert red == ["0.6 (0.75x)"]


def test_variants_sort_by_name_by_value_and_by_change(project, open_report):
    project.write("m.toml", SPEEDS)
    project.tipc("run", "m.toml", status=1)
    page = open_report()
    names = page.locator("#variants td.id")

    def click(key, *models):
        page.get_by_label(f"Sort by {key}").click()
        expect(names).to_have_text([f"model=m{model}" for model in models])
        expect(page.get_by_label(f"Sort by {key}")).to_be_focused()

    click("job", 11, 10, 9)
    click("job", 9, 10, 11)
    click("reference: ips", 10, 11, 9)
    click("precision=int8: ips", 9, 10, 11)
    click("precision=int8: ips", 10, 9, 11)  # the one with no value stays last
    expect(page.locator("#variants [aria-sort=ascending]")).to_contain_text("precision=int8")
    click("precision=int8: ips", 11, 9, 10)  # the worst first again


@pytest.mark.parametrize(
    "values", [(1, 10, 100), (3, 6, 12), (0.8, 0.81, 0.82), (1e-9, 1, 1e9), (1e-250, 1, 1e250), (7, 70, 7000)]
)
def test_a_log_scale_spaces_values_by_their_ratios(project, open_report, values):
    write_run(project, "run", [timing("eager", n, float(ips)) for n, ips in enumerate([*values, 0, -1])])
    page = open_report("run")
    page.get_by_role("button", name="Log scale").click()
    low, middle, high = places(page)
    assert 0 <= low < middle < high <= 100
    logs = [math.log(value) for value in values]
    assert (middle - low) / (high - low) == pytest.approx((logs[1] - logs[0]) / (logs[2] - logs[0]), abs=1e-3)
    assert 2 <= page.locator("#metrics svg text").count() <= 6
    expect(page.locator("#metrics")).to_contain_text("Not drawn: 2 values of zero or less.")


@pytest.mark.parametrize("values", [(3.0, 3.0), (5e-324, 1.7e308), (5e-324, 5e-324), (1.7e308, 1.7e308)])
def test_extreme_and_constant_values_fit_a_log_scale(project, open_report, values):
    write_run(project, "run", [timing("eager", n, ips) for n, ips in enumerate(values)])
    page = open_report("run")
    page.get_by_role("button", name="Log scale").click()
    assert [0 <= place <= 100 for place in places(page)] == [True, True]


def test_a_ratio_is_to_the_job_that_differs_only_on_that_axis(project, open_report):
    eager = [timing("eager", batch, ips) for batch, ips in ((1, 10.0), (64, 5000.0), (128, 0.0), (256, None))]
    faster = [timing(AWKWARD, batch, ips) for batch, ips in ((1, 20.0), (64, 1e4), (128, 1.0), (256, 1.0), (512, 1.0))]
    write_run(project, "run", [*eager, *faster, timing(AWKWARD, 1, 99.0, source="other.toml")])
    page = open_report("run")
    page.get_by_label("plot ratio").select_option(label="ratio to backend=eager")
    assert places(page) == [0, 0, 100, 100]
    expect(page.locator("#metrics svg text")).to_have_text(["1x", "1.5x", "2x"])
    expect(page.locator("#metrics .legend span").last).to_have_class("dot series-1")
    expect(page.locator("#metrics .legend")).to_contain_text("(median 2x)")
    expect(page.locator("#metrics")).to_contain_text("Not drawn: 5 values with nothing at backend=eager to divide by.")
    page.get_by_label("backend", exact=True).select_option(index=2)
    assert places(page) == [100, 100]
    page.get_by_label("plot ratio").select_option(label="its own value")
    assert len(places(page)) == 6
    assert "ratio=" not in page.url
