"""The real oneDNN library: its releases, one binding, and its GPU engine on a stand-in device."""

from harness.onednn.errors import Crashed, CreationFailed, Hung, OpenClC, PrimitiveError, Refused, UnknownCall
from harness.onednn.library import Library
from harness.onednn.locate import find_library
from harness.onednn.primitives import create_primitive, stop_processes
from harness.onednn.recording import RecordedPrimitive

__all__ = [
    "Crashed",
    "CreationFailed",
    "Hung",
    "Library",
    "OpenClC",
    "PrimitiveError",
    "RecordedPrimitive",
    "Refused",
    "UnknownCall",
    "create_primitive",
    "find_library",
    "stop_processes",
]
