import gzip
import lzma
import random
from pathlib import Path

import pytest

from harness.corpus import parse_entry
from harness.errors import InputError
from harness.logs import records, scanner
from harness.logs.catalog import find_logs
from harness.logs.kernel_log import Flaw
from harness.logs.reader import parse_log
from harness.sweep.cases import Mode, plan_run
from harness.sweep.check import check_case
from tests.support.logs import (
    AVERAGE_POOL,
    CONV,
    DEPTHWISE,
    NESTED,
    POOL,
    V2,
    annotated,
    at_level_160,
    damaged,
    from_an_application,
    results,
    stock,
    without,
    write,
)
from tests.support.shared import TRACES, needs_shared

NAMES = [POOL, CONV, NESTED, AVERAGE_POOL, DEPTHWISE]
IDENTICAL = ("PASSED", "identical")


def joined(names=NAMES):
    """As one process prints them: with a single banner."""
    return stock(names[0]) + "".join(without(r"\S+,info,", stock(name)) for name in names[1:])


def verdicts(*paths):
    return [(result.status, result.structure) for result in results(Mode.DIFF, *paths)]


FORMS = {
    "level-200": str,
    "level-160": at_level_160,
    "application": from_an_application,
    "no-profile": lambda text: without(r"onednn_verbose,v1,primitive,(create|exec)", text),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "padded": lambda text: text.replace("\n", "  \n"),
    "trimmed": lambda text: "\n".join(line.rstrip() for line in text.split("\n")),
    "chatty": lambda text: text.replace("\nonednn_verbose", "\nstep 1... onednn_verbose"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=list(FORMS))
def test_each_main_kernel_of_a_file_is_one_case(tmp_path, form):
    path = write(tmp_path, form(joined()))

    assert verdicts(path) == [IDENTICAL] * len(NAMES)
    assert [ref.gpu for ref in find_logs([path])] == [parse_log(annotated(name)).gpu for name in NAMES]


@pytest.mark.parametrize(("suffix", "pack"), [("gz", gzip.compress), ("xz", lzma.compress)])
def test_a_packed_file_is_unpacked_only_once(tmp_path, suffix, pack):
    (path := tmp_path / f"a.log.{suffix}").write_bytes(pack(joined([POOL, AVERAGE_POOL]).encode()))

    refs = list(find_logs([path]))
    path.unlink()

    assert [ref.read().body for ref in refs] == [parse_log(stock(n)).body for n in (POOL, AVERAGE_POOL)]


def test_a_number_names_one_kernel(tmp_path):
    path = write(tmp_path, joined())

    [second] = results(Mode.DIFF, Path(f"{path}#2"))

    assert (second.family, second.command) == ("conv FWD", f"gpujit diff '{path}#2'")
    with pytest.raises(InputError, match="no kernel 6: the log holds 5"):
        list(find_logs([Path(f"{path}#6")]))


def test_joined_annotated_logs_are_never_cut_to_the_first_in_silence(tmp_path):
    path = write(tmp_path, annotated(POOL) + annotated(AVERAGE_POOL))

    assert verdicts(path) == [IDENTICAL] * 2
    assert "joins several logs" in results(Mode.DIFF, tmp_path)[0].reason


def test_cache_hits_and_other_implementations_make_no_case(tmp_path):
    [create] = [line for line in stock(POOL).split("\n") if "create:cache_miss" in line]
    extra = [create.replace("cache_miss", "cache_hit"), create.replace("jit:ir", "ocl:ref:any")]
    warnings = []

    refs = list(find_logs([write(tmp_path, stock(POOL) + "\n".join(extra))], warnings.append))

    assert (len(refs), "ocl:ref:any 1" in warnings[0]) == (1, True)


def test_the_last_attempt_counts():
    text = stock(POOL)
    attempt = text[text.index("[TRACE]") : text.index("[TRACE][src/gpu/intel/jit/codegen")]
    retry = "[ WARN][src/gpu/intel/pool/jit/ir_builder.hpp:36] loop too large: cut and retry!\n"

    log = parse_log(text.replace(attempt, attempt.replace("acc", "first") + retry + attempt))

    assert (log.tiling, log.body, len(log.stages)) == ("cuts=1", parse_log(text).body, 9)


@pytest.mark.parametrize(("row", "bufs"), [(" s=x0 p=x0", " bufs=0"), ("", " bufs=3")])
def test_a_row_of_the_lookup_table_fixes_the_buffers(row, bufs):
    tiling = parse_log(stock(CONV)).tiling
    lookup = f'[ INFO][tiler.cpp:1616] Using lookup table config: cfg="simd=16 {tiling}{row}"\n'
    text = stock(CONV).replace("[TRACE]", lookup + "[TRACE]", 1).replace(" src=", " p=x3 src=")

    assert parse_log(text).tiling == tiling + bufs


def test_a_failed_creation_is_reported_as_that(tmp_path):
    text = from_an_application(stock(CONV)).replace("create:cache_miss", "error,gpu")

    failed, next_one = results(Mode.DIFF, write(tmp_path, text + stock(POOL)))

    assert (failed.status, failed.kind, failed.structure) == ("FAILED", "creation failed", "unrecorded")
    assert next_one.structure == "identical"


@pytest.mark.parametrize("name", [POOL, CONV, NESTED, V2])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.8])
def test_a_cut_costs_only_its_own_kernel(tmp_path, name, share):
    cut = stock(name)[: int(stock(name).rindex("create:cache_miss") * share)]
    path = write(tmp_path, f"{stock(POOL)}{cut}\n{stock(AVERAGE_POOL)}")

    first, *middle, last = verdicts(path)

    assert (first, last) == (IDENTICAL, IDENTICAL)
    assert middle in ([], [("FAILED", "unrecorded")])


def test_a_cut_archive_keeps_the_kernels_before_the_cut(tmp_path):
    packed = gzip.compress(joined([POOL, CONV]).encode())
    (path := tmp_path / "a.log.gz").write_bytes(packed[: len(packed) * 3 // 4])

    whole, cut = results(Mode.DIFF, path)

    assert (whole.structure, cut.status, cut.kind) == ("identical", "FAILED", "unreadable log")


@pytest.mark.parametrize("form", ["application", "no-profile"])
def test_v2_at_level_160_is_skipped_with_the_level_it_needs(tmp_path, form):
    [result] = results(Mode.DIFF, write(tmp_path, FORMS[form](at_level_160(stock(V2)))))

    assert (result.status, "level 200" in result.reason) == ("SKIPPED", True)


@pytest.mark.parametrize(
    "text", ["", "hello\n", without(r"\[", stock(POOL))], ids=["empty", "text", "release"]
)
def test_a_file_with_no_ir_is_refused(tmp_path, text):
    with pytest.raises(InputError, match="holds no IR"):
        list(find_logs([write(tmp_path, text)]))


@pytest.mark.parametrize(
    ("module", "limit", "value", "message"),
    [
        (records, "MAX_LOG_BYTES", 5_000, "unpacks to more than"),
        (records, "MAX_LINE", 10_000, "a line is longer than"),
        (records, "MAX_PREAMBLE", 10_000, "no output of oneDNN"),
        (records, "MAX_RECORD", 100, "is larger than"),
        (scanner, "MAX_STAGES", 3, "a kernel has more than"),
    ],
    ids=lambda value: value if str(value).startswith("MAX") else "",
)
def test_each_limit_refuses(tmp_path, monkeypatch, module, limit, value, message):
    monkeypatch.setattr(module, limit, value)
    (path := tmp_path / "a.log.xz").write_bytes(lzma.compress(f"{'x' * 600_000}\n{stock(POOL)}".encode()))
    monkeypatch.setattr(records, "_BLOCK", 1000 if limit == "MAX_LINE" else 700_000)
    if limit == "MAX_PREAMBLE":
        path = write(tmp_path, "x\n" * 600_000 + stock(POOL))

    try:
        reason = next(find_logs([path])).read().flaw_reason
    except InputError as error:
        reason = error.cause

    assert message in reason


def test_refs_match_a_problem_whose_scale_the_log_does_not_give(tmp_path):
    path = write(tmp_path, from_an_application(stock(CONV)))
    entry = parse_entry(parse_log(annotated(CONV)).args)
    assert next(find_logs([path])).entry.problem != entry.problem

    [result] = map(check_case, plan_run([entry], refs=[path]))

    assert (result.status, result.structure) == IDENTICAL


def test_the_device_of_the_log_is_the_one_built_for(tmp_path):
    log = parse_log(stock(CONV).replace("EUs: 512", "EUs: 384"))

    assert (log.device.name, log.device.eus) == ("xehpc", 384)


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_log_gets_a_verdict_and_spares_its_neighbours(tmp_path, seed):
    choice = random.Random(seed)
    text = damaged(choice.choice([str, at_level_160])(stock(choice.choice([POOL, DEPTHWISE]))), choice)
    path = write(tmp_path, f"{stock(AVERAGE_POOL)}{text}\n{stock(AVERAGE_POOL)}")

    first, *middle, last = results(choice.choice([Mode.DIFF, Mode.PER_PASS]), path)

    assert first.structure == last.structure == "identical"
    assert not [result.reason for result in middle if result.kind.startswith("internal")]


@needs_shared
def test_real_stock_logs():
    names = ["conv-batch-level160", "pool-batch-level200", "creation-failure-level160"]

    *kernels, failure = results(Mode.DIFF, *(TRACES / "stock" / f"{name}.log.xz" for name in names))

    assert [result.structure for result in kernels] == ["identical"] * 8
    assert (failure.kind, "over the register budget" in failure.reason) == (Flaw.CREATION_FAILED, True)


def test_a_digest_follows_the_content_of_a_kernel_and_not_its_place(tmp_path):
    def digests(text, name):
        (tmp_path / name).write_text(text)
        return [ref.digest for ref in find_logs([tmp_path / name])]

    pool, conv = digests(joined([POOL, CONV]), "a.log")
    assert digests(joined([CONV, POOL]), "b.log") == [conv, pool]
    assert digests(joined([POOL, CONV]).replace("(wei)", "(src)"), "a.log")[0] == pool
    assert next(find_logs([tmp_path / "a.log#2"])).digest not in (pool, conv)
    assert digests(stock(CONV), "c.log") == digests(stock(CONV), "d.log") != digests(stock(POOL), "c.log")
