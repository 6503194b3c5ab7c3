"""What the real library records on the stand-in device. Its results are tested with `check_primitive`."""

import multiprocessing
import os
import pickle
import signal
import time
from dataclasses import replace
from pathlib import Path

import pytest

from gpujit.hw import GPUS
from harness.corpus.reader import parse_problem
from harness.errors import InputError
from harness.onednn import (
    Crashed,
    CreationFailed,
    Hung,
    OpenClC,
    Refused,
    create_primitive,
    find_library,
    primitives,
    stop_processes,
)
from harness.onednn.recording import Address
from harness.reference.library import installed_library
from harness.status import Status
from tests.support.onednn import real_library

SMALL = "--conv mb2ic16ih8oc16kh3"


def create(text=SMALL, gpu="xe2", which="3.13", **options):
    return create_primitive(real_library(which), parse_problem(text), GPUS[gpu], **options)


def kept_pids():
    return [process._pid for process, _ in primitives._idle.values()]


def test_a_recording_has_every_launch_with_its_memory():
    recorded = create("--conv --dir=BWD_W --stag=abx --wtag=abx --dtag=abx mb2ic16ih8oc16kh3")

    assert (recorded.implementation, recorded.version, recorded.log) == ("jit:ir", "3.13.2", "")
    names = [launch.name for launch in recorded.launches]
    assert names == ["zero_out", "gen_reorder", "gen_reorder", "gen_conv", "gen_reorder"]
    assert all(launch.elf.startswith(b"\x7fELF") for launch in recorded.launches)
    assert recorded.launches[-1].arguments[-1] == Address("wei")
    assert recorded.sizes["wei"] == 4 * 16 * 16 * 9 < recorded.sizes["scratchpad"]
    assert [(block.dim, block.stride) for block in recorded.tensors["src"].blocks][-1] == ("a", 16 * 64)


def test_a_huge_problem_takes_no_memory():
    recorded = create("--conv --dt=f16 mb4096ic256ih224oc256kh1")
    assert recorded.sizes["src"] > 100e9
    assert sum(size for _, size in primitives._idle.values()) <= primitives.MAX_KEPT_BYTES


def test_the_kernel_depends_on_the_gpu_and_not_on_the_environment_or_earlier_problems(monkeypatch):
    create("--conv --dt=bf16 mb8ic32ih4oc32kh1")
    first = create()
    stop_processes()
    monkeypatch.setenv("ONEDNN_DEFAULT_FPMATH_MODE", "BF16")
    monkeypatch.setenv("ONEAPI_DEVICE_SELECTOR", "level_zero:*")
    monkeypatch.setenv("ONEDNN_JIT_DUMP", "1")

    assert create() == first
    assert create(gpu="xehpg").digest != first.digest
    assert b"ONEDNN_JIT_DUMP" not in Path(f"/proc/{kept_pids()[0]}/environ").read_bytes()


def test_no_driver_of_the_machine_is_loaded():
    create()
    mapped = Path(f"/proc/{kept_pids()[-1]}/maps").read_text().splitlines()
    drivers = {line.split()[5] for line in mapped if "libOpenCL" in line or "libze_" in line}
    assert drivers == {"/memfd:libOpenCL.so.1", "/memfd:libze_loader.so.1"}


def test_a_release_says_that_it_ignores_cfg():
    recorded = create(cfg="l=x T=x i=ic16mb1oc16")
    assert recorded.digest == create().digest
    assert "only a developer build obeys --cfg" in recorded.notes[0]


def test_each_log_of_a_developer_build_stands_alone():
    """A release prints the same lines around the IR, so it can stand in."""
    library = replace(real_library(), is_developer_build=True)
    packed = "--dt=u8:s8:s8 --attr-zero-points=src:common:3 mb1ic16ih5oc16kh3ph1"
    for text in (SMALL, SMALL, packed):
        recorded = create_primitive(library, parse_problem(text), GPUS["xe2"], cfg="simd=16")
        assert recorded.notes == ()
        assert recorded.log.count(",info,oneDNN v3.13.2") == recorded.log.count("create:cache_miss") == 1
        assert recorded.log.count("launch,gen_conv,global:") == 1
    assert "packed_wei" in recorded.sizes


def test_a_descriptor_gets_a_process_of_its_own():
    """A release stands in here too, although it has no v2 generator."""
    library = replace(real_library(), is_developer_build=True)
    create_primitive(library, parse_problem(SMALL), GPUS["xe2"])
    process, _ = primitives._idle[library, GPUS["xe2"]]
    before = process.requests, kept_pids()

    with pytest.raises(Refused):
        create_primitive(library, parse_problem(f"--impl=v2 {SMALL}"), GPUS["xe2"], cfg="--prop fwd")
    assert (process.requests, kept_pids()) == before


def test_opencl_c_is_skipped_by_name_with_the_generators_reason():
    with pytest.raises(OpenClC, match=r"picks ocl:ref:any.*unsupported zero-point") as raised:
        create("--dt=u8:s8:f32 --attr-zero-points=wei:common:1 mb1ic16ih4oc16kh1")
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.status, error.implementation, error.version) == (Status.SKIPPED, "ocl:ref:any", "3.13.2")
    assert str(error) == str(raised.value)


def test_an_error_in_the_generator_does_not_hide_behind_the_fall_back_to_opencl_c():
    strided = "--dir=BWD_W --stag=axb --dtag=axb --strides=:4480x1x128x64x32x16: g3ic96id16oc48od15kd2pd0"
    with pytest.raises(CreationFailed, match=r"the generator fails.*ocl:ref:any"):
        create(strided)


def test_what_the_library_lacks_is_refused():
    with pytest.raises(Refused, match="unimplemented"):
        create("--conv --dt=f64 mb2ic16ih8oc16kh3", "xelp")
    with pytest.raises(Refused, match="offers no jit:ir_v2"):
        create("--conv --impl=v2 --stag=axb --dtag=axb mb2ic16ih8oc16kh3")
    with pytest.raises(Refused, match=r"3\.9\.1 is older than Xe3p"):
        create_primitive(replace(real_library(), version="3.9.1"), parse_problem(SMALL), GPUS["xe3p"])


def test_a_hang_costs_one_case():
    create()
    os.kill(pid := kept_pids()[-1], signal.SIGSTOP)
    with pytest.raises(Hung, match=r"within 0\.2 s"):
        create(timeout=0.2)
    assert not Path(f"/proc/{pid}").exists()
    assert create().launches


def test_a_crash_costs_one_case_and_only_the_case_that_causes_it():
    create()
    os.kill(kept_pids()[-1], signal.SIGSEGV)
    assert create().launches

    scales = "src:host_scalar:0.25:f16+dst:per_dim_1:bf16+wei:1:f16"
    with pytest.raises(Crashed, match="signal 6") as raised:
        create(f"--dir=FWD_I --dt=u8:s8:f16 --attr-scales={scales} mb1ic16ih4oc16kh1", "xelpg")
    assert (raised.value.kind, raised.value.implementation) == ("onednn-crash", "jit:ir")
    assert create().launches


def test_idle_processes_are_stopped_to_keep_within_their_memory(monkeypatch):
    stop_processes()
    create()
    [(_, size)], [first] = primitives._idle.values(), kept_pids()
    monkeypatch.setattr(primitives, "MAX_KEPT_BYTES", size * 3 // 2)
    create(gpu="xelp")
    assert len(kept_pids()) == 1
    assert not Path(f"/proc/{first}").exists()


def work_until_killed(pipe):
    create()
    os.kill(pid := kept_pids()[-1], signal.SIGSTOP)  # as in a hang, it no longer reads its pipe
    pipe.send(pid)
    time.sleep(60)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def test_a_forked_worker_has_its_own_process_which_dies_with_it():
    create()
    ours, context = kept_pids(), multiprocessing.get_context("fork")
    near, far = context.Pipe()
    worker = context.Process(target=work_until_killed, args=(far,), daemon=True)
    worker.start()
    far.close()
    its = near.recv()
    worker.kill()
    worker.join()

    deadline = time.monotonic() + 30
    while is_running(its) and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not is_running(its)
    assert create().launches
    assert kept_pids() == ours


def test_a_path_is_probed_and_named_in_full(tmp_path, monkeypatch):
    """The runtime lies beside the library, as it does after `pip install onednn`."""
    release = real_library()
    (lib := tmp_path / "lib").mkdir()
    for file in release.runtime:
        (lib / file.name).symlink_to(file)
    (lib / "libdnnl.so").symlink_to(release.path)
    monkeypatch.chdir(tmp_path)

    found = find_library(".")

    assert (found.which, found.version, found.is_developer_build) == (f"{lib}/libdnnl.so", "3.13.2", False)
    assert create_primitive(found, parse_problem(SMALL), GPUS["xe2"]).digest == create().digest


def test_a_path_that_is_no_gpu_engine_is_a_mistake(tmp_path):
    with pytest.raises(InputError, match=r"(?s)cannot read.*choose from 3\.13"):
        find_library(str(tmp_path / "absent.so"))
    with pytest.raises(InputError, match=r"(?s)as a GPU engine.*ONEDNN_GPU_RUNTIME"):
        find_library(str(installed_library()))
