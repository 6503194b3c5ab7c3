"""What a problem's inputs are, and what its outputs should be."""

from harness.reference.compute import Reference, load_reference
from harness.reference.draws import FIRST_ROUND, Round
from harness.reference.inputs import InputPlan, make_inputs
from harness.reference.tensors import Tensors, numpy_type, output_types

__all__ = [
    "FIRST_ROUND",
    "InputPlan",
    "Reference",
    "Round",
    "Tensors",
    "load_reference",
    "make_inputs",
    "numpy_type",
    "output_types",
]
