import lzma
import random
import re

import pytest

from gpujit.errors import Unimplemented
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import strip_annotations
from gpujit.ir.verifier import verify
from harness.logs.catalog import BUNDLED_REFERENCES, find_logs
from harness.logs.multiplies import multiplies_in_assembly
from harness.logs.pairing.alignment import align
from harness.logs.pairing.annotate import Evidence, annotate
from harness.logs.pairing.recovery import paired
from harness.logs.reader import parse_log
from harness.sweep.cases import Mode
from tests.support.logs import (
    AVERAGE_POOL,
    CONV,
    DEPTHWISE,
    NESTED,
    POOL,
    V2,
    annotated,
    as_stock,
    at_level_160,
    in_final_kernel,
    results,
    stock,
    write,
)
from tests.support.shared import needs_shared, sample_logs

SAMPLE = [path.name.partition(".")[0] for path in sorted(BUNDLED_REFERENCES.glob("*.xz"))[::12]]
SAMPLE.append("conv-bwd-d-0003")  # its `slm_idx` is in registers


def evidence(log, with_assembly=False):
    listed = multiplies_in_assembly(log.assembly.text) if with_assembly else {}
    return Evidence(
        log.entry.problem.attrs.post_ops, log.device, {call: min(listed[call]) for call in listed}
    )


def assert_recovers(text, folder):
    truth = parse_log(text)

    log = paired(next(find_logs([write(folder, as_stock(text))])).read())

    assert (log.gpu, log.tiling, log.body) == (truth.gpu, truth.tiling, truth.body)
    assert [stage.text for stage in log.stages] == [stage.text for stage in truth.stages]
    return log


@pytest.mark.parametrize("name", SAMPLE)
def test_a_stripped_log_reads_as_the_annotated_one(tmp_path, name):
    assert_recovers(annotated(name), tmp_path)


@needs_shared
@pytest.mark.parametrize("row", sample_logs("conv-unroll", 2) + sample_logs("conv-pipelines", 3))
def test_an_override_that_was_not_logged_does_not_hinder_recovery(tmp_path, row):
    log = assert_recovers(lzma.decompress(row["path"].read_bytes()).decode(), tmp_path)

    assert (log.override, log.notes) == ("", [])


@pytest.mark.parametrize("name", SAMPLE)
def test_facts_survive_renumbering_and_a_changed_number(name):
    log = parse_log(annotated(name))
    lines = re.sub(r"\b(tmp|h)_(\d+)", r"\1_1\2", log.body).split("\n")
    at = random.Random(name).choice([i for i, line in enumerate(lines) if re.search(r"\.u\d+\S* = ", line)])
    lines[at] = re.sub(r"\b(\d+)\)", r"1\1)", lines[at])
    theirs = "\n".join(lines)

    assert annotate(strip_annotations(theirs), log.body, evidence(log)) == theirs


@pytest.mark.parametrize("name", SAMPLE)
def test_scopes_stay_sound_when_statements_come_and_go(name):
    log = parse_log(annotated(name))
    choice, lines = random.Random(name), strip_annotations(log.body).split("\n")
    for _ in range(4):
        at = choice.choice(
            [i for i, line in enumerate(lines) if re.match(r" *(\w+\.\w+\(\d+\) =|mad|st)", line)]
        )
        lines[at : at + 1] = [lines[at]] * choice.choice([0, 2])
    theirs = "\n".join(lines)

    recovered = annotate(theirs, log.body, evidence(log))

    assert strip_annotations(recovered) == theirs
    verify(parse_stmt(recovered))


@pytest.mark.parametrize("name", [POOL, CONV, DEPTHWISE, NESTED, V2])
def test_a_stock_log_replays(tmp_path, name):
    [result] = results(Mode.REPLAY, write(tmp_path, stock(name)), stage="all" * (name == POOL))

    assert (result.status, result.reason) == ("PASSED", "")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        (AVERAGE_POOL, r"(/ bcast16\()\d+", r"\g<1>7"),
        (CONV, r"(dpas\S+\(c\[\d+\], \S+, b\[)0", r"\g<1>64"),
        (DEPTHWISE, r".*madx.*\n", ""),
    ],
    ids=["divisor", "offset", "dropped-multiply"],
)
def test_a_wrong_kernel_is_replayed_as_itself(tmp_path, name, old, new):
    path = write(tmp_path, in_final_kernel(at_level_160(stock(name)), old, new))

    [replayed], [compared] = results(Mode.REPLAY, path), results(Mode.DIFF, path)

    assert (replayed.status, replayed.kind) == ("FAILED", "wrong-values")
    assert (compared.structure, compared.first_divergence) == ("diverged", "kernel")
    assert "not quite ours" in replayed.notes[0]


def test_the_assembly_overrules_our_build(tmp_path):
    text = re.sub(r"(\tdpas.*):ub", r"\1:b", stock(CONV))

    [result] = results(Mode.DIFF, path := write(tmp_path, text))

    assert result.structure == "diverged"
    assert "src2=u8" not in paired(next(find_logs([path])).read()).body


def test_a_fact_that_nothing_tells_is_named(tmp_path):
    text = in_final_kernel(at_level_160(stock(CONV)), r"mish\(", "relu(")

    [replayed], [compared] = (results(mode, write(tmp_path, text)) for mode in (Mode.REPLAY, Mode.DIFF))

    assert (replayed.status, replayed.reason) == ("UNIMPLEMENTED", "the log omits the parameters of 'relu'")
    assert compared.structure == "diverged"


def test_with_no_build_of_ours_the_assembly_and_the_attributes_serve():
    log = parse_log(annotated(CONV))
    calls = "\n".join(
        line for line in log.body.split("\n") if re.match(r" *(dpas|mish|load\.[oh]word)", line)
    )

    assert annotate(strip_annotations(calls), "", evidence(log, with_assembly=True)) == calls
    with pytest.raises(Unimplemented, match="operand types of `dpas"):
        parse_stmt(annotate(strip_annotations(calls), "", evidence(log)))


def test_a_name_that_two_variables_share_is_not_guessed():
    ours = "x.s32 = 1@{n=1}\nx.s32 = 2@{n=1}\nh.s32(0) = (x + x@{outer=1})"
    facts = evidence(parse_log(annotated(POOL)))

    assert annotate("x.s32 = 1\nx.s32 = 2\nh.s32(1) = (x + x)", ours, facts) == ours.replace("(0)", "(1)")
    with pytest.raises(Unimplemented, match="which variable 'x'"):
        parse_stmt(annotate("x.s32 = 1\nx.s32 = 2\nh.s32(0) = x", ours, facts))


@pytest.mark.parametrize("seed", range(20))
def test_partners_are_equal_and_in_order(seed):
    choice = random.Random(seed)
    right = [(choice.randrange(40),) for _ in range(200)]
    left = [line for line in right if choice.random() < 0.97]

    pairs = [(i, j) for i, j in enumerate(align(left, right)) if j is not None]

    assert all(left[i] == right[j] for i, j in pairs)
    assert [j for _, j in pairs] == sorted({j for _, j in pairs})
    assert len(pairs) > 0.9 * len(left)
