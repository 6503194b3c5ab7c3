"""Made-up results, for the tests of what stores and presents them."""

from harness.status import Status
from harness.sweep.result import Failure, Result, Witness
from harness.sweep.run import Manifest, Run


def result(index, status="PASSED", structure="identical", fingerprint="f0", **fields):
    problem, status = f"--pool ic16iw{index + 4}ow{index + 3}kw2pw0", Status(status)
    repro = f"--gpu xe2 {problem}"
    failures = []
    if status.is_failure:
        failures.append(Failure(Witness.OURS, fields.setdefault("kind", "wrong-values"), fingerprint))
    if structure == "diverged":
        failures.append(Failure(Witness.STRUCTURE, "diverged", fingerprint))
    defaults = {
        "id": f"id{index}",
        "name": repro,
        "repro": repro,
        "command": f"gpujit run {repro}",
        "gpu": "xe2",
        "problem": problem,
        "family": "pool FWD",
        "types": "f32:f32",
        "kernel_digest": "aa",
        "our_status": status,
        "failures": failures,
    }
    return Result(index=index, status=status, structure=structure, **(defaults | fields))


def run_of(*results, **manifest):
    return Run([Manifest(**{"planned": len(results), **manifest})], list(results))
