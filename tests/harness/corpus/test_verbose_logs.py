"""All that a verbose log says besides its problems, and logs as people keep them."""

import shlex
import textwrap

import pytest

from harness.corpus import parse_problem, read_entries
from harness.corpus.entry import Phase
from harness.errors import InputError
from harness.status import Status

HEAD = "onednn_verbose,v1,primitive,"
TENSORS = (
    "src:f16::blocked:acdb::f0 wei:f16::blocked:acdb::f0 bia:f32::blocked:a::f0 dst:f16::blocked:acdb::f0"
)
ATTRS = "attr-scratchpad:user attr-post-ops:eltwise_relu:0.25+sum"
SHAPE = "mb1_ic16oc16_ih15oh15kh3sh1dh0ph1_iw15ow15kw3sw1dw0pw1"
OPTIONS = "--dir=FWD_I --dt=f16 --bia-dt=f32 --stag=axb --wtag=axb --dtag=axb"
PROBLEM = parse_problem(f"{OPTIONS} --attr-post-ops=relu:0.25+sum {SHAPE}")
LAUNCH_ERROR = f"{HEAD}error,ocl,errcode -5,CL_OUT_OF_RESOURCES,src/gpu/intel/ocl/kernel.cpp:166"
MATMUL = f"{HEAD}exec,gpu,matmul,jit:gemm:any,undef,src:f16::blocked:ab::f0,,,2x3:3x4,0.1"


def line(head="exec,gpu", impl="jit:ir", attrs=ATTRS, tail="0.02", tensors=TENSORS):
    problem = f"forward_inference,{tensors},{attrs},alg:convolution_direct,{SHAPE}"
    return f"{HEAD}{head},convolution,{impl},{problem},{tail}"


def release(number):
    return f"onednn_verbose,info,oneDNN v{number} (commit N/A)"


def device(index, name):
    return f"onednn_verbose,v1,info,gpu,engine,{index},backend:Level Zero,name:{name},driver_version:1.6"


ERROR = line("error,gpu,gpu", tail="Insufficient registers, in bundle 2,src/gpu/intel/conv/jit.cpp:264")


@pytest.fixture
def read(tmp_path):
    def read_log(*lines, warn=pytest.fail):
        (tmp_path / "app.log").write_text("\n".join(lines) + "\n")
        return list(read_entries([f"--batch={tmp_path / 'app.log'}"], warn))

    return read_log


def phases(entries):
    return [entry.logged.failure and entry.logged.failure.phase for entry in entries]


def test_each_engine_has_its_own_gpu(read):
    names = device(0, "Intel(R) Iris(R) Xe Graphics"), device(1, "Intel(R) Data Center GPU Max 1550")
    entries = read(release("3.13.1"), *names, line("exec,gpu:1"), line("exec,gpu:0"), line("exec,gpu:1"))
    assert [(entry.logged.gpu, entry.logged.release) for entry in entries] == [
        ("xehpc", "3.13.1"),
        ("xelp", "3.13.1"),
    ]


def test_an_unknown_gpu_and_another_release_get_one_warning_each(read):
    warnings = []
    entries = read(release("3.7.1"), device(0, "Acme 9000"), line(), line(attrs=""), warn=warnings.append)
    assert [entry.logged.gpu for entry in entries] == ["", ""]
    assert len(warnings) == 2
    assert "'Acme 9000' is unknown" in warnings[0]
    assert "oneDNN 3.7.1" in warnings[1]


@pytest.mark.parametrize(
    ("head", "impl", "is_other"),
    [("exec,gpu", "ocl:ref:any", True), ("exec,gpu", "jit:ir_v2", False), ("exec,cpu", "jit:avx2", False)],
)
def test_the_log_says_whose_kernel_ran(read, head, impl, is_other):
    (entry,) = read(line(head, impl))
    assert (entry.logged.implementation, entry.logged.other_kernel_ran) == (impl, is_other)


FAILURES = {
    "none": ([line("create:cache_miss,gpu"), line()], [None]),
    "creation": ([ERROR, ERROR], [Phase.CREATION]),
    "then-another-kernel": ([ERROR, line(impl="ocl:ref:any")], [Phase.CREATION, None]),
    "then-the-cpu": ([ERROR, line("exec,cpu", "jit:avx2")], [Phase.CREATION]),
    "after-the-cpu": ([line("exec,cpu", "jit:avx2"), ERROR], [Phase.CREATION]),
    "after-creation": ([line("create:cache_miss,gpu"), ERROR], [Phase.EXECUTION]),
    "before-its-exec-line": ([ERROR, line(), line()], [Phase.EXECUTION]),
    "launch": ([line(), LAUNCH_ERROR, line(), line(), line(attrs="")], [Phase.EXECUTION, None]),
    "launch-in-one-rank": (
        [f"[rank1]:{LAUNCH_ERROR}", f"[rank0]:{line(attrs='')}", f"[rank1]:{line()}"],
        [None, Phase.EXECUTION],
    ),
}


@pytest.mark.parametrize(("lines", "expected"), FAILURES.values(), ids=list(FAILURES))
def test_a_failure_stays_with_its_problem(read, lines, expected):
    assert phases(read(*lines)) == expected


def test_the_failure_of_another_primitive_is_only_a_warning(read):
    warnings = []
    assert phases(read(LAUNCH_ERROR, MATMUL, line(), warn=warnings.append)) == [None]
    assert "CL_OUT_OF_RESOURCES" in warnings[0]


OLD_TENSORS = (
    "src_f16::blocked:acdb:f0 wei_f16::blocked:acdb:f0 bia_f32::blocked:a:f0 dst_f16::blocked:acdb:f0"
)


def old_line(attrs):
    return line(attrs=attrs, tensors=OLD_TENSORS).replace(HEAD, "onednn_verbose,")


@pytest.mark.parametrize(
    ("number", "printed", "meant"),
    [
        ("2.7.0", "eltwise_soft_relu:2", "soft_relu:1"),
        ("3.0.0", "eltwise_soft_relu:2", "soft_relu:2"),
        ("", "eltwise_soft_relu", "soft_relu:1"),
        ("2.7.0", "eltwise_soft_relu_v2:2", "soft_relu:2"),
        ("2.6.3", "eltwise_hardswish:1:1", "hardswish:0.16666667:0.5"),
        ("", "eltwise_hardswish", "hardswish:0.16666667:0.5"),
        ("", "eltwise_hardswish:0.25:0.5", "hardswish:0.25:0.5"),
        ("2.7.0", "eltwise_bounded_relu:6+eltwise_logsigmoid", "clip:0:6+soft_relu:-1"),
        ("2.7.0", "eltwise_relu:0:0:0.5+sum", "relu+linear:0.5+sum"),
    ],
)
def test_post_ops_keep_the_meaning_that_their_release_gave_them(read, number, printed, meant):
    (entry,) = read(release(number), old_line(f"attr-post-ops:{printed} "), warn=lambda _: None)
    assert entry.problem == parse_problem(f"{OPTIONS} --attr-post-ops={meant} {SHAPE}")


@pytest.mark.parametrize("attrs", ["attr-oscale:2 ", "post_ops:'eltwise_relu;';"])
def test_what_only_old_releases_had_is_refused_with_the_release_named(read, attrs):
    (entry,) = read(release("2.1.0"), old_line(attrs), warn=lambda _: None)
    assert entry.status is Status.UNIMPLEMENTED
    assert "oneDNN 2.1.0" in entry.reason


def test_mkl_dnn_is_refused_by_name(read):
    with pytest.raises(InputError, match="MKL-DNN"):
        read("mkldnn_verbose,exec,convolution,jit:avx2,forward_training,fsrc:nChw8c,alg:direct,mb1,0.1")


REPRODUCED = {
    "plain": [line()],
    "creation": [ERROR],
    "execution": [line(), ERROR],
    "launch": [LAUNCH_ERROR, line()],
    "other-kernel": [line(impl="ocl:ref:any")],
    "offset": [line(tensors=TENSORS.replace("f16::", "f16:0:", 1))],
    "no-such-post-op": [line(attrs="attr-post-ops:dw:k3s1p1")],
    "old-release": [release("2.7.0"), old_line("attr-oscale:2 attr-post-ops:eltwise_soft_relu:2")],
}


@pytest.mark.parametrize("lines", REPRODUCED.values(), ids=list(REPRODUCED))
def test_a_reproducer_says_all_that_its_lines_did(read, lines):
    def said(entry):
        logged = entry.logged
        facts = (logged.failure, logged.other_kernel_ran) if logged else (None, False)
        return entry.problem, entry.status, entry.reason, facts

    def ignore(_):
        pass

    (entry,) = read(*lines, warn=ignore)
    words = ["--gpu", "xe2", *entry.arguments]
    for again in (
        read_entries(entry.arguments, ignore),
        read_entries(" ".join(entry.arguments).split(), ignore),
        read_entries([shlex.join(words)], ignore),
        read(shlex.join(["gpujit", "run", *words]), warn=ignore),
    ):
        assert list(map(said, again)) == [said(entry)]


def folded(text, width):
    return [text[start : start + width] for start in range(0, len(text), width)]


def stamped(lines):
    return [f"2027-01-02T10:00:{9 + index:02}.5Z {text}" for index, text in enumerate(lines)]


KEPT = {
    "timestamps": stamped([line(), "loss 0.5"]),
    "colours": [f"\x1b[32m{line().replace('jit:ir', chr(27) + '[1mjit:ir' + chr(27) + '[0m')}\x1b[0m"],
    "progress-bar": [f" 50%|#####     | 5/10\r{line()}"],
    "two-on-one-line": [line() + line(attrs=ATTRS.replace("attr-scratchpad:user ", ""))],
    "wrapped-at-commas": line().replace(",src", ",\n  src").replace(",mb1", ",\n  mb1").splitlines(),
    "wrapped-at-spaces": textwrap.wrap(line(), 30, break_long_words=False, break_on_hyphens=False),
    "wrapped-behind-timestamps": stamped(folded(line(), 80)),
    "docker-build": [f"#7 1.25 {line()}"],
    "web-page": [line().replace(" ", "\u00a0")],
    "notebook": [f'    "{line()}\\n",'],
    **{f"wrapped-at-{width}": [*folded(line(), width), "7 images"] for width in range(20, 130, 11)},
}


@pytest.mark.parametrize("lines", KEPT.values(), ids=list(KEPT))
def test_a_log_reads_the_same_however_it_was_kept(read, lines):
    assert [entry.problem for entry in read("Loading, please wait", *lines)] == [PROBLEM]


@pytest.mark.parametrize("after", ["", "\nEpoch 1, loss 0.5", "\n5,0.25"])
def test_a_line_that_is_cut_off_never_borrows_what_follows(read, after):
    for length in range(len(HEAD + "exec,gpu,convolution,"), line().index("kw3")):
        warnings = []
        entries = read(line()[:length] + after + line(attrs=""), warn=warnings.append)
        assert ([entry.problem.attrs.post_ops for entry in entries], len(warnings)) == ([()], 1)


def test_an_error_line_that_is_cut_off_anywhere_is_a_failure_or_refused(read):
    message_starts = ERROR.index("Insufficient")
    for length in range(len(HEAD + "error,"), message_starts):
        with pytest.raises(InputError, match=r"app.log:2.*reports a failure"):
            read(line(attrs=""), ERROR[:length])
    for length in range(message_starts, len(ERROR)):
        assert phases(read(line(attrs=""), ERROR[:length])) == [None, Phase.CREATION]


@pytest.mark.parametrize(
    "failure",
    [
        [ERROR.replace("mb1_", "mb1_Epoch 3")],
        [ERROR.replace(",convolution,", ",conv 50%olution,")],
        [ERROR.replace(",convolution,", ",convolution50,")],
        [LAUNCH_ERROR, line().replace("mb1_", "mb1_Epoch 3")],
    ],
)
def test_a_failure_whose_problem_is_garbled_refuses_the_log(read, failure):
    with pytest.raises(InputError, match="reports a failure"):
        read(line(attrs=""), *failure)


def test_options_do_not_change_the_problems_of_a_log_and_say_so(tmp_path):
    (tmp_path / "app.log").write_text(line())
    warnings = []
    (entry,) = read_entries(["--mb=8", f"--batch={tmp_path / 'app.log'}"], warnings.append)
    assert entry.problem == PROBLEM
    assert "--mb=8 does not apply to a log" in warnings[0]


def test_a_batch_file_with_a_verbose_line_does_not_lose_the_rest_in_silence(read):
    warnings = []
    assert len(read("--conv --dt=f16", "mb1ic4ih3oc4kh1", line(), warn=warnings.append)) == 1
    assert ["descriptors and commands are ignored" in warning for warning in warnings] == [True]
