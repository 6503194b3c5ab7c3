"""From a pooling problem to its kernel: `gen_fwd_t::init` in pool/jit.cpp."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from math import prod
from typing import Final

from gpujit.emit.occupancy import describe_threads
from gpujit.errors import BadConfig, Declined, OverBudget
from gpujit.hw import Gpu
from gpujit.ir.expr import FALSE, all_lanes_are
from gpujit.ir.funcs import MASK, Send, SendOp
from gpujit.ir.layout import UntileableLayout
from gpujit.ir.scopes import peak_regs
from gpujit.ir.stmt import EMPTY, Call, Group, Stmt
from gpujit.ir.traverse import rewrite_leaves
from gpujit.kernel import Argument, Kernel, Launch
from gpujit.passes.pipeline import Edit, run_pipeline
from gpujit.pool.config import REGS, SIMD, Pool, check_supported, to_3d
from gpujit.pool.ir_builder import build_ir
from gpujit.pool.pipeline import POOL_PIPELINE
from gpujit.pool.tiling import Tiling, choose_tiling
from gpujit.problem import BinaryPostOp, PoolProblem
from gpujit.repairs import Repair
from gpujit.tensor.operands import binary_layout

# oneDNN also cuts when its register allocator fails. Recorded kernels use 6 to 16 registers beyond the
# IR's own, for r0, local ids, arguments and temporaries. We assume the fewest, since a cut can be a fault.
_CODEGEN_REGS: Final = 6


def build(problem: PoolProblem, gpu: Gpu, cfg: str = "", edits: Sequence[Edit] = ()) -> Kernel:
    """`cuts=N` shrinks the first tiling N times. Without it, we shrink until the kernel fits."""
    wanted = parse_cfg(cfg)
    pool = Pool(problem, gpu)
    check_supported(pool)
    tiling: Tiling | None = choose_tiling(pool)
    cuts = 0
    while tiling is not None:
        if wanted == cuts:
            return _build_within(REGS, pool, tiling, cuts, edits)
        if wanted is None:
            with suppress(OverBudget):
                return _build_within(REGS - _CODEGEN_REGS, pool, tiling, cuts, edits)
        tiling, cuts = tiling.cut(), cuts + 1
    if wanted is None:
        raise OverBudget(f"even the smallest loop needs more than {REGS} registers")
    raise BadConfig(f"cuts={wanted}: this pooling can be cut at most {cuts - 1} times")


def parse_cfg(cfg: str) -> int | None:
    """The count of cuts, if given. Other keys are for convolution, and oneDNN's pooling ignores them."""
    values = [item.partition("=")[2] for item in cfg.split() if item.partition("=")[0] == "cuts"]
    if values and not (values[-1].isdecimal() and len(values[-1]) < 10):
        raise BadConfig(f"cuts={values[-1]}: expected a count such as cuts=1")
    return int(values[-1]) if values else None


def _build_within(budget: int, pool: Pool, tiling: Tiling, cuts: int, edits: Sequence[Edit]) -> Kernel:
    kernel = _build_tiled(pool, tiling, f"cuts={cuts}", edits)
    if (regs := peak_regs(kernel.body, pool.gpu.grf_size)) > budget:
        raise OverBudget(f"with cuts={cuts} the kernel needs {regs} registers of {budget}")
    return kernel


def _build_tiled(pool: Pool, tiling: Tiling, cfg: str, edits: Sequence[Edit]) -> Kernel:
    problem = pool.problem
    try:
        body, context = build_ir(pool, tiling)
    except UntileableLayout as error:
        raise Declined(f"oneDNN fails to create a pooling whose {error}") from None
    stages = run_pipeline(POOL_PIPELINE, body, context, edits)
    # A reproduced fault: the threads cover the padding of src, and dst may have more.
    is_cleared = Repair.CLEAR_DST_BEFORE_POOLING.is_on and any(
        pool.dst.elems(dim) > pool.src.elems(dim) for dim in "ab"
    )
    arguments = {"src": Argument(pool.src), "dst": Argument(pool.dst, zeroed=is_cleared)}
    for i, op in enumerate(problem.attrs.post_ops):
        if isinstance(op, BinaryPostOp):
            arguments[f"binary_rhs_{i}"] = Argument(
                to_3d(binary_layout(op, problem.dst_shape, pool.user_dst))
            )
    launch = Launch(pool.gpu, SIMD, REGS, tiling.groups, tiling.threads)
    body = stages[-1].body
    if Repair.DROP_DEAD_LOADS.is_on:
        body = rewrite_leaves(body, Call, _without_dead_load)
    return Kernel(launch, arguments, stages, Group("kernel", body), cfg, _dump(pool, tiling))


def _without_dead_load(call: Call) -> Stmt:
    """oneDNN's code generator clears the registers of a load that is masked off, even if it is `.nofill`."""
    if isinstance(call.func, Send) and call.func.op is SendOp.LOAD and not call.func.fill:
        mask = call.args[MASK]
        if mask is not None and all_lanes_are(mask, FALSE):
            return EMPTY
    return call


def _dump(pool: Pool, tiling: Tiling) -> dict[str, str]:
    mb, oc, *window = tiling.unroll
    return {
        "Exec config": pool.gpu.describe(SIMD, REGS),
        "Problem": str(pool),
        "Source layout": str(pool.src),
        "Destination layout": str(pool.dst),
        "Padded dimensions": str(list(tiling.padded)),
        "Internal loop": str([mb, oc, 1, 1, 1, *window]),
        "Thread group": " x ".join(map(str, tiling.threads)),
        "Kernel grid": " x ".join(map(str, tiling.groups)),
        "Threads": describe_threads(pool.gpu, REGS, prod(tiling.groups), prod(tiling.threads)),
        "Configuration line": f"regs={REGS} simd={SIMD} l=x T=x i=x src= dst=",
    }
