"""Digests stand in for logs, and pass nothing that the log would not."""

import re
from dataclasses import replace

import pytest

from gpujit.compile import build_kernel
from harness.compare.digests import compare_digest
from harness.corpus import parse_entry
from harness.errors import InputError
from harness.logs.digest import digest_of
from harness.logs.digest_file import DigestFile, write_digests
from harness.logs.reader import parse_log
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case
from tests.support.cli import gpujit, results_in
from tests.support.logs import AVERAGE_POOL, CONV, NESTED, POOL, V2, annotated, at_level_160, stock, write

CLEARED = "conv-bwd-w-0032"


def verdict(text):
    log = parse_log(text)
    digest = digest_of(log)
    structure, difference = compare_digest(build_kernel(log.entry.problem, digest.device, digest.cfg), digest)
    return structure, difference and difference.where


def digests_file(folder, *texts):
    write_digests(folder / "d", [digest_of(parse_log(text)) for text in texts])
    return folder / "d"


@pytest.mark.parametrize("name", [POOL, CONV, NESTED, V2, CLEARED])
def test_a_digest_is_small_survives_its_file_and_is_identical(tmp_path, name):
    path = digests_file(tmp_path, annotated(name))

    assert list(DigestFile(path)) == [digest_of(parse_log(annotated(name)))]
    assert len(path.read_text().splitlines()[-2]) < 750
    assert verdict(annotated(name)) == verdict(stock(name)) == ("identical", None)


def test_level_160_and_other_numbers_of_temporaries_are_identical():
    assert verdict(at_level_160(stock(CONV))) == ("identical", None)
    assert verdict(re.sub(r"\b(tmp|h)_(\d+)", r"\1_1\2", stock(CONV))) == ("identical", None)


@pytest.mark.parametrize(
    ("name", "old", "new", "where"),
    [
        (CONV, "SIMD: 16", "SIMD: 32", "config"),
        (CONV, r"(conv_plan:\n.*)", r"\1 more", "plan"),
        (POOL, r"(?s)(After inject_send.*?)store", r"\1load", "inject_send"),
        (
            POOL,
            r"(?s)(After optimize_alloc_let.*?\()h_\d+(, )|(After optimize_alloc_let.*?, )h_\d+",
            r"\1\3h\2",
            "optimize_alloc_let",
        ),
        (POOL, r"(?s)(kernel body.*?)store", r"\1load", "kernel"),
        (POOL, "=== After split_wide_stores", "lost", "split_wide_stores"),
        (CONV, r"(\tdpas.*):ub", r"\1:b", "assembly"),
        (CLEARED, r"launch,zero_out.*\n", "", "launch"),
        (CONV, r"(launch,gen_conv,global:)\d+", r"\g<1>4096", "launch"),
    ],
    ids=["config", "plan", "stage", "temporary", "kernel", "no-stage", "operand", "clearing", "range"],
)
def test_a_divergence_names_its_first_place(name, old, new, where):
    assert verdict(re.sub(old, new, annotated(name), count=1)) == ("diverged", where)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("format 1", "format 2", "format 2"), ("# end", "", "cut off"), ("\tcuts=0", "", "garbled")],
)
def test_a_damaged_file_is_refused(tmp_path, old, new, cause):
    path = digests_file(tmp_path, stock(POOL))
    path.write_text(path.read_text().replace(old, new))

    with pytest.raises(InputError, match=cause):
        plan_run(None, refs=[path])


def test_hidden_problems_are_found_by_their_hash(tmp_path):
    log = parse_log(annotated(POOL))
    write_digests(path := tmp_path / "d", [replace(digest_of(log), args="")])
    other = parse_entry("--pool --dir=FWD_I --tag=axb mb1ic16iw8kw2")

    found, missing = map(check_case, plan_run([log.entry, other], refs=[path]))

    assert (found.structure, found.tiling_from, found.gpu) == ("identical", "digest", log.gpu)
    assert missing.structure == "unrecorded"
    with pytest.raises(InputError, match="hide their problems"):
        plan_run(None, refs=[path])


def test_the_commands_make_update_and_take_a_file_of_digests(tmp_path):
    write(tmp_path, stock(POOL), "a.log")
    write(tmp_path, stock(AVERAGE_POOL), "b.log")
    assert gpujit("record", "--digest", "d", "a.log", "b.log", cwd=tmp_path).returncode == 0
    write(tmp_path, re.sub(r"(?s)(After inject_send.*?)store", r"\1load", stock(POOL)), "a.log")

    gpujit("record", "--digest", "d", "a.log", cwd=tmp_path)
    done = gpujit("diff", "-j1", "--out", "o", "d", cwd=tmp_path)

    wrong, right = sorted(results_in(tmp_path / "o"), key=lambda result: result["structure"])
    assert (done.returncode, wrong["first_divergence"], right["structure"]) == (1, "inject_send", "identical")
    assert re.fullmatch(r"gpujit diff '/.*/d#[12]'", wrong["command"])


def test_a_log_that_contradicts_itself_gets_no_digest_and_loses_its_old_one(tmp_path):
    path = digests_file(tmp_path, stock(CONV))
    write(tmp_path, re.sub(r"(wei:\w+:a\w*:blocked:)\w+", r"\1abc", stock(CONV)))

    done = gpujit("record", "--digest", path, "a.log", cwd=tmp_path)

    assert (done.returncode, list(DigestFile(path))) == (1, [])


def test_a_file_that_holds_something_else_is_not_overwritten(tmp_path):
    notes = write(tmp_path, "mine", "notes.txt")

    done = gpujit("record", "--digest", notes, write(tmp_path, stock(POOL)), cwd=tmp_path)

    assert (done.returncode, notes.read_text()) == (2, "mine")
