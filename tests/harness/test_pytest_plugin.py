import socket
import subprocess
import sys
from pathlib import Path

import execnet

from tests.support.cli import gpujit, results_in

BATCH = "--pool --dir=FWD_I --tag=axb mb1ic16iw8kw2 --dir=BWD_D ic16iw8kw2\n--conv mb1ic8iw5oc8kw3\n"
LACKING = "--conv --buffer-prefix=data mb1ic8iw5oc8kw1\n"
COMPARED = ("id", "index", "command", "status", "structure", "kernel_digest")


def pytest_in(folder, *args):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *args]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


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

    assert "bad.batch:2:" in pytest_in(tmp_path)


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
