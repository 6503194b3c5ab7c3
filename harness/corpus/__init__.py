"""Where problems come from: benchdnn's arguments, batch files, verbose output and the generator."""

from harness.corpus.entry import Entry
from harness.corpus.formatting import format_problem
from harness.corpus.reader import parse_entry, parse_problem, read_entries, reject_old_cfg

__all__ = ["Entry", "format_problem", "parse_entry", "parse_problem", "read_entries", "reject_old_cfg"]
