"""Each verdict can fail, and harmless respellings fail neither."""

from dataclasses import replace

import pytest

from gpujit.compile import build_kernel
from gpujit.errors import Declined
from gpujit.hw import GPUS
from gpujit.ir.expr import Binary, Int
from gpujit.ir.funcs import MASK, SendOp
from gpujit.ir.ops import Op
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Call, For, Store
from gpujit.ir.traverse import bottom_up, rewrite_exprs, rewrite_stmts
from gpujit.ir.types import U64
from harness.compare.equivalence import find_inequivalence
from harness.compare.ir_text import diff_rows, renumbered, same_text
from harness.compare.structure import compare_structure
from harness.execute import check_results
from harness.logs.catalog import BUNDLED_REFERENCES, bundled_logs, find_logs
from harness.sweep import check
from harness.sweep.cases import Mode, log_cases


def drop_mask(stmt):
    is_load = isinstance(stmt, Call) and getattr(stmt.func, "op", None) is SendOp.LOAD
    return stmt.with_arg(MASK, None) if is_load and stmt.args[MASK] is not None else stmt


def narrow_mask(stmt):
    def narrow(expr):
        return Binary(Op.GT, expr.a, expr.b) if isinstance(expr, Binary) and expr.op is Op.GE else expr

    return stmt.map_exprs(bottom_up(narrow))


def shift_offset(stmt):
    is_address = isinstance(stmt, Store) and stmt.value.type is U64
    return replace(stmt, value=stmt.value + 64) if is_address else stmt


def shorten_loop(stmt):
    return replace(stmt, bound=stmt.bound - stmt.step) if isinstance(stmt, For) else stmt


def respell(expr):
    is_scalar_sum = isinstance(expr, Binary) and expr.op is Op.ADD and isinstance(expr.b, Int)
    return Binary(Op.SUB, expr.a, Int(-expr.b.value)) if is_scalar_sum else expr


@pytest.fixture(scope="module", params=["pool-0165", "conv-fwd-0097"])
def case(request):
    [ref] = find_logs([BUNDLED_REFERENCES / f"{request.param}.log.xz"])
    log = ref.read()
    return ref.entry.problem, build_kernel(ref.entry.problem, GPUS[ref.gpu], log.cfg), log


def test_the_kernel_as_built_passes_both(case):
    problem, kernel, log = case

    assert compare_structure(kernel, log) == ("identical", None)
    assert check_results(problem, kernel).status == "PASSED"


@pytest.mark.parametrize("fault", [drop_mask, narrow_mask, shift_offset, shorten_loop])
def test_a_fault_fails_both(case, fault):
    problem, kernel, log = case
    faulty = replace(kernel, body=rewrite_stmts(kernel.body, fault))
    assert faulty.body is not kernel.body

    structure, difference = compare_structure(faulty, log)

    assert (structure, difference.where) == ("diverged", "kernel")
    assert check_results(problem, faulty).status == "FAILED"


def test_other_spelling_of_the_same_addresses_is_equivalent(case):
    _, kernel, log = case
    last = kernel.stages[-1]
    stages = (*kernel.stages[:-1], last._replace(body=rewrite_exprs(last.body, bottom_up(respell))))
    body = rewrite_exprs(kernel.body, bottom_up(respell))

    structure, difference = compare_structure(replace(kernel, stages=stages, body=body), log)

    assert (structure, difference.where) == ("equivalent", last.name)


def test_other_names_for_temporaries_are_identical(case):
    _, kernel, log = case
    text = renumbered(format_stmt(kernel.body, annotate=True)).replace("#", "_")
    assert text != log.body

    assert compare_structure(replace(kernel, body=parse_stmt(text)), log) == ("identical", None)


def test_another_launch_or_layout_diverges(case):
    _, kernel, log = case
    launch = replace(kernel.launch, groups=(kernel.launch.groups[0] + 1, *kernel.launch.groups[1:]))
    config = {**kernel.config, "Source layout": "2a:f32"}

    assert compare_structure(replace(kernel, launch=launch), log)[0] == "diverged"
    structure, difference = compare_structure(replace(kernel, config=config), log)
    assert (structure, difference.where) == ("diverged", "config: Source layout")


def test_an_index_store_past_its_buffer_is_no_spelling_even_if_it_never_runs(case):
    text = "alloc m[4]\nif (false) {\nm.s32(%d) = 1\n}"

    assert find_inequivalence(parse_stmt(text % 0), parse_stmt(text % 64), case[1].launch)


def test_swapping_two_temporaries_is_no_renaming():
    text = "tmp_1.s32 = x@{n=1}\ntmp_2.s32 = y@{n=1}\nh.s32(0) = (tmp_%d - tmp_%d)"

    assert not same_text(text % (1, 2), text % (2, 1))


def test_a_diff_shows_an_extra_temporary_and_not_the_renumbering_after_it():
    theirs = "tmp.s32 = a@{n=1}\ntmp_1.s32 = b@{n=1}\nh.s32(0) = tmp_1"
    ours = "tmp.s32 = a@{n=1}\ntmp_1.s32 = c@{n=1}\ntmp_2.s32 = b@{n=1}\nh.s32(0) = tmp_2"

    assert [row for row in diff_rows(theirs, ours) if row[0] == "!"] == [("!", "", "tmp_1.s32 = c@{n=1}")]


def test_diff_fails_a_logged_kernel_that_our_builder_declines(monkeypatch):
    def decline(*_):
        raise Declined("not for us")

    monkeypatch.setattr(check.kernels, "build_kernel", decline)
    [case] = log_cases(Mode.DIFF, [next(bundled_logs())])

    result = check.check_case(case)

    assert (result.status, result.structure, result.first_divergence) == ("FAILED", "diverged", "build")
