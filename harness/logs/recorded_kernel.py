"""oneDNN's own kernel, from its log, in the form that our builders return."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Final

from gpujit.conv.arguments import zero_point_table
from gpujit.conv.config.from_problem import described_dst, make_setup
from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.problem import tensor_dims, tensor_type
from gpujit.conv.v2.descriptor import parse_descriptor
from gpujit.conv.v2.launch import make_arguments, make_launch
from gpujit.conv.v2.problem import read_problem
from gpujit.errors import Unimplemented
from gpujit.ir.layout import DIMS, Block, Layout, parse_sizes
from gpujit.ir.parser import parse_stmt
from gpujit.ir.stmt import EMPTY
from gpujit.ir.types import parse_type
from gpujit.kernel import Argument, Kernel, Launch, Stage, Triple, ZeroPointTable
from gpujit.lowering import lower
from gpujit.problem import BinaryPostOp, ConvProblem, PoolProblem, Problem
from gpujit.tensor.operands import binary_layout
from gpujit.tensor.reshape import rename_dims
from gpujit.tensor.tags import as_described
from harness.logs.kernel_log import KernelLog
from harness.logs.memories import memories_of
from harness.logs.pairing.recovery import paired

_TITLES: Final = {"src": "Source", "wei": "Weights", "dst": "Destination"}


def kernel_from_log(log: KernelLog, problem: Problem) -> Kernel:
    """With no stages, since parsing them is slow: see `stages_from_log`.

    Raises `ParseError` for garbled IR, and `Unimplemented` naming any fact that the log lacks.
    """
    return replace(host_side(log, problem), body=parse_stmt(paired(log).body))


def host_side(log: KernelLog, problem: Problem) -> Kernel:
    """The kernel's launch and arguments, around an empty body."""
    lowered, table = lower(problem).problem, None
    if isinstance(lowered, PoolProblem):
        launch, arguments = _launch(log), _pool_arguments(log, lowered)
    elif log.is_v2:
        launch, arguments = _v2_host_side(log, lowered)
    else:
        launch, arguments = _walked_launch(log), _conv_arguments(log, lowered)
        table = _table(log, lowered)
    return Kernel(launch, arguments, (), EMPTY, log.cfg, log.config, log.plan, table)


def stages_from_log(log: KernelLog, indices: Iterable[int] | None = None) -> list[Stage]:
    """Stages that a pass left unchanged share one body."""
    stages: list[Stage] = []
    log, previous = paired(log), None
    for logged in log.stages if indices is None else [log.stages[index] for index in indices]:
        text = logged.text
        stages.append(Stage(logged.name, stages[-1].body if text == previous else parse_stmt(text)))
        previous = text
    return stages


def _field(config: Mapping[str, str], key: str, pattern: str = "(.*)") -> str:
    if match := re.search(pattern, config.get(key, "")):
        return match[1]
    raise Unimplemented(f"the log's configuration has no usable '{key}'")


def _triple(log: KernelLog, key: str) -> Triple:
    x, y, z = map(int, _field(log.config, key, r"^(\d+ x \d+ x \d+)").split(" x "))
    return x, y, z


def _launched_groups(log: KernelLog) -> Triple | None:
    if len(log.global_range) != 3 or len(log.local_range) != 3 or 0 in log.local_range:
        return None
    x, y, z = (items // local for items, local in zip(log.global_range, log.local_range, strict=True))
    return x, y, z


def _launch(log: KernelLog) -> Launch:
    if log.execution is None:
        raise Unimplemented("the log's configuration has no usable 'Exec config'")
    groups = _launched_groups(log) or _triple(log, "Kernel grid")
    return Launch(log.device, log.execution.simd, log.execution.regs, groups, _triple(log, "Thread group"))


def _walked_launch(log: KernelLog) -> Launch:
    order = tuple(
        tuple(parse_sizes(axis)) for axis in _field(log.config, "Kernel grid walk order").split(",")
    )
    # Only a dimension that is walked in two blocks can overshoot. One with no tiling has no line.
    walked = [dim for blocks in order for dim, _ in blocks]
    shape = dict(parse_sizes(_field(log.config, "Problem")))
    for side in "iok":  # a square or a cube is printed as one side
        shape.setdefault(f"{side}h", shape.get(f"{side}d", 1))
        shape.setdefault(f"{side}w", shape[f"{side}h"])
    sizes = {
        dim: int(_field(log.config, key, r"grid: *(\d+)")) if key in log.config else shape.get(dim, 1)
        for dim in walked
        if walked.count(dim) > 1 and (key := f"Dimension {dim}")
    }
    return replace(_launch(log), walk_order=order, grid_sizes=sizes)


def _v2_host_side(log: KernelLog, problem: ConvProblem) -> tuple[Launch, dict[str, Argument]]:
    gpu, desc = log.device, parse_descriptor(log.tiling)
    seen = read_problem(problem, gpu)
    return make_launch(desc, seen, gpu, _launched_groups(log)), make_arguments(desc, seen)


def _layouts(config: Mapping[str, str], name: str, strided: Layout | None = None) -> list[Layout]:
    """The kernel's layout, then the user's if that differs. The log omits strides; `strided` has them."""
    layouts = []
    for text in _field(config, f"{_TITLES[name]} layout").removesuffix(")").split(" (user: "):
        try:
            type_ = text.rpartition(":")[2]
            layouts.append(
                strided.retype(parse_type(type_)) if strided and "*" in text else Layout.parse(text)
            )
        except ValueError as error:
            raise Unimplemented(f"the log's layout of {name} is unusable: {error}") from None
    return layouts


def _binary_arguments(problem: Problem, user_dst: Layout) -> dict[str, Layout]:
    model = as_described(replace(user_dst, ndims=len(problem.dst_shape)))
    return {
        f"binary_rhs_{index}": binary_layout(op, problem.dst_shape, model)
        for index, op in enumerate(problem.attrs.post_ops)
        if isinstance(op, BinaryPostOp)
    }


def _pool_arguments(log: KernelLog, problem: PoolProblem) -> dict[str, Argument]:
    layouts = {name: _layouts(log.config, name)[0] for name in ("src", "dst")}
    to_5d = dict(zip(DIMS, "ab" + "cde"[-len(problem.axes) :], strict=False))
    user_dst = rename_dims(layouts["dst"], {new: old for old, new in to_5d.items()}, len(to_5d))
    layouts |= {
        name: rename_dims(layout, to_5d, 5) for name, layout in _binary_arguments(problem, user_dst).items()
    }
    return {name: Argument(layout) for name, layout in layouts.items()}


def _cleared(log: KernelLog) -> list[str]:
    """The log may say how many buffers are cleared, but never which: those that receive atomics go first."""
    atomic = set(re.findall(r"atomic_\S+?\((\w+)", log.body))
    if log.zero_outs is None:
        return list(atomic)
    return sorted(("wei", "bia"), key=lambda name: name not in atomic)[: log.zero_outs]


def _conv_arguments(log: KernelLog, problem: ConvProblem) -> dict[str, Argument]:
    cleared = _cleared(log) if problem.direction.is_backward_weights else []
    arguments = {}
    for name, strides in (
        ("src", problem.src_strides),
        ("wei", problem.wei_strides),
        ("dst", problem.dst_strides),
    ):
        blocks = tuple(map(Block, DIMS, tensor_dims(problem, name), strides))
        layout, *user = _layouts(
            log.config, name, Layout(tensor_type(problem, name), blocks) if strides else None
        )
        arguments[name] = Argument(layout, user[0] if user else None, name in cleared)
    if problem.bia_type:
        arguments["bia"] = _bias(log, problem, "bia" in cleared)
    user_dst = described_dst(problem) or arguments["dst"].user_layout or arguments["dst"].layout
    return arguments | {
        name: Argument(layout) for name, layout in _binary_arguments(problem, user_dst).items()
    }


def _bias(log: KernelLog, problem: ConvProblem, zeroed: bool) -> Argument:
    """The log has no line for the bias, so its layout is the one that the problem implies."""
    bias = make_setup(problem, log.device, parse_overrides(log.override)).bia
    assert bias is not None, "the problem has a bias"
    return Argument(bias.compute, bias.user if bias.needs_reorder else None, zeroed)


def _table(log: KernelLog, problem: ConvProblem) -> ZeroPointTable | None:
    """The layout of a table in the weights is not logged either."""
    if problem.attrs.src_zero_points is None:
        return None
    in_weights = any(memory.has_table for memory in memories_of(log).values())
    if log.nested_configs and not in_weights:
        return ZeroPointTable(_layouts(log.nested_configs[-1], "dst")[-1])
    return zero_point_table(make_setup(problem, log.device, parse_overrides(log.override)))
