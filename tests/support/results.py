"""Made-up results, for the tests of what stores and presents them."""

from harness.status import Status
from harness.sweep.result import Result
from harness.sweep.run import Manifest, Run


def result(index, status="PASSED", structure="identical", **fields):
    problem = f"--pool ic16iw{index + 4}ow{index + 3}kw2pw0"
    repro = f"--gpu xe2 {problem}"
    defaults = {"problem": problem, "family": "pool FWD", "types": "f32:f32", "kernel_digest": "aa"}
    fields = {"repro": repro, "command": f"gpujit run {repro}", "gpu": "xe2", **defaults, **fields}
    return Result(id=f"id{index}", index=index, status=Status(status), structure=structure, **fields)


def run_of(*results, **manifest):
    return Run([Manifest(**{"planned": len(results), **manifest})], list(results))
