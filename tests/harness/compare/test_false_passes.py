"""Cut a log anywhere, or change any one fact in it, and it must not pass."""

import random
import re

import pytest

from gpujit.compile import build_kernel
from harness.compare.ir_text import same_text
from harness.compare.structure import compare_structure
from harness.logs.catalog import find_logs
from harness.logs.identify import Stated
from harness.logs.reader import parse_log, scan_log
from harness.sweep.cases import Mode, cases_against, log_cases
from harness.sweep.check import check_case
from tests.support.logs import (
    AVERAGE_POOL,
    CONV,
    DATA,
    NESTED,
    POOL,
    V2,
    annotated,
    at_level_160,
    from_an_application,
    results,
    stock,
    without,
    write,
)

CLEARED = "conv-bwd-w-0032"


def changed(text, old, new):
    edited = re.sub(old, new, text)
    assert edited != text
    return edited


@pytest.mark.parametrize("name", [POOL, CONV, NESTED, V2])
@pytest.mark.parametrize("form", [stock, annotated])
def test_a_log_cut_anywhere_in_a_kernel_has_a_flaw(tmp_path, name, form):
    text = form(name)
    start = re.search(r"(?m)^\[.{5}\]\[\S+\]$", text).end()
    end = text.index("\n", text.rindex(",create:cache_miss")) - 20
    whole = from_an_application(stock(POOL))

    for cut in [start, end, *random.Random(name).sample(range(start, end), 12)]:
        first, *rest = scan_log(write(tmp_path, whole + text[:cut]))

        assert first.entry and not first.flaw
        assert any(log.flaw or log.fault for log in rest), f"cut at {cut}"


@pytest.mark.parametrize("following", [AVERAGE_POOL, CONV])
def test_a_pooling_cut_among_its_passes_is_not_hidden_by_the_next_kernel(tmp_path, following):
    cut = stock(POOL)[: stock(POOL).index("=== After inject_send")]
    path = write(tmp_path, cut + "\n" + without(r"\S+,info,", stock(following)))

    assert [result.status for result in results(Mode.DIFF, path)] == ["FAILED", "PASSED"]


@pytest.mark.parametrize("name", [POOL, CONV])
def test_a_kernel_whose_records_are_lost_fails(tmp_path, name):
    text = without(r"\[DEBUG\]", at_level_160(stock(name))) + stock(AVERAGE_POOL)

    assert [result.status for result in results(Mode.REPLAY, write(tmp_path, text))] == ["FAILED", "PASSED"]


@pytest.mark.parametrize("name", [POOL, CONV, V2])
def test_every_field_of_the_configuration_counts(name):
    log = parse_log(annotated(name))
    kernel = build_kernel(log.entry.problem, log.device, log.cfg)
    config = log.config

    for field, value in config.items():
        log.config = config | {field: value + "0"}
        assert compare_structure(kernel, log)[1].where == f"config: {field}"


@pytest.mark.parametrize(
    ("name", "old", "new", "where"),
    [
        (CONV, "SIMD: 16", "SIMD: 32", "config: Exec config"),
        (CONV, r".*Kernel grid walk order.*\n", "", "config: Kernel grid walk order"),
        (CLEARED, r"launch,zero_out.*\n", "", "launch"),
        (CONV, r"(launch,gen_conv,global:)\d+", r"\g<1>4096", "launch"),
        (CONV, r"(wei:\w+:\w*:blocked:)\w+", r"\1ba", "layouts"),
        (POOL, "blocked:aBcd16b::f0,", "blocked:aBdc16b::f0,", "layouts"),
        (CONV, r"(wei:\w+:\w*:)blocked", r"\1other", "layouts"),
        (CONV, r"(?s)(.*\tdpas[^\n]*):ub", r"\1:b", "assembly"),
    ],
    ids=["simd", "no-field", "clearing", "range", "conv-layout", "pool-layout", "no-layout", "one-operand"],
)
def test_a_changed_fact_is_a_divergence(tmp_path, name, old, new, where):
    [result] = results(Mode.DIFF, write(tmp_path, changed(annotated(name), old, new)))

    assert (result.status, result.structure, result.first_divergence) == ("FAILED", "diverged", where)


def test_a_log_that_lacks_a_stage_is_not_identical(tmp_path):
    [result] = results(
        Mode.DIFF, write(tmp_path, changed(stock(POOL), "=== After split_wide_stores", "lost"))
    )

    assert (result.structure, result.first_divergence) == ("equivalent", "split_wide_stores")


def test_an_undefined_name_is_not_taken_for_a_renumbered_one():
    ours = "alloc h[64]@{grf n=1}\nh.s32(0) = 1"

    assert same_text(ours, ours.replace("h", "h_1"))
    assert not same_text(ours, ours.replace("h.", "h_1."))


def test_a_stock_log_tells_of_clearing_by_the_kernels_that_it_makes(tmp_path):
    text = changed(stock(CLEARED), r"kernel creation \S+ zero_out.*\n", "")

    [result] = results(Mode.DIFF, write(tmp_path, text))

    assert "oneDNN clears 0 buffers" in result.reason


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (CLEARED, r"launch,zero_out.*\n", ""),
        (CONV, r"(wei:\w+:\w*:blocked:)\w+", r"\1ba"),
        (CONV, r"(\tdpas.*):ub", r"\1:b"),
        (CONV, "SIMD: 16", "SIMD: 32"),
    ],
    ids=["clearing", "layout", "operand", "simd"],
)
def test_no_other_mode_passes_it_either(tmp_path, name, old, new):
    before, after = (
        write(tmp_path, annotated(name), "old.log"),
        write(tmp_path, changed(annotated(name), old, new)),
    )

    [against] = map(check_case, cases_against(find_logs([after]), find_logs([before])))
    [replayed], [by_pass] = results(Mode.REPLAY, after), results(Mode.PER_PASS, after)

    assert (against.structure, replayed.status) == ("diverged", "FAILED")
    assert replayed.kind != "internal error"
    assert by_pass.failed or name == CLEARED  # no pass decides what is cleared


def test_single_passes_do_not_vouch_for_another_final_kernel(tmp_path):
    [result] = results(
        Mode.PER_PASS, write(tmp_path, changed(annotated(POOL), r"(?s)(.*\[DEBUG\][^\n]*)store", r"\1load"))
    )

    assert (result.structure, result.first_divergence) == ("diverged", "kernel")


@pytest.mark.parametrize(
    ("old", "new"), [("# gpu: xe\\w+", "# gpu: xelp"), (r"(# benchdnn.* )mb\d+", r"\1mb77")]
)
def test_a_header_that_contradicts_its_log_fails(tmp_path, old, new):
    [result] = results(Mode.REPLAY, write(tmp_path, changed(annotated(CONV), old, new)))

    assert (result.status, "the header names" in result.reason) == ("FAILED", True)


def test_an_override_is_never_inferred_but_can_be_stated():
    path = DATA / "other-buffering.log.xz"

    [unstated] = results(Mode.DIFF, path)
    hinted = re.search(r"--cfg '?([^']*)", unstated.reason)[1]
    [stated] = map(check_case, log_cases(Mode.DIFF, find_logs([path], stated=Stated(hinted))))

    assert (unstated.structure, stated.structure) == ("diverged", "identical")
    assert "--cfg" in stated.command
    assert results(Mode.REPLAY, path)[0].status == "PASSED"
