"""Tests of a pass as text before and after. A let or alloc with no `n=` reaches to the end of its block."""

from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt

MAD = "@{dst=f32 src1=f32 src2=f32 strides=1,0}"
DPAS = "@{dst=s32 src1=s8 src2=u8}"


def run_pass(run, before, gpu="xehpc", simd=16, regs=128, **options):
    return run(parse_stmt(before), Context(GPUS[gpu], simd, regs), **options)


def assert_rewrites(run, before, after, **settings):
    ours = format_stmt(run_pass(run, before, **settings), annotate=True)
    assert ours == format_stmt(parse_stmt(after), annotate=True)


def assert_unchanged(run, text, **settings):
    assert_rewrites(run, text, text, **settings)
