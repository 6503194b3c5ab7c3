"""A problem in the terms of oneDNN's C API, as benchdnn's `init_pd` and `create_dnnl_attr` put it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from ctypes import POINTER, byref, c_int, c_int64, c_void_p
from math import prod
from typing import Any, Final, NamedTuple

from gpujit.ir.layout import DIMS, Block
from gpujit.ir.types import Type
from gpujit.problem import (
    BinaryPostOp,
    Direction,
    EltwisePostOp,
    PoolProblem,
    PreluPostOp,
    Primitive,
    Problem,
    Quantization,
    SumPostOp,
    WeightedProblem,
)
from gpujit.tensor.tags import abc_tag
from harness.onednn import enums
from harness.onednn.binding import Engine, LibraryError, Scope, window
from harness.onednn.enums import Arg, Outcome, Query
from harness.onednn.recording import DeviceTensor

_ARGS: Final = {
    "FWD": {"src": Arg.SRC, "wei": Arg.WEIGHTS, "bia": Arg.BIAS, "dst": Arg.DST},
    "BWD_D": {"src": Arg.DIFF_SRC, "wei": Arg.WEIGHTS, "dst": Arg.DIFF_DST},
    "BWD_W": {"src": Arg.SRC, "wei": Arg.DIFF_WEIGHTS, "bia": Arg.DIFF_BIAS, "dst": Arg.DIFF_DST},
}
_QUANTIZATIONS: Final = {"scales": Arg.SCALES, "zero_points": Arg.ZERO_POINTS}
_TYPE_NAMES: Final = {number: name for name, number in enums.TYPES.items()}

Layouts = Mapping[str, c_void_p]
Call = tuple[str, list[object]]  # the primitive's name in the API, and its parameters


class Operand(NamedTuple):
    """An argument of the execution."""

    arg: int
    layout: c_void_p | None = None  # None: the primitive chooses


class Description:
    """`descriptor` is oneDNN's first choice of implementation. `operands` go by the names of the inputs."""

    def __init__(self, scope: Scope, problem: Problem) -> None:
        self._scope, self._call, self._problem = scope, scope.engine.call, problem
        args = _ARGS[problem.direction.family]
        self.operands = {name: Operand(args[name]) for name in problem.tensors if name in args}
        layouts = {
            name: self._describe(tensor.shape, tensor.type.kind, tensor.tag, tensor.strides)
            for name, tensor in problem.tensors.items()
        }
        self.descriptor = scope.describe_primitive(
            *_CALLS[problem.primitive](problem, layouts), self._attrs()
        )

    def _describe(
        self, shape: tuple[int, ...], type_: str, tag: str, strides: tuple[int, ...] = ()
    ) -> c_void_p:
        return self._scope.describe(shape, type_, tag if tag == "any" else abc_tag(tag, len(shape)), strides)

    def _attrs(self) -> c_void_p:
        given, attrs = self._problem.attrs, self._scope.own("primitive_attr", "primitive_attr_create")
        self._call("primitive_attr_set_fpmath_mode", attrs, enums.FPMATH_MODES[given.fpmath])
        self._call("primitive_attr_set_accumulation_mode", attrs, enums.ACCUMULATION_MODES[given.acc_mode])
        self._call("primitive_attr_set_deterministic", attrs, given.deterministic)
        if given.stochastic:
            self._call("primitive_attr_set_rounding", attrs, Arg.DST, enums.STOCHASTIC_ROUNDING)
            self.operands["sround_seed"] = Operand(Arg.ROUNDING_SEED, self._describe((1,), "s32", "a"))
        for tensor in ("src", "wei", "dst"):
            for kind in _QUANTIZATIONS:
                if quantization := given.quantization.get(f"{tensor}_{kind}"):
                    self._quantize(attrs, tensor, kind, quantization)
        if given.post_ops:
            self._call("primitive_attr_set_post_ops", attrs, self._post_ops())
        return attrs

    def _quantize(self, attrs: c_void_p, tensor: str, kind: str, given: Quantization) -> None:
        arg, type_ = _ARGS["FWD"][tensor], enums.TYPES[given.type.kind]
        setting = attrs, arg, given.mask, 0, None, type_
        if given.host_scalar:
            self._call(f"primitive_attr_set_{kind}_v2", *setting, True)
            layout = self._scope.own("memory_desc", "memory_desc_create_host_scalar", type_)
        else:
            self._call(f"primitive_attr_set_{kind}", *setting)
            count = prod(_masked(self._problem.tensors[tensor].shape, given.mask)) if given.mask else 1
            layout = self._describe((count,), given.type.kind, "a")
        self.operands[f"{tensor}_{kind}"] = Operand(_QUANTIZATIONS[kind] | arg, layout)

    def _post_ops(self) -> c_void_p:
        chain, dst_shape = self._scope.own("post_ops", "post_ops_create"), self._problem.dst_shape
        for index, op in enumerate(self._problem.attrs.post_ops):
            base = Arg.POST_OP * (index + 1)
            match op:
                case SumPostOp():
                    read_as = enums.TYPES[op.type.kind] if op.type else 0
                    self._call("post_ops_append_sum", chain, op.scale, op.zero_point, read_as)
                case EltwisePostOp():
                    self._call("post_ops_append_eltwise", chain, enums.ELTWISE[op.alg], op.alpha, op.beta)
                case BinaryPostOp():
                    layout = self._describe(_masked(dst_shape, op.mask), op.type.kind, op.tag, op.strides)
                    self._call("post_ops_append_binary", chain, enums.BINARY[op.alg], layout)
                    self.operands[f"binary_rhs_{index}"] = Operand(base | Arg.SRC_1)
                case PreluPostOp():
                    self._call("post_ops_append_prelu", chain, op.mask)
                    layout = self._describe(_masked(dst_shape, op.mask), "f32", "axb")  # the API fixes both
                    self.operands[f"prelu_rhs_{index}"] = Operand(base | Arg.WEIGHTS, layout)
        return chain


def _masked(shape: tuple[int, ...], mask: int) -> tuple[int, ...]:
    return tuple(size if mask >> dim & 1 else 1 for dim, size in enumerate(shape))


def _propagation(direction: Direction) -> int:
    return enums.INFERENCE if direction is Direction.FWD_I else enums.TRAINING


def _weighted(name: str, algorithm: int, problem: WeightedProblem, layouts: Layouts) -> Call:
    src, wei, bia, dst = layouts["src"], layouts["wei"], layouts.get("bia"), layouts["dst"]
    vectors, no_hint = window(problem.windows), None
    if problem.direction.is_backward_data:
        return f"{name}_backward_data", [algorithm, src, wei, dst, *vectors, no_hint]
    if problem.direction.is_backward_weights:
        return f"{name}_backward_weights", [algorithm, src, wei, bia, dst, *vectors, no_hint]
    return f"{name}_forward", [_propagation(problem.direction), algorithm, src, wei, bia, dst, *vectors]


def _convolution(problem: WeightedProblem, layouts: Layouts) -> Call:
    return _weighted("convolution", enums.CONVOLUTIONS[problem.alg], problem, layouts)


def _deconvolution(problem: WeightedProblem, layouts: Layouts) -> Call:
    return _weighted("deconvolution", enums.DECONVOLUTIONS[problem.alg], problem, layouts)


def _pooling(problem: PoolProblem, layouts: Layouts) -> Call:
    if not problem.direction.is_forward:
        raise LibraryError("backward pooling has no generated kernel", Outcome.UNIMPLEMENTED)
    kinds = _propagation(problem.direction), enums.POOLINGS[problem.alg]
    return "pooling_forward", [
        *kinds,
        layouts["src"],
        layouts["dst"],
        *window(problem.axes, with_kernel=True),
    ]


_CALLS: Final[dict[Primitive, Callable[[Any, Layouts], Call]]] = {
    Primitive.CONV: _convolution,
    Primitive.CONV_V2: _convolution,
    Primitive.DECONV: _deconvolution,
    Primitive.POOL: _pooling,
}


def read_tensor(engine: Engine, layout: c_void_p) -> DeviceTensor:
    """What a memory descriptor says: inner blocks, then for each dimension a stride for the rest of it."""

    def number(query: Query) -> int:
        engine.call("memory_desc_query", layout, query, byref(value := c_int()))
        return value.value

    def vector(query: Query, length: int) -> list[int]:
        engine.call("memory_desc_query", layout, query, byref(values := POINTER(c_int64)()))
        return values[:length]

    ndims, depth = number(Query.NDIMS), number(Query.INNER_BLOCK_COUNT)
    rest = vector(Query.PADDED_DIMS, ndims)
    inner_blocks = zip(
        vector(Query.INNER_BLOCK_DIMS, depth), vector(Query.INNER_BLOCK_SIZES, depth), strict=True
    )
    inner, stride = [], 1
    for dim, size in reversed(list(inner_blocks)):
        inner.append(Block(DIMS[dim], size, stride))
        stride *= size
        rest[dim] //= size
    outer = sorted(map(Block, DIMS, rest, vector(Query.STRIDES, ndims)), key=lambda block: block.stride)
    blocks = tuple(block for block in (*inner, *outer) if block.size != 1)
    type_ = Type(_TYPE_NAMES[number(Query.TYPE)])
    return DeviceTensor(type_, tuple(vector(Query.DIMS, ndims)), blocks)
