"""On seeded random kernels, the loop passes keep what is loaded, multiplied and stored."""

import random
from functools import partial
from itertools import product

import pytest

from gpujit.conv.pipeline import run_conv_passes
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.parser import parse_stmt
from gpujit.ir.types import S32
from gpujit.ir.verifier import verify
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.hoist_exprs import hoist_exprs
from gpujit.passes.hoist_masks import hoist_send_masks
from gpujit.passes.strength_reduce import loop_strength_reduce
from gpujit.passes.unroll import unroll_loops
from tests.support.pass_text import MAD
from tests.support.symbolic_thread import SymbolicThread

EDGES = (S32.min, S32.min + 1, -1, 0, 1, S32.max - 1, S32.max)


def random_sum(rng, names):
    """An s32 sum that wraps freely; some terms are not linear."""
    forms = ["{0}", "({0} * {2})", "({0} * {2})", "{2}", "({0} * {1})", "({0} % 3)", "min({0}, {1})"]
    constants = (2, -3, 7, 64)  # small, as oneDNN folds constants in s64: the wrapping comes from x and y
    text, *terms = [
        rng.choices(forms, (4, 4, 4, 3, 1, 1, 1))[0].format(*rng.choices(names, k=2), rng.choice(constants))
        for _ in range(rng.randint(2, 5))
    ]
    for term in terms:
        text = f"({text} + {term})" if rng.random() < 0.7 else f"({term} + {text})"
    return text


def random_nest(rng):
    """Masked stores to memory from a nest of loops with lets at every level."""
    names = ["x", "y"]
    lines = ["x.s32 = (nil)", "y.s32 = (nil)", "alloc dst[0]@{global}", "alloc r[64]"]
    lines += [*[f"alloc h{i}[64]" for i in range(3)], *[f"h{i}.u64(0) = u64(dst)" for i in range(3)]]
    lines += ["compute_loop {"]
    depth = rng.randint(1, 3)
    for level in range(depth):
        first, count = rng.randint(0, 2), rng.randint(2, 3)
        hint = f"[unroll: {count}] " * (rng.random() < 0.5)
        lines.append(f"for (k{level} = {first}; k{level} < {first + count}; k{level} += 1) {hint}{{")
        names.append(f"k{level}")
        for number in range(rng.randint(0, 2)):
            lines.append(f"v{level}{number}.s32 = {random_sum(rng, names)}")
            names.append(f"v{level}{number}")
    lines.append("g2s_store {")
    for i in range(3):
        a, b = (f"({rng.choice(names[:3])} < {rng.choice((0, 1, S32.max))})" for _ in "ab")
        lines += [
            f"h{i}.s32(0) = {random_sum(rng, names)}",
            f"store.owordx4(dst, h{i}, r, ({a} && {b}))@{{a64}}",
        ]
    return parse_stmt("\n".join([*lines, *"}" * (depth + 2)]))


PASSES = {
    "hoist_exprs": partial(hoist_exprs, reserved_regs=0),
    "hoist_send_masks": partial(
        hoist_send_masks, label="compute_loop", share_conjuncts=True, reserved_regs=0
    ),
    "loop_strength_reduce": loop_strength_reduce,
    "unroll_loops": unroll_loops,
}


@pytest.mark.parametrize("run", PASSES.values(), ids=list(PASSES))
def test_addresses_and_masks_are_kept_at_the_edges_of_s32(run):
    changed = 0
    for seed in range(60):
        rng = random.Random(seed)
        before = random_nest(rng)
        after = run(before, Context(GPUS["xehpc"], 16, 128))
        verify(after)
        changed += str(after) != str(before)
        for _ in range(3):
            at = {"x": rng.choice(EDGES), "y": rng.choice(EDGES)}
            assert SymbolicThread(after, at).stored == SymbolicThread(before, at).stored, (seed, at)
    assert changed >= 20


class RandomGemm:
    """A compute loop as the builder makes it. With `huge`, offsets pass 2**31 part-way through the loop."""

    def __init__(self, rng, options, huge):
        self.sizes = [rng.randint(1, 5) for _ in range(rng.randint(1, 3))]
        self.strides = {mem: [64 * rng.randint(0, 50) for _ in self.sizes] for mem in ("src", "wei")}
        self.thread_stride = 2**30 - 64 if huge else 4096
        self.limit = rng.randint(1, 6)
        self.outer = rng.choice((1, 1, 2))  # trips of a loop around the compute loop
        if options is PIPELINES["plain-x2"]:  # which can race in an outer loop: see the last test
            self.outer = 1
        self.options = options

    def expected(self, thread):
        def element(mem, ks):
            offset = thread * self.thread_stride + sum(map(int.__mul__, ks, self.strides[mem]))
            return (mem, offset) if mem == "wei" or ks[0] + ks[-1] < self.limit + thread else 0

        steps = list(product(*map(range, self.sizes))) * self.outer
        return [(0, tuple((element("src", ks), element("wei", ks)) for ks in steps))]

    def message(self, name, mem, registers):
        offset = f"(tid * {self.thread_stride})"
        for level, stride in enumerate(self.strides[mem]):
            offset = f"({offset} + (k{level} * {stride}))"
        mask = f"(tap < (tid + {self.limit}))" if mem == "src" else "(nil)"
        return f"{name}({mem}, {offset}, {registers}, {mask}, (nil), (nil), (nil))@{{a64 lsc}}"

    def step(self):
        pairs = ("src", "a"), ("wei", "b")
        slm = "{0}.owordx4({1}_slm, 0, {1}{2}[0], (nil), (nil), (nil), (nil))@{{slm lsc}}"
        if self.options.slm_bufs:
            yield from (
                "g2s_load {",
                *[self.message("load.owordx4", mem, f"{x}_g2s[0]") for mem, x in pairs],
                "}",
            )
            yield from ("barrier()", "g2s_store {", *[slm.format("store", x, "_g2s") for x in "ab"], "}")
            yield from (
                "barrier()",
                "g2r_load {",
                "}",
                "s2r_load {",
                *[slm.format("load", x, "") for x in "ab"],
                "}",
            )
        else:
            if self.options.prefetch_bufs:
                yield from (
                    "prefetch {",
                    *[self.message("prefetch.hword", mem, "(nil)") for mem, _ in pairs],
                    "}",
                )
            yield from (
                "g2r_load {",
                *[self.message("load.owordx4", mem, f"{x}[0]") for mem, x in pairs],
                "}",
            )
            yield from ("s2r_load {", "}")
        yield from ("mul {", f"madx16(c[0], c[0], a[0], b[0]){MAD}", "}")

    def text(self):
        lines = [f"alloc {mem}[0]@{{global}}" for mem in ("src", "wei", "dst")]
        lines += [f"alloc {name}[64]" for name in ("c", "a", "b", "a_g2s", "b_g2s")]
        lines += [f"alloc {x}_slm[64]@{{slm}}" for x in "ab" if self.options.slm_bufs]
        lines += ["c_zero_out {", "zero_out(c, 64)", "}"]
        outer = [f"for (o = min(tid, 0); o < {self.outer}; o += 1) {{"] * (self.outer > 1)
        lines += [*outer, "compute_loop {"]
        lines += [f"for (k{i} = 0; k{i} < {size}; k{i} += 1) {{" for i, size in enumerate(self.sizes)]
        step = "\n".join(self.step()).replace("tap", f"(k0 + k{len(self.sizes) - 1})")
        lines += [step, *"}" * (len(self.sizes) + 1 + len(outer))]
        lines += ["c_store {", "store.owordx4(dst, 0, c[0], (nil), (nil), (nil), (nil))@{a64 lsc}", "}"]
        return "\n".join(lines)

    def stages(self):
        body = parse_stmt(self.text(), free := {})
        context = Context(GPUS["xehpc"], 16, 128)
        context.assume(free["tid"] >= 0, free["tid"] <= 2)
        return run_conv_passes(body, context, self.options)[0]


def with_slm(unroll, buffers, registers=1, version=-1):
    return ConvOptions(
        unroll=unroll, slm_bufs=buffers, gmem_bufs=registers, slm_sync_version=version, slm_buffer_size=128
    )


PIPELINES = {
    "plain": ConvOptions(),
    "plain-prefetch": ConvOptions(prefetch_bufs=3),
    "plain-reused-headers": ConvOptions(reuse_headers=True),
    **{f"plain-x{n}": with_slm(False, n) for n in (1, 2, 3)},
    **{f"plain-x3.v{v}": with_slm(False, 3, version=v) for v in (2, 3)},
    "unrolled": ConvOptions(unroll=True),
    "unrolled-prefetch": ConvOptions(unroll=True, prefetch_bufs=3, reduction_bytes=64),
    **{f"unrolled-x{n}.g{g}": with_slm(True, n, g) for n in (1, 2, 3) for g in (1, 2)},
    **{f"unrolled-x3.g{g}.v{v}": with_slm(True, 3, g, v) for g in (1, 2) for v in (2, 3)},
}


@pytest.mark.parametrize("options", PIPELINES.values(), ids=list(PIPELINES))
def test_the_pipeline_sums_the_same_products_with_no_race(options):
    for seed in range(6):
        huge = seed % 2 == 1
        gemm = RandomGemm(random.Random(seed), options, huge)
        stages = gemm.stages()
        # Until then, a huge offset wraps.
        first = [stage.name for stage in stages].index("fix_int32_overflow") if huge else 0
        for name, stage in {stage.body: stage for stage in stages[first:]}.values():
            verify(stage)
            for thread in (0, 2):
                ran = SymbolicThread(stage, {"tid": thread})
                assert ran.stored == gemm.expected(thread), (seed, name, thread)


def test_two_rolled_buffers_race_across_an_outer_loop_as_in_onednn():
    gemm = RandomGemm(random.Random(0), PIPELINES["plain-x2"], huge=False)
    gemm.outer, gemm.sizes, gemm.strides = 2, [4], {"src": [64], "wei": [64]}
    assert SymbolicThread(gemm.stages()[-1].body, {"tid": 0}).stored == gemm.expected(0)
    gemm.sizes = [3]  # the last multiply then reads the buffer that the next trip fills first
    with pytest.raises(AssertionError, match="a race on SLM"):
        SymbolicThread(gemm.stages()[-1].body, {"tid": 0})
