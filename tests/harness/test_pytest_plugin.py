import socket
import subprocess
import sys
from pathlib import Path
from xml.etree.ElementTree import parse

import execnet

from tests.support.cli import gpujit, results_in

BATCH = "--pool --dir=FWD_I --tag=axb mb1ic16iw8kw2 --dir=BWD_D ic16iw8kw2\n--conv mb1ic8iw5oc8kw3\n"
LACKING = "--conv --buffer-prefix=data mb1ic8iw5oc8kw1\n"
COMPARED = ("id", "index", "command", "status", "structure", "kernel_digest")


def run_pytest(folder, *args):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def pytest_in(folder, *args):
    return run_pytest(folder, *args).stdout


def test_each_problem_of_a_batch_file_is_a_test(tmp_path):
    (tmp_path / "shapes").write_text(BATCH + LACKING)

    output = pytest_in(tmp_path, "shapes", "-n", "2")

    assert "1 failed, 2 passed, 1 skipped" in output
    assert "gpujit run --gpu xe2 --conv" in output


def test_known_failures_are_expected_and_other_tests_are_left_out(tmp_path):
    (tmp_path / "known").write_text(f"{LACKING.strip()} # not built yet\n")
    (tmp_path / "test_other.py").write_text("def test_other(): assert False\n")

    assert "1 xfailed in" in pytest_in(
        tmp_path, f"--gpujit={LACKING.strip()}", "--gpujit-known-failures=known"
    )


def test_a_bad_batch_file_is_a_collection_error(tmp_path):
    (tmp_path / "bad.batch").write_text("\nic4kx1\n")

    assert "bad.batch:2:" in pytest_in(tmp_path, "--gpujit-gpu=xe2")


def test_the_plugin_leaves_another_project_alone(tmp_path):
    (tmp_path / "job.batch").write_text("#!/bin/bash\n#SBATCH --nodes=1\nsrun ./train\n")
    (tmp_path / "test_own.py").write_text("import sys\ndef test_own(): assert 'gpujit' not in sys.modules\n")

    assert "1 passed in" in pytest_in(tmp_path)


def test_a_session_in_which_every_case_is_skipped_is_red(tmp_path):
    (tmp_path / "shapes").write_text("--pool --dir=BWD_D ic16iw8kw2\n")

    done = run_pytest(tmp_path, "shapes")

    assert (done.returncode, "Nothing was proved" in done.stdout) == (1, True)


def test_reports_are_written_with_no_summary_and_show_what_was_not_run(tmp_path):
    (tmp_path / "shapes").write_text(LACKING + BATCH)

    run_pytest(tmp_path, "shapes", "-x", "--no-summary", "--gpujit-out=o")

    assert "1 failure, 3 not run" in (tmp_path / "o/report.md").read_text()


def test_ids_survive_an_inserted_line_and_marks_select_exactly(tmp_path):
    def ids(text, *args):
        (tmp_path / "shapes").write_text(text)
        return [line for line in pytest_in(tmp_path, "shapes", "--co", *args).splitlines() if "::" in line]

    types = "--conv --dir=FWD_I,BWD_D --dt=f16,bf16 ic8iw5oc8kw3\n"

    assert ids(BATCH + "--reset\n" + types)[3:] == ids(types)
    [chosen] = ids(types, "--gpujit-gpu=xe3,xe3p", "--strict-markers", "-m", "f16 and bwd_d and xe3")
    assert "--gpu xe3 --conv --dir=BWD_D --dt=f16:" in chosen


def test_the_fixture_gives_gpujits_text_and_reaches_the_run_folder(tmp_path):
    (tmp_path / "test_own.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('shape', ['iw8kw2', 'iw8kw2', 'iw2ow2kw5pw2', 'iw8kx2'])\n"
        "def test_own(gpujit, shape):\n"
        "    gpujit.assert_passes(f'--pool --dir=FWD_I --tag=axb mb1ic16{shape}', gpu='bmg')\n"
    )

    output = pytest_in(tmp_path, "--gpujit-out=o", "--junitxml=own.xml")

    assert ("2 failed, 2 passed" in output, "'kx'" in output) == (True, True)
    assert "elements of dst are wrong" in parse(tmp_path / "own.xml").find(".//failure").text
    assert sorted(result["status"] for result in results_in(tmp_path / "o")) == ["FAILED", "PASSED", "PASSED"]
    assert "tests:3 " in gpujit("report", "o", cwd=tmp_path).stdout


def test_remote_workers_give_the_results_of_the_command_line(tmp_path):
    (tmp_path / "shapes").write_text(BATCH)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    script = Path(execnet.__file__).parent / "script" / "socketserver.py"
    command = [sys.executable, "-u", str(script), address]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as server:
        try:
            server.stdout.readline()  # it is listening once it speaks
            remote = ["--dist=load", f"--tx=socket={address}//chdir={tmp_path}"]
            output = pytest_in(tmp_path, *remote, "--gpujit=--batch=shapes", "--gpujit-out=remote")
        finally:
            server.kill()
    gpujit("run", "--batch=shapes", "--out", "local", cwd=tmp_path)

    remote, local = (
        [[r.get(key) for key in COMPARED] for r in results_in(tmp_path / n)] for n in ("remote", "local")
    )
    assert remote == local, output
    assert "tests:3 passed:2 skipped:1" in (tmp_path / "remote" / "report.md").read_text()
