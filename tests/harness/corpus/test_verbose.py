"""`ONEDNN_VERBOSE` output as a corpus."""

import gzip

import pytest

from harness.corpus import parse_problem, read_entries
from harness.corpus.batch import MAX_LINE
from harness.corpus.verbose import kernel_identity, parse_verbose_line
from harness.errors import InputError
from harness.files import open_log
from harness.status import Status
from tests.support.shared import sample_logs

SHAPE = "mb4_ic8oc16_ih6oh6kh3sh1dh0ph1_iw6ow6kw3sw1dw0pw1"
PLAIN = (
    "src:f16::blocked:acdb::f0 wei:f16:a:blocked:ABcd8b8a::f0 bia:undef::undef::: dst:f16::blocked:acdb::f0"
)
HEAD = "onednn_verbose,v1,primitive,"


def conv_line(head=HEAD + "exec,gpu:0", kind="forward_inference", tensors=PLAIN, attrs="", tail="0.02"):
    return f"{head},convolution,jit:ir,{kind},{tensors},{attrs},alg:convolution_direct,{SHAPE},{tail}"


def pool_line(dst="a:blocked:acdb"):
    tensors = f"src:u8::blocked:acdb::f0 dst:u8:{dst}::f0"
    return f"{HEAD}exec,cpu,pooling,jit:avx2,forward_inference,{tensors},,alg:pooling_max,mb2ic16_ih4kh2,0.1"


F16 = "--dt=f16 --stag=axb --dtag=axb"
LINES = {
    "exec": (conv_line(), f"--dir=FWD_I {F16}"),
    "timestamp": (
        conv_line("onednn_verbose,v1,1700000000.5,primitive,create:cache_miss,gpu"),
        f"--dir=FWD_I {F16}",
    ),
    "prefixed": ("[rank 0] " + conv_line(), f"--dir=FWD_I {F16}"),
    "error": (
        conv_line(
            HEAD + "error,gpu,gpu", "backward_data", tail="internal error,src/gpu/intel/conv/jit.cpp:161"
        ),
        f"--dir=BWD_D {F16}",
    ),
    "older-release": (
        conv_line(
            "onednn_verbose,exec,gpu",
            "backward_weights",
            "src_bf16::blocked:abcd:f0 diff_wei_f32:a:blocked:abcd:f0 diff_bia_f32::blocked:a:f0 "
            "diff_dst_bf16:p:blocked:aBcd32b:f0",
        ),
        "--dir=BWD_WB --dt=bf16:f32:bf16 --stag=abx",
    ),
    "release-3.5": (
        conv_line(
            "onednn_verbose,primitive,exec,gpu",
            tensors="src_f16::blocked:aBcd16b::f0 wei_f16:a:blocked:acdb::f0 bia_undef::undef::: "
            "dst_f16::blocked:acdb::f0",
            attrs="attr-acc:relaxed attr-deterministic:1 ",
        ),
        "--dir=FWD_I --dt=f16 --stag=aBx16b --dtag=axb --attr-acc-mode=relaxed --attr-deterministic=1",
    ),
    "layouts-of-a-cpu": (
        conv_line(HEAD + "exec,cpu", tensors=PLAIN.replace(":a:", "::").replace("acdb", "aBcd8b", 1)),
        "--dir=FWD_I --dt=f16 --dtag=axb",
    ),
    "strides-of-an-operand": (
        conv_line(attrs="attr-post-ops:binary_mul:f32:3:abcd:64x2x1x1"),
        f"--dir=FWD_I {F16} --attr-post-ops=mul:f32:3:any:64x2x1x1",
    ),
    "deconvolution": (
        conv_line().replace("convolution", "deconvolution").replace("jit:ir", "conv:any+jit:ir"),
        f"--deconv --dir=FWD_I {F16}",
    ),
    "strides": (
        conv_line(tensors=PLAIN.replace("acdb::", "acdb:576x1x96x16:", 1)),
        "--dir=FWD_I --dt=f16 --dtag=axb --strides=576x1x96x16::",
    ),
    "attributes": (
        conv_line(
            tensors=PLAIN.replace("f16", "s8"),
            attrs="attr-scratchpad:user attr-scales:src0:0:f32:host_scalar+wei:1:f32 "
            "attr-zero-points:wei:0:s8 "
            "attr-post-ops:sum:0.5+binary_add:f32:3:any+eltwise_linear:1e+06:2+prelu:2 ",
        ),
        "--dir=FWD_I --dt=s8 --stag=axb --dtag=axb --attr-scales=src:host_scalar:0.5+wei:per_oc "
        "--attr-zero-points=wei:common:3:s8 "
        "--attr-post-ops=sum:0.5+add:f32:per_dim_01+linear:1e6:2+prelu:per_oc",
    ),
}


@pytest.mark.parametrize(("line", "options"), LINES.values(), ids=list(LINES))
def test_a_line_gives_its_problem(line, options):
    entry = parse_verbose_line(line)
    assert entry.status is None
    assert entry.problem == parse_problem(f"{options} {SHAPE}") == parse_problem(entry.repro)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (conv_line(attrs="attr-oscale:2"), "attr-oscale"),
        (conv_line(tensors=PLAIN.replace("f16::", "f16:0:", 1)), "offset"),
        (pool_line(":blocked:acdb").replace("acdb::", "acdb:512x1x128x32:", 1), "strides"),
    ],
)
def test_what_we_lack_is_named(line, name):
    entry = parse_verbose_line(line)
    assert entry.status is Status.UNIMPLEMENTED
    assert name in entry.reason


@pytest.mark.parametrize(("dst", "tag"), [(":blocked:abcd", "abx"), (":blocked:acdb", "any")])
def test_a_pooling_keeps_the_layout_of_dst(dst, tag):
    entry = parse_verbose_line(pool_line(dst))
    assert (entry.problem.dst_tag, entry.status) == (tag, None)
    assert parse_problem(entry.repro) == entry.problem


def test_the_convolution_that_fails_inside_a_deconvolution_is_read_as_that():
    tensors = (
        "src:f32::blocked:acdb::f0 wei:f16::blocked:abcd::f0 bia:f16::blocked:a::f0 dst:f16:a:any:any::f0"
    )
    line = conv_line(HEAD + "error,gpu,gpu", "backward_data", tensors, "attr-post-ops:eltwise_relu")
    options = "--dir=FWD_D --dt=f16:f16:f32 --bia-dt=f16 --wtag=bax --dtag=axb --attr-post-ops=relu"
    entry = parse_verbose_line(line)
    assert (entry.problem, entry.status) == (parse_problem(f"--deconv {options} mb4ic16oc8ih6kh3ph1"), None)


def test_the_tensors_of_a_fused_convolution_do_not_replace_the_main_ones():
    fused = PLAIN.replace("dst:", "src_fused:u8:a:blocked:abcd::f0 bia_fused:f32::blocked:a::f0 dst:")
    entry = parse_verbose_line(conv_line(tensors=fused, attrs="attr-post-ops:dw:k3s1p1"))
    assert (entry.problem, entry.status) == (parse_problem(f"--dir=FWD_I {F16} {SHAPE}"), Status.SKIPPED)


def test_a_line_cut_inside_its_descriptor_is_not_misread():
    with pytest.raises(InputError, match="cut off"):
        parse_verbose_line(conv_line().partition("_iw6")[0])


@pytest.mark.parametrize("name", ["app.log", "app.log.gz"])
def test_a_log_is_a_batch_file(tmp_path, name):
    lines = [
        "Loading model --dt=nonsense",
        "onednn_verbose,v1,info,oneDNN v3.13.1",
        conv_line(HEAD + "create:cache_miss,gpu"),
        conv_line(),
        conv_line(HEAD + "create_nested:cache_miss,gpu", "backward_data"),
        "." * (MAX_LINE + 9),
        conv_line(kind="backward_weights")[:150],
        HEAD + "exec,gpu,matmul,jit:gemm:any,undef,src:f16::blocked:ab::f0,,,2x3:3x4,0.1",
        pool_line(),
    ]
    path, data, warnings = tmp_path / name, "\r\n".join(lines).encode(), []
    path.write_bytes(gzip.compress(data) if name.endswith("gz") else data)
    entries = list(read_entries(["--mode=L", f"--batch={path}"], warnings.append))
    assert [(entry.repro.split()[:2], entry.span.line) for entry in entries] == [
        (["--mode=L", "--conv"], 3),
        (["--mode=L", "--pool"], 9),
    ]
    assert warnings == [
        f"{path}:7: skipped a convolution line: the line is cut off",
        f"{path}: ignored 1 lines of other primitives (matmul 1)",
    ]


def test_identity_ignores_only_what_a_log_cannot_say():
    def identity(options):
        return kernel_identity(parse_problem(f"--dt=u8:s8:u8 {options} mb1ic1ih4oc8kh1"))

    base = identity("--stag=axb --attr-scales=src:common:2 --attr-post-ops=add:f32:per_oc")
    assert base == identity("--stag=abx --attr-scales=src:common:4 --attr-post-ops=add:f32:per_dim_01")
    assert base != identity("--stag=axb --attr-scales=dst:common:2 --attr-post-ops=add:f32:per_oc")
    assert base != identity("--stag=axb --attr-scales=src:common:2 --attr-post-ops=add:f32:common")


FOLDERS = ("pool", "conv-fwd", "conv-bwd-w", "conv-attrs", "conv-v2")


@pytest.mark.parametrize("row", [row for folder in FOLDERS for row in sample_logs(folder, 3, max_lines=200)])
def test_recorded_lines_give_the_recorded_problem(row):
    with open_log(row["path"]) as stream:
        entries = [entry for line in stream if ",exec," in line and (entry := parse_verbose_line(line))]
    assert kernel_identity(entries[-1].problem) == kernel_identity(parse_problem(row["args"]))
