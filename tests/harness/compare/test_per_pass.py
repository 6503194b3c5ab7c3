import pytest

from gpujit.conv.pipeline import run_conv_passes
from gpujit.errors import Unimplemented
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.passes.conv_options import ConvOptions
from harness.compare.per_pass import check_chain, check_passes
from harness.corpus import parse_entry
from harness.logs.kernel_log import KernelLog, LoggedStage
from harness.logs.reader import read_log
from harness.logs.records import Record
from tests.support.shared import needs_shared, sample_logs

KERNEL = """
    alloc src[0]@{global}
    alloc a[64]
    compute_loop {
      for (k = 0; k < 4; k += 1) {
        g2r_load {
          load.owordx4(src, ((k * 64) + ((x % 16) * 777)), a[0], (x < 5), (nil), (nil), (nil))@{a64 lsc}
        }
      }
    }
"""
CONFIG = {
    "Exec config": "XeHPG, stepping: 8, EUs: 512, SIMD: 8, regs: 128",
    "Thread group": "1 x 1 x 1",
    "FMA kind": "mad",
    "GRF buffers for GMEM load": "0",
    "Do pipeline unroll": "False",
    "Reuse headers": "False",
    "AB Swap Transpose": "False",
    "Configuration line": "regs=128 simd=8 fma=mad l=ic4 T=oc1 i=ic16 P=",
}


def make_log(edit=lambda text: text, **config):
    """A log of our own stages, each passed through `edit`."""
    context = Context(GPUS["xehpg"], 8, 128)
    body = parse_stmt(KERNEL, free := {})
    context.assume(free["x"] >= 0, free["x"] <= 8)
    log = KernelLog(
        "made.log", gpu="xehpg", entry=parse_entry("--conv mb1ic64ih8oc8kh1"), config=CONFIG | config
    )
    for name, stage in run_conv_passes(body, context, ConvOptions())[0]:
        lines = [f"=== After {name}", *edit(format_stmt(stage, annotate=True)).split("\n")]
        record = Record("", "\n".join(f"[TRACE]  {line}" for line in lines))
        log.stages.append(LoggedStage(name, record, str(context.constraints)))
    log.body = log.stages[-1].text
    return log


def misses(results):
    return [result for result in results if not result.matched]


def test_every_stage_gets_a_result_that_says_whether_it_changed_anything():
    log = make_log()
    results = check_passes(log)
    assert [result.name for result in results] == [stage.name for stage in log.stages]
    assert not misses(results)
    changed = {result.name: result.changed for result in results}
    assert changed["hoist_exprs"] and not changed["split_shuffle"]
    assert check_chain(log).matched


def test_a_difference_is_laid_on_the_one_pass_that_made_it():
    log, altered = make_log(), make_log(lambda text: text.replace("777", "778"))
    first = [stage.name for stage in log.stages].index("hoist_exprs")
    log.stages[first:] = altered.stages[first:]
    (miss,) = misses(check_passes(log))
    assert miss.name == "hoist_exprs"
    assert any("778" in theirs and "777" in ours for _, theirs, ours in miss.diff)
    chain = check_chain(log)
    assert (chain.name, chain.matched) == ("hoist_exprs", False)


def test_temporaries_may_be_numbered_differently():
    log = make_log(lambda text: text.replace("tmp", "tmp_40"))
    assert "tmp_40" in log.stages[-1].text
    assert not misses(check_passes(log))


def test_passes_see_the_ranges_of_the_log():
    log = make_log()
    for stage in log.stages:
        stage.ranges = ""
    assert misses(check_passes(log))[0].name == "simplify_pass"


def test_a_pass_that_fails_is_a_miss_with_its_reason():
    log = make_log(lambda text: text.replace("alloc a[64]", "alloc a[32]"))
    (miss,) = misses(check_passes(log, only=["verify_buffer_access"]))
    assert "bytes 0 to 64 of 'a' are used, and it has 32" in miss.error
    assert check_chain(log).error == miss.error


def test_a_different_list_of_passes_is_a_miss():
    (miss,) = check_passes(make_log(**{"FMA kind": "dp4a"}))
    assert not miss.matched
    assert miss.error == "we run inject_dp4a where oneDNN runs inject_bank_conflict_attribute"


def test_a_log_with_no_stages_is_unimplemented():
    with pytest.raises(Unimplemented, match="no annotated stages"):
        check_passes(KernelLog("empty.log"))


FOLDERS = ("pool", "conv-fwd", "conv-bwd-d", "conv-bwd-w", "conv-zp", "conv-pipelines", "conv-unroll", "huge")


@needs_shared
@pytest.mark.parametrize("row", [row for folder in FOLDERS for row in sample_logs(folder, 5, max_lines=1000)])
def test_recorded_passes_match(row):
    log = read_log(row["path"])
    assert not misses([*check_passes(log), check_chain(log)])
