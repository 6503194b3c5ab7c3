"""An application's `ONEDNN_VERBOSE` output as a corpus. The formats are those of common/verbose.cpp."""

from harness.corpus.verbose.identity import kernel_identity
from harness.corpus.verbose.log import parse_verbose_line, read_verbose
from harness.corpus.verbose.records import is_verbose_line, recognize_verbose

__all__ = ["is_verbose_line", "kernel_identity", "parse_verbose_line", "read_verbose", "recognize_verbose"]
