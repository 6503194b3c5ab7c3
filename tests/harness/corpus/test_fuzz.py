"""Damaged input gives problems or an `InputError`, and nothing else.

`GPUJIT_FUZZ_ROUNDS=200` runs it for longer.
"""

import os
import random
import re

import pytest

from harness.corpus import format_problem, parse_problem, read_entries
from harness.errors import InputError

BATCH = r"""--conv --reset --dir=FWD_I,BWD_W --dt=u8:s8:u8 --bia-dt=f32 --stag=aBx16b --wtag=OIhw8i8o,xcab
--attr-scales=src:common:0.25+wei:per_oc:f32 --attr-zero-points=src:host_scalar:2:s8+dst:2 # note
--attr-post-ops=sum:0.5:3:s8+linear:1e+06:2+add:f32:per_dim_01:axb+prelu:per_oc,dw:k3s1p1
g2mb3_ic8oc16_ih9oh5kh3sh2dh0ph1_iw7kw1n"x*2" --reset --strides=200x1x8::,::
--attr-fpmath=tf32:true --match=.*k[w]\{1\} ic8iw5oc8kw1
--pool --tag=nChw16c --alg=avg_np --mb=1,0 --skip-impl=ref --attr-rounding-mode=,dst:stochastic:7 ic16ih4kh2
7:FAILED (1 ms) __REPRO: --conv --engine=gpu:1 --ctx-init=4:auto --attr-dropout=0.5:1 ic1id2oc1kd1
gpujit run --gpu xe2 --cfg 'l=ic2 T=' --conv --start=1 ic1iw1oc1kw1
"""
LOG = """onednn_verbose,v1,info,oneDNN v3.13.1
onednn_verbose,v1,primitive,exec,gpu,convolution,jit:ir,forward_training,src:u8::blocked:acb:80x1x16:f0 \
wei:s8:ap:blocked:AcB8a4b::f0 bia:f32:a:blocked:a::f0 dst:u8:p:blocked:aBc32b::f0,\
attr-scales:dst:0:f32+wei:1:f32 \
attr-zero-points:src0:0:s32:host_scalar attr-post-ops:sum:0.5+binary_add:f32:3:acb+eltwise_linear:0.5:2,\
alg:convolution_direct,mb3_ic3oc192_iw5ow5kw3sw1dw0pw1,0
onednn_verbose,primitive,exec,gpu,pooling,jit:ir,forward_inference,src_f32::blocked:aBc16b::f0 \
dst_f32:a:blocked:aBc16b::f0,attr-post-ops:eltwise_elu:0.5,alg:pooling_max,mb2ic32_iw3ow2kw3sw2dw0pw1,0
"""
JUNK = [*":+,=-_ \n\\#'\"x.0[*(\0é²İ", "", "9" * 30, "-1", "inf", "nan", "1e39", "any", "undef", "--batch="]


def damage(text, rng):
    pieces = re.findall(r"[A-Za-z]+|\d+|.", text, re.DOTALL)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(pieces))
        pieces[at : at + rng.choice((0, 1, 1, 1, 2, 5))] = [rng.choice(rng.choice((JUNK, pieces)))]
    return "".join(pieces)


@pytest.mark.parametrize("text", [BATCH, LOG], ids=["batch", "verbose"])
@pytest.mark.parametrize("seed", range(int(os.environ.get("GPUJIT_FUZZ_ROUNDS", "2"))))
def test_damaged_input(tmp_path, text, seed):
    rng, path, complaints, accepted = random.Random(seed), tmp_path / "input", [], 0
    for _ in range(300):
        path.write_text(damage(text, rng), encoding="utf-8")
        try:
            entries = list(read_entries([f"--batch={path}"], complaints.append))
        except InputError as error:
            assert error.span.path == path
            complaints.append(str(error))
            continue
        for entry in entries:
            if entry.status is None:
                accepted += 1
                assert parse_problem(format_problem(entry.problem)) == entry.problem
    assert accepted > 20
    assert len(complaints) > 20
