"""Opens the HTML report in real Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from support import Project

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
# 27 jobs. Swin cannot be exported, which blocks six; its training is flaky; int8 and a test fail for one model each.
ZOO = r"""
    [axes]
    model = [
      "swin_tiny_patch4_window7_224_in22k",
      "vit_base_patch16_224_augreg_in21k_ft_in1k",
      "vit_base_patch16_224_augreg_in21k",
    ]
    precision = ["fp32", "fp16", "int8"]
    batch = [1, 8]

    [vars]
    ips = { by = "precision", fp32 = 100, fp16 = 180, int8 = 300 }

    [steps.train]
    over = ["model"]
    gpus = "0"
    retries = 1
    run = '''
      case {{ model }} in swin*)
        [ -e tried ] || { touch tried; echo warming; echo "OSError: NCCL hiccup"; exit 1; };;
      esac
      echo trained
    '''

    [steps.export]
    over = ["model"]
    run = '''
      case {{ model }} in swin*)
        for line in $(seq 150); do printf 'step %s %0300d\n' $line 0; done; echo "ValueError: <b>no</b> opset"; exit 1;;
      esac
    '''

    [steps.infer]
    over = ["model", "precision", "batch"]
    needs = ["export"]
    gpus = "0"
    against = { precision = "fp32" }
    run = '''
      echo ips={{ ips }}
      case {{ model }}-{{ precision }}-{{ batch }} in *in1k-int8-8) echo top1=0.6;; *) echo top1=0.8;; esac
    '''
    metrics.ips = { label = "ips" }
    metrics.top1 = { label = "top1", within = "1%" }

    [steps.unit]
    over = ["model"]
    junit = "{{ job.dir }}/t.xml"
    run = '''
      case {{ model }} in *21k) fault='<failure message="TypeError: no cast">the traceback</failure>';; esac
      cd {{ job.dir }}
      echo "<testsuite><testcase name='test_load'/><testcase name='test_cast'>$fault</testcase></testsuite>" >t.xml
    '''
"""


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "chromium is not on PATH"
    expect.set_options(timeout=30_000)  # for a busy machine; a passing check does not wait
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser):
    """Opens an address in a new window. Also checks that the page raises no error and asks for nothing but itself."""
    pages, errors, requests, files = [], [], set(), set()

    def visit(address, width=1280, height=720, scheme="light"):
        pages.append(page := browser.new_page(viewport={"width": width, "height": height}, color_scheme=scheme))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        page.on("request", lambda request: requests.add(request.url.partition("#")[0]))
        files.add(address.partition("#")[0])
        page.goto(address)
        return page

    yield visit
    for page in pages:
        page.close()
    assert (errors, requests) == ([], files)


@pytest.fixture
def open_report(visit, project):
    def open_report(*folders, **size):
        project.tipc("report", *folders, "-o", "report.html")
        return visit((project.root / "report.html").as_uri(), **size)

    return open_report


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """The address of the report of a real run, on three cards of which two are enough."""
    project = Project(tmp_path_factory.mktemp("zoo"))
    project.write("m.toml", ZOO)
    leases = {"TIPC_LEASES": str(tmp_path_factory.mktemp("leases")), "TIPC_HISTORY": ""}
    project.tipc("run", "m.toml", "--gpus", "0,1,2", "-j", "2", status=1, env=leases)
    project.tipc("report", "-o", "report.html", env=leases)
    return (project.root / "report.html").as_uri()
