import os
import re
import shutil
import subprocess

import pytest

from harness.report.html import html_report
from harness.report.review import review_run
from tests.support.results import result, run_of

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
OFFLINE = (
    "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
)
TYPE_A_FILTER = """<script>
const box = document.getElementById("filter");
box.value = "XELP barrier";
box.dispatchEvent(new Event("input"));
</script></body>"""


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")
def test_the_filter_hides_other_failures_and_text_does_not_run(tmp_path):
    picture = {
        "row_dim": "oh",
        "column_dim": "ow",
        "row_size": 2,
        "column_size": 2,
        "shares": [[0, 1], [0.5, 0]],
    }
    run = run_of(
        result(
            0, "FAILED", gpu="xelp", reason="no barrier", mismatch=[{"tensor": "dst", "error_map": [picture]}]
        ),
        result(1, "FAILED", gpu="xelp", reason="<script>document.title = 'ran'</script>"),
        result(2, "FAILED", reason="no barrier"),
    )
    (page := tmp_path / "report.html").write_text(
        html_report(review_run(run)).replace("</body>", TYPE_A_FILTER)
    )
    flags = ["--headless", "--disable-gpu", *OFFLINE.split(), f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)

    dom = subprocess.run(
        [CHROMIUM, *flags, "--dump-dom", page.as_uri()], capture_output=True, text=True
    ).stdout

    assert re.findall(r'<details class="failure"( hidden)?', dom) == ["", " hidden", " hidden"]
    assert '<span id="shown">1</span>' in dom
    assert "<title>gpujit report</title>" in dom
    assert dom.count("<rect ") == 2
