"""Which device and problem a log is taken for."""

import ast
import lzma
from pathlib import Path

import pytest

import harness.logs
from harness.logs.catalog import find_logs
from harness.logs.identify import Stated
from harness.logs.reader import parse_log
from harness.sweep.cases import Mode, log_cases, plan_run
from harness.sweep.check import check_case
from tests.support.logs import CONV, DATA, POOL, results, stock, without, write


def diffed(path, **stated):
    [result] = map(check_case, log_cases(Mode.DIFF, find_logs([path], stated=Stated(**stated))))
    return result


@pytest.mark.parametrize(("name", "gpu"), [("mtl", "xelpg"), ("arl", "arl")])
def test_products_that_print_the_same_are_told_by_their_kernels_with_a_note(name, gpu):
    result = diffed(DATA / f"{name}.log.xz")

    assert (result.structure, result.log_version) == ("identical", "3.14.0")
    assert f"was taken for {gpu}" in result.notes[0]


@pytest.mark.parametrize(
    ("name", "gpu", "structure"),
    [
        ("mtl", "xelpg", "identical"),
        ("mtl", "arl", "diverged"),
        ("arl", "xelpg", "diverged"),
        ("xe3p", "xelpg", "identical"),
    ],
)
def test_a_stated_device_holds_wherever_the_log_could_be_of_it(name, gpu, structure):
    result = diffed(DATA / f"{name}.log.xz", gpus=(gpu,))

    assert (result.structure, f"--gpu {gpu}" in result.command) == (structure, True)


def test_run_takes_a_stated_override_for_the_log_of_that_tiling():
    [case] = plan_run(None, cfg="P=r s=x1.g1", refs=[DATA / "other-buffering.log.xz"])

    assert (case.log.read().override, case.log.read().cfg.endswith("P=r s=x1.g1")) == ("P=r s=x1.g1", True)


@pytest.mark.parametrize("mode", [Mode.DIFF, Mode.PER_PASS, Mode.REPLAY])
def test_a_deconvolution_is_checked_by_the_convolution_nested_in_it(mode):
    [result] = results(mode, DATA / "deconv.log.xz")

    assert (result.family, result.status) == ("deconv FWD", "PASSED")


def test_a_deconvolution_with_no_create_line_is_cut_off(tmp_path):
    text = lzma.decompress((DATA / "deconv.log.xz").read_bytes()).decode()

    [result] = results(Mode.DIFF, write(tmp_path, text[: text.rindex("\n", 0, text.index(",create:"))]))

    assert (result.status, result.kind) == ("FAILED", "cut-off log")


def test_the_banner_may_come_with_the_first_create_line(tmp_path):
    def late(text):
        banner, rest = text.split("\n", 1)
        return without(r"\S+,info,", rest).replace("kernel creation", f"{banner}\nkernel creation", 1)

    logged = results(Mode.DIFF, write(tmp_path, late(stock(CONV)) + late(stock(POOL))))

    assert [(result.structure, result.log_version) for result in logged] == [("identical", "3.13.1")] * 2


def test_reading_leaves_a_stock_log_as_it_is_and_imports_no_builder():
    assert not parse_log(stock(CONV)).is_annotated
    for path in Path(harness.logs.__file__).parent.glob("*.py"):
        if not path.name.startswith("recorded_"):
            modules = [
                node.module
                for node in ast.walk(ast.parse(path.read_text()))
                if isinstance(node, ast.ImportFrom)
            ]
            building = (
                "gpujit.compile",
                "gpujit.conv",
                "gpujit.pool",
                "harness.logs.pairing",
                "harness.logs.recorded",
            )
            assert not [module for module in modules if module.startswith(building)], path
