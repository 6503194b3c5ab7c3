"""What happened in a run, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from gpujit import ONEDNN_VERSION
from harness.compare.ir_text import format_diff
from harness.report.review import Review
from harness.status import Status
from harness.sweep.result import Result


def printable(value: object) -> str:
    """Control characters in a name or a log must not drive the terminal or break a file."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def counted(number: int, one: str, several: str = "") -> str:
    return f"{number:,} {one if number == 1 else several or f'{one}s'}"


def headline(review: Review) -> str:
    """Such as `4 new failures, 3 still failing, 5 fixed, 120 passed, 397 not run`."""
    results = review.run.results
    new = len(review.failures) - len(review.unfixed)
    passed = sum(result.checked and not result.failed for result in results)
    unproved = sum(not result.checked and result.status is not Status.LISTED for result in results)
    counts = [
        (len(review.unfixed), "unfixed regression", ""),
        (len(review.lost), "lost check", ""),
        (len(review.still_failing), "still failing", "still failing"),
        (len(review.expected), "expected failure", ""),
        (len(review.fixed), "fixed", "fixed"),
        (passed, "passed", "passed"),
        (unproved, "skipped or mistrusted", "skipped or mistrusted"),
        (review.run.unfinished, "not run", "not run"),
        (len(review.run.missing_shards) if review.run.is_merged else 0, "shard missing", "shards missing"),
    ]
    failure = "new failure" if review.baseline else "failure"
    parts = [counted(*count) for count in counts if count[0]]
    if new:
        parts.insert(0, counted(new, failure))
    elif review.faults:
        parts.insert(0, "Incomplete")
    elif not review.exit_status:
        parts.insert(0, f"No {failure}s")
    return ", ".join(parts)


def summary_line(results: Sequence[Result]) -> str:
    return counts_line([result.status for result in results])


def counts_line(statuses: Sequence[Status]) -> str:
    """benchdnn's last line, in which `failed` includes the unimplemented and the invalid."""
    counts = Counter(status.lower() for status in statuses)
    counts["failed"] = sum(status.is_failure for status in statuses)
    names = ("passed", "skipped", "mistrusted", "unimplemented", "invalid_arguments", "failed", "listed")
    return " ".join([f"tests:{len(statuses)}", *(f"{name}:{counts[name]}" for name in names)])


def libraries(results: Sequence[Result]) -> Iterator[str]:
    for name in sorted({result.reference for result in results} - {""}):
        yield f"Reference: {name}"
    engines = Counter((result.onednn_version, result.onednn) for result in results if result.onednn_version)
    for (version, which), count in sorted(engines.items()):
        place = "" if which == version else f" ({which})"
        yield f"GPU engine: oneDNN {version}{place}, {count} case(s)"
    for version, count in sorted(Counter(each.log_version for each in results if each.log_version).items()):
        caution = (
            "" if version == ONEDNN_VERSION else f"; the versions differ: gpujit follows v{ONEDNN_VERSION}"
        )
        yield f"Logs: oneDNN v{version}, {count} case(s){caution}"


def caveats(review: Review) -> Iterator[str]:
    """What a reader must know before trusting the tables, other than the run's faults."""
    run, results = review.run, review.run.results
    if own := sum(each.tiling_from == "ours" and not each.onednn_status for each in results):
        yield (
            f"Tiling: our own tiler chose for {own} case(s), so oneDNN may build another kernel; "
            "--onednn runs the one that it builds"
        )
    if skipped := sum(each.onednn_status is Status.SKIPPED and each.checked for each in results):
        yield f"Ours only: oneDNN ran no generated kernel in {skipped} case(s)"
    if sampled := sum(result.share_checked is not None for result in results):
        yield f"Sampled: {sampled} case(s) were too large for memory, and only some outputs were checked"
    if unseen := sum(not result.status.is_failure for result in review.failures):
        yield f"Diverged: {unseen} case(s) fail the run on structure alone; `failed:` does not count them"
    if noted := sum(bool(result.notes) for result in results):
        yield f"Notes: {noted} case(s) have a note, listed in report.md"
    if left := run.unfinished - run.abandoned:
        yield f"Unfinished: {left} case(s) were left at the time budget; --resume checks them"
    if run.missing_shards and not run.is_merged:
        yield f"Shards not in this report: {', '.join(run.missing_shards)}"
    if review.unfixed or review.lost:
        yield "Regressions stay red until they are fixed, listed as known, or taken by `gpujit accept RUN`"


def facts(review: Review) -> list[str]:
    return [*libraries(review.run.results), *caveats(review), *review.faults]


def verdict_words(result: Result) -> str:
    return ", ".join(filter(None, (result.status.value, result.structure)))


def failure_text(result: Result) -> str:
    """All that a reader of one failed test needs, for pytest and JUnit."""
    lines = [f"{verdict_words(result)}: {result.reason}"]
    lines += dict.fromkeys(f"This is {each.named_finding}" for each in result.failures if each.finding)
    lines += [result.command, *format_diff(result.diff).splitlines()]
    return "\n".join(map(printable, lines))
