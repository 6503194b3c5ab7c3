"""Digests as a text file that a team can commit: one sorted line a case, so that a change shows in a diff.

docs/logs.md describes the columns.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Final

from gpujit.hw import find_gpu
from harness.errors import InputError, Span
from harness.files import open_log
from harness.logs.digest import Digest, short_hash
from harness.logs.records import UNREADABLE

FORMAT: Final = "1"
MAX_SIZE: Final = 256 << 20
_TITLE: Final = "# gpujit digests, format "
_PASSES: Final = "# passes "  # a list of passes stands once, and lines name it by its hash
_END: Final = "# end"
_SAME: Final = "="  # for a stage that its pass left unchanged
_NONE: Final = "-"  # for an empty column, so that an editor may trim the lines


def is_digest_file(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with open_log(path) as stream:
            return stream.read(len(_TITLE)) == _TITLE
    except UNREADABLE:
        return False


class DigestFile:
    """Parses only the lines that are asked for, as a run may need few of many thousands."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with open_log(path) as stream:
                text = stream.read(MAX_SIZE + 1)
        except UNREADABLE as error:
            raise InputError(Span(path, 1), f"cannot read the digests: {error}") from None
        self._lines = text.rstrip().split("\n")
        self._check_frame(len(text))
        self._passes: dict[str, tuple[str, ...]] = {}
        self._cases = []
        for line in self._lines:
            if line.startswith(_PASSES):
                name, _, passes = line.removeprefix(_PASSES).partition(" ")
                self._passes[name] = tuple(passes.split())
            elif line.strip() and line[0] != "#":
                self._cases.append(line)
        self._cases.sort()

    def __iter__(self) -> Iterator[Digest]:
        return map(self._parsed, self._cases)

    def with_key(self, key: str) -> list[Digest]:
        start, end = bisect_left(self._cases, f"{key}\t"), bisect_left(self._cases, f"{key}\n")
        return list(map(self._parsed, self._cases[start:end]))

    def _check_frame(self, size: int) -> None:
        title = self._lines[0].strip()
        if not title.startswith(_TITLE):
            raise InputError(Span(self.path, 1), "this is no file of digests")
        if (version := title.removeprefix(_TITLE)) != FORMAT:
            raise InputError(
                Span(self.path, 1), f"the digests have format {version}, and this release reads {FORMAT}"
            )
        if size > MAX_SIZE:
            raise InputError(Span(self.path, 1), f"a file of digests is larger than {MAX_SIZE >> 20} MiB")
        if self._lines[-1].strip() != _END:
            raise InputError(
                Span(self.path, len(self._lines)), f"the digests are cut off: '{_END}' is missing"
            )

    def _parsed(self, line: str) -> Digest:
        try:
            return _parse_line(line, self._passes)
        except (ValueError, LookupError) as error:
            span = Span(self.path, self._lines.index(line) + 1, line)
            raise InputError(span, f"this digest is garbled: {error}") from None


def write_digests(path: Path, digests: Iterable[Digest]) -> None:
    """The file is whole or as it was, whenever this is interrupted."""
    digests = list(digests)
    lists = {f"{_PASSES}{_name_of(digest.passes)} {' '.join(digest.passes)}".strip() for digest in digests}
    lines = [_TITLE + FORMAT, *sorted(lists), *sorted(set(map(_format_line, digests))), _END]
    draft = path.with_name(f".{path.name}.new")
    draft.write_text("\n".join(lines) + "\n", encoding="utf-8")
    draft.replace(path)


def _name_of(passes: tuple[str, ...]) -> str:
    return short_hash(" ".join(passes))


def _format_line(digest: Digest) -> str:
    pairs = zip(("", *digest.stages), digest.stages, strict=False)
    columns = [
        digest.key,
        f"{digest.gpu} {digest.stepping} {digest.eus}",
        digest.version,
        digest.cfg,
        digest.override,
        digest.config,
        digest.plan,
        " ".join(
            [_name_of(digest.passes), *(_SAME if stage == before else stage for before, stage in pairs)]
        ),
        digest.body,
        ";".join(digest.operands),
        "x".join(map(str, digest.global_range)),
        "x".join(map(str, digest.local_range)),
        "" if digest.zero_outs is None else str(digest.zero_outs),
        digest.args,
    ]
    return "\t".join(column or _NONE for column in columns)


def _parse_line(line: str, lists: dict[str, tuple[str, ...]]) -> Digest:
    columns = ["" if column == _NONE else column for column in line.rstrip().split("\t")]
    key, device, version, cfg, override, config, plan, hashes, body, operands, *launch, args = columns
    global_range, local_range, zero_outs = launch
    gpu, stepping, eus = device.split()
    passes, *written = hashes.split()
    stages: list[str] = []
    for stage in written:
        stages.append(stages[-1] if stage == _SAME else stage)
    if len(stages) != len(lists[passes]):
        raise ValueError("it has not one hash for each pass")
    return Digest(
        key=key,
        gpu=find_gpu(gpu).name,
        stepping=int(stepping),
        eus=int(eus),
        version=version,
        cfg=cfg,
        override=override,
        config=config,
        plan=plan,
        passes=lists[passes],
        stages=tuple(stages),
        body=body,
        operands=tuple(operands.split(";")) if operands else (),
        global_range=_range(global_range),
        local_range=_range(local_range),
        zero_outs=int(zero_outs) if zero_outs else None,
        args=args,
    )


def _range(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split("x"))) if text else ()
