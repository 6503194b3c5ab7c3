"""Batch files, as benchdnn reads them and as people save them."""

import pytest

from harness.corpus import parse_problem, read_entries, reader
from harness.corpus.batch import MAX_LINE, bundled_batches
from harness.errors import InputError

CLEAN = '# shapes\n--dt=f16,bf16 --attr-post-ops=relu\nic4ih5oc8kh3n"first" # more\n--reset\nic4iw5oc8kw1\n'


def read(path, *before, warn=pytest.fail):
    return list(read_entries([*before, f"--batch={path}"], warn))


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


UNTIDY = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "byte-order-mark": "\ufeff" + CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "tabs": CLEAN.replace(" ", "\t"),
    "blank-lines": CLEAN.replace("\n", "\n\n  \n"),
    "no-final-newline": CLEAN.rstrip(),
    "accents": CLEAN.replace("shapes", "größen").replace("first", "première"),
    "accents-in-latin-1": CLEAN.replace("shapes", "größen").replace("first", "première").encode("latin-1"),
    "no-break-space": CLEAN.replace(" --attr", "\u00a0--attr"),
    "continued": CLEAN.replace("f16,", "f16,\\\n    ", 1),
    "continued-alone": CLEAN.replace("f16,", "f16, \\\n# why\n    ", 1),
}


@pytest.mark.parametrize("text", UNTIDY.values(), ids=list(UNTIDY))
def test_untidy_files_give_the_same_problems(tmp_path, text):
    expected = [entry.problem for entry in read(write(tmp_path / "clean", CLEAN))]
    assert len(expected) == 3
    assert [entry.problem for entry in read(write(tmp_path / "my shapes" / "untidy", text))] == expected


def test_nested_files_share_options_and_are_found_beside_earlier_ones(tmp_path):
    write(tmp_path / "inner", "ic1iw1oc1kw1 --dt=bf16")
    entries = read(write(tmp_path / "outer", "--dt=f16\n--batch=inner\nic2iw1oc1kw1"))
    assert [(str(e.problem.src_type), e.span.path.name, e.span.line) for e in entries] == [
        ("f16", "inner", 1),
        ("bf16", "outer", 3),
    ]


def test_a_file_does_not_change_the_driver_of_its_caller(tmp_path):
    path = write(tmp_path / "pools", "--pool ic1iw1kw1")
    entries = read_entries(["--dt=f16", f"--batch={path}", "ic1iw1oc1kw1"], pytest.fail)
    assert [entry.repro.split()[:2] for entry in entries] == [
        ["--pool", "ic1iw1ow1kw1pw0"],
        ["--conv", "--dt=f16:f16:f16"],
    ]


def test_pasted_lines_stand_alone(tmp_path):
    text = (
        "--dt=f16\n"
        "3:FAILED (1 ms) __REPRO: --pool --tag=axb ic1iw1kw1\n"
        "# 4:FAILED __REPRO: --pool ic9iw1kw1\n"
        "gpujit run --gpu xe2 --cfg 'l=ic2 T=' --conv --mb=4 'ic1iw1oc1kw1n\"a*2\"'\n"
        "ic1iw1oc1kw1\n"
    )
    assert [(entry.repro, entry.gpu, entry.cfg) for entry in read(write(tmp_path / "list", text))] == [
        ("--pool --tag=axb ic1iw1ow1kw1pw0", "", ""),
        ('--conv mb4ic1iw1oc1ow1kw1pw0n"a*2"', "xe2", "l=ic2 T="),
        ("--conv --dt=f16:f16:f16 ic1iw1oc1ow1kw1pw0", "", ""),
    ]


ARGUMENTS = "--pool --dt=f16 --tag=axb mb1ic16iw4kw2"
PASTED = {
    "command": f"./benchdnn {ARGUMENTS}",
    "prompt": f"$ ONEDNN_VERBOSE=1 numactl -N 0 build/tests/benchdnn/benchdnn {ARGUMENTS} 2>&1 | tee log",
    "quoted": "benchdnn.exe --pool '--dt=f16' --tag=\"axb\" mb1ic16iw4kw2  # slow",
    "continued": "./benchdnn \\\n  --pool --dt=f16 \\\n  --tag=axb mb1ic16iw4kw2",
    "perf": f"Output template: perf,%engine%,%prb%\nperf,gpu,jit:ir,,--mode=P {ARGUMENTS},0.001,1.0\n"
    "total perf: min(ms):0.01 avg(ms):0.01",
    "output": f"[   0][DST][0:0:0] exp_f32: 1 exp: 1 got: 0 diff: 1 rdiff: 1\n"
    f"2027-01-02T10:00:00Z \x1b[31m0:FAILED\x1b[0m __REPRO: {ARGUMENTS}\x1b[0m\n"
    "tests:1 passed:0 skipped:0 failed:1 listed:0\ntotal: 0.05s; fill: 0.01s (9%);",
    "running": f"run: {ARGUMENTS}",
}


@pytest.mark.parametrize("text", PASTED.values(), ids=list(PASTED))
def test_commands_and_output_of_benchdnn_give_their_problems(tmp_path, text):
    entries = read(write(tmp_path / "pasted", text))
    assert [entry.problem for entry in entries] == [parse_problem(ARGUMENTS)]


def test_a_pasted_line_brings_its_settings_but_never_a_library(tmp_path):
    text = (
        f"gpujit run --onednn 3.13 --only onednn --seed=7 --no-refs --gpu xe2 {ARGUMENTS}\n"
        f"gpujit run --onednn ./libdnnl.so --timeout 5 {ARGUMENTS}\n"
    )
    warnings = []
    entries = read(write(tmp_path / "list", text), warn=warnings.append)
    settings = [(entry.onednn, entry.only, entry.seed, entry.no_refs) for entry in entries]
    assert settings == [("3.13", "onednn", 7, True), ("", "", None, False)]
    assert [warning.split()[1] for warning in warnings] == ["--onednn", "--timeout"]


@pytest.mark.parametrize(
    ("words", "is_reset"),
    [
        ("--reset --pool", True),
        ("--reset --mode=C --pool", True),
        ("--pool --reset", True),
        ("--reset ic1iw1oc1kw1 --pool", False),
        ("--batch={ends_in_reset} --pool", False),
    ],
)
def test_reset_before_a_driver_resets_that_driver(tmp_path, words, is_reset):
    words = words.format(ends_in_reset=write(tmp_path / "inner", "--reset"))
    *_, last = read(write(tmp_path / "outer", f"--pool --alg=avg_p ic1iw1kw1 --conv {words} ic1iw1kw1"))
    assert last.problem.alg == ("max" if is_reset else "avg_p")


def test_an_option_that_went_to_another_driver_gets_a_warning():
    warnings = []
    list(read_entries(["--dt=f16", "--pool", "ic1iw1kw1"], warnings.append))
    assert len(warnings) == 1
    assert "--dt=f16 applies to nothing: it went to --conv" in warnings[0]


def test_options_after_the_last_descriptor_get_a_warning(tmp_path):
    warnings = []
    read(write(tmp_path / "late", "ic1iw1oc1kw1\n--reset\n--dt=f16\n"), warn=warnings.append)
    assert len(warnings) == 1
    assert "late:3: --dt=f16 applies to nothing" in warnings[0]


def test_an_error_points_at_the_mistake(tmp_path):
    path = write(tmp_path / "shapes", "\n--dt=f16 mb2ic16ih7oc32kx3\n")
    with pytest.raises(InputError) as caught:
        read(path)
    assert str(caught.value).splitlines()[:3] == [
        f"{path}:2:24: error: unknown dimension 'kx'",
        "  --dt=f16 mb2ic16ih7oc32kx3",
        "                         ^^",
    ]


def test_a_cycle_is_refused(tmp_path):
    write(tmp_path / "b", "--batch=a")
    with pytest.raises(InputError, match=r"b:1:1: error: 'a' includes itself"):
        read(write(tmp_path / "a", "--batch=b"))


def test_deep_nesting_is_refused(tmp_path):
    for depth in range(reader.MAX_NESTING + 1):
        write(tmp_path / f"level{depth}", f"--batch=level{depth + 1}")
    with pytest.raises(InputError, match="nested more than"):
        read(tmp_path / "level0")


def test_files_that_multiply_each_other_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MAX_BATCH_READS", 100)
    for depth in range(20):
        write(tmp_path / f"level{depth}", f"--batch=level{depth + 1} " * 9 * (depth < 19))
    with pytest.raises(InputError, match="more than 100 batch files"):
        read(tmp_path / "level0")


def test_too_many_problems_are_refused_before_any_is_made():
    many = ",".join(["1"] * 2000)
    entries = read_entries([f"--mb={many}", f"--attr-deterministic={many}", "ic1iw1oc1kw1"], pytest.fail)
    with pytest.raises(InputError, match="more than 2000000 problems"):
        next(entries)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [("long", b"x" * (MAX_LINE + 5), "a line of more than"), ("cut.xz", b"\xfd7zXZ\0", "cannot read")],
    ids=["long-line", "cut-archive"],
)
def test_unreadable_files_are_refused(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(write(tmp_path / name, content))


@pytest.mark.parametrize("name", bundled_batches())
def test_bundled_files_hold_only_valid_problems(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    entries = read(name)
    assert entries
    assert [entry.repro for entry in entries if entry.status] == []


def test_resnet50_is_the_network_that_the_speed_targets_name():
    problems = {entry.problem for entry in read("resnet50")}
    flops = sum(2 * p.mb * p.ic * p.oc * (p.axes[0].output * p.axes[0].kernel) ** 2 for p in problems)
    assert (len(problems), round(flops / 1e9)) == (23, 126)
