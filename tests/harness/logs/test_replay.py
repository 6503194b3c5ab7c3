"""`replay` runs a log's IR and its assembly, and both must be right."""

import lzma
import re
from pathlib import Path

import pytest

from harness.sweep.cases import Mode, plan_run
from harness.sweep.check import check_case
from tests.support.logs import AVERAGE_POOL, CONV, DATA, at_level_160, in_final_kernel, results, stock, write

FIXED = DATA / "pool-fixed-in-codegen.log.xz"


def in_assembly(text, old, new):
    before, title, after = text.partition("// Prologue")
    assert re.search(old, after)
    return before + title + re.sub(old, new, after)


def test_a_fault_that_only_the_assembly_has_fails(tmp_path):
    text = in_assembly(stock(AVERAGE_POOL), r"\tadd(\t.*:f\b)", r"\tmul\1")

    [result] = results(Mode.REPLAY, path := write(tmp_path, text))

    assert (result.status, result.kind) == ("FAILED", "wrong-values")
    assert "in the assembly, " in result.reason
    assert results(Mode.REPLAY, path, stage="0")[0].status == "PASSED"


def test_a_fault_that_only_the_ir_has_fails(tmp_path):
    [result] = results(
        Mode.REPLAY, write(tmp_path, in_final_kernel(stock(AVERAGE_POOL), r"(/ bcast16\()\d+", r"\g<1>7"))
    )

    assert (result.status, "assembly" in result.reason) == ("FAILED", False)


def test_a_listing_that_lost_its_end_fails(tmp_path):
    [result] = results(Mode.REPLAY, write(tmp_path, in_assembly(stock(AVERAGE_POOL), r".*EOT.*\n", "")))

    assert (result.status, result.kind) == ("FAILED", "garbled log")


def test_a_fix_in_the_code_generator_turns_the_case_green(tmp_path):
    without_assembly = write(tmp_path, at_level_160(lzma.decompress(FIXED.read_bytes()).decode()))

    [fixed], [modelled] = (results(Mode.REPLAY, Path(f"{path}#1")) for path in (FIXED, without_assembly))

    assert (fixed.status, modelled.status) == ("PASSED", "FAILED")


@pytest.mark.parametrize(("fault", "status"), [("", "PASSED"), (r"\tmath\.exp", "FAILED")])
def test_the_assembly_decides_where_the_ir_lacks_a_fact(tmp_path, fault, status):
    text = in_final_kernel(stock(CONV), r"mish\(", "relu(")

    [result] = results(Mode.REPLAY, write(tmp_path, in_assembly(text, fault, "\tmov") if fault else text))

    assert result.status == status
    assert "only the assembly was run, since the log omits the parameters of 'relu'" in result.notes


def test_run_gives_a_kernel_that_is_not_ours_the_same_checks(tmp_path):
    text = in_assembly(stock(AVERAGE_POOL), r"\tadd(\t.*:f\b)", r"\tmul\1").replace(
        "=== After inject_send", "lost"
    )

    [result] = map(check_case, plan_run(None, refs=[write(tmp_path, text)]))

    assert (result.structure, result.our_status, result.onednn_status) == ("equivalent", "PASSED", "FAILED")
