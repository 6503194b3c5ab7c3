"""From a convolution and a `cfg` text to its kernel: `gen_t::init` in conv/jit.cpp."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Final

from gpujit.conv.arguments import argument_names, arguments, zero_point_table
from gpujit.conv.budget import check_budget
from gpujit.conv.config.dump import dump_config
from gpujit.conv.config.fields import Config, Setup, Tiling
from gpujit.conv.config.from_plan import settle
from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.from_tiling import configure
from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.config.tiler import ranked_tilings
from gpujit.conv.ir_builder import build_stages
from gpujit.conv.plan.planner import make_plan
from gpujit.conv.zero_points import TooFewPoints
from gpujit.errors import BadConfig, Declined, Unimplemented
from gpujit.hw import Gpu
from gpujit.ir.funcs import Send, SendOp
from gpujit.ir.interning import building
from gpujit.ir.stmt import Call
from gpujit.ir.traverse import find
from gpujit.kernel import Kernel, Launch
from gpujit.passes.conv_options import RESERVED_REGS
from gpujit.passes.pipeline import Edit
from gpujit.problem import ConvProblem

_MAX_ATTEMPTS: Final = 100  # tilings, as in oneDNN

parse_cfg = parse_overrides  # every builder offers this, to check the syntax before a sweep


def build(problem: ConvProblem, gpu: Gpu, cfg: str = "", edits: Sequence[Edit] = ()) -> Kernel:
    """Our tiler chooses whichever of `l=`, `T=` and `i=` the text leaves out."""
    setup = make_setup(problem, gpu, parse_overrides(cfg))
    failures = []
    for tiling in islice(_tilings(setup), _MAX_ATTEMPTS):
        try:
            return _build_tiling(setup, tiling, cfg, edits)
        except BadConfig as failure:
            failures.append(failure)
    if not cfg and (fault := next((f for f in failures if isinstance(f, TooFewPoints)), None)):
        raise Declined(f"oneDNN fails to create a kernel, as {fault}")
    raise failures[0] if failures else BadConfig(f"no tiling suits this problem with cfg '{cfg}'")


def legal_tilings(problem: ConvProblem, gpu: Gpu, cfg: str = "") -> Iterator[str]:
    """The `cfg` text of each tiling that makes a kernel, starting with the one that `build` picks."""
    setup = make_setup(problem, gpu, parse_overrides(cfg))
    for tiling in _tilings(setup):
        try:
            with building():
                _build_tiling(setup, tiling, cfg)
        except BadConfig:
            continue
        except (Declined, Unimplemented):
            raise
        except Exception:
            pass  # a fault and not a misfit: the case is listed, and fails when it is checked
        yield _with_tiling(cfg, tiling)


def _forced_tiling(setup: Setup) -> Tiling | None:
    forced = setup.overrides
    if forced.loop is None or forced.tg is None or forced.iter is None:
        return None
    return Tiling(forced.loop, forced.tg, forced.iter)


def _tilings(setup: Setup) -> Iterable[Tiling]:
    return [forced] if (forced := _forced_tiling(setup)) else ranked_tilings(setup)


def _with_tiling(text: str, tiling: Tiling) -> str:
    return " ".join([str(tiling), *[word for word in text.split() if word[:2] not in ("l=", "T=", "i=")]])


def _build_tiling(setup: Setup, tiling: Tiling, text: str, edits: Sequence[Edit] = ()) -> Kernel:
    text = _with_tiling(text, tiling)
    *hopeful, last = configure(setup, tiling)
    for cfg in hopeful:
        try:
            return _build_config(cfg, text, RESERVED_REGS, edits)
        except BadConfig:
            continue
    # A tiling that was asked for gets the benefit of the doubt, as there is no other to turn to.
    return _build_config(last, text, 0 if _forced_tiling(setup) else RESERVED_REGS, edits)


def _build_config(cfg: Config, text: str, spare_regs: int, edits: Sequence[Edit]) -> Kernel:
    plan = make_plan(cfg)
    facts = plan.facts
    cfg = settle(cfg, facts)
    stages, body = build_stages(cfg, plan, argument_names(cfg), edits)
    check_budget(cfg, body, spare_regs)
    if cfg.overrides.prefetch and any(map(_is_legacy_prefetch, find(body, Call))):
        raise BadConfig(f"{cfg.tiling}: p= needs a prefetch without LSC, and there is no such message")
    launch = Launch(cfg.gpu, cfg.simd, cfg.regs, cfg.kernel_grid, cfg.tg_grid, cfg.walk_order, dict(cfg.grid))
    dump = dump_config(cfg, facts.estimated_regs)
    return Kernel(launch, arguments(cfg), stages, body, text, dump, str(plan), zero_point_table(cfg))


def _is_legacy_prefetch(call: Call) -> bool:
    return isinstance(send := call.func, Send) and send.op is SendOp.PREFETCH and not send.lsc
