"""The trials of each witness: our builder, a log, and a real library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from gpujit.compile import build_kernel
from gpujit.errors import PassError, Unimplemented
from gpujit.ir.parser import ParseError, parse_stmt
from gpujit.ir.stmt import Stmt
from gpujit.ir.verifier import verify
from gpujit.isa.kernel import BadMachineCode
from gpujit.kernel import Kernel
from gpujit.passes.pipeline import Edit
from gpujit.sim import Kind
from gpujit.stages import FINAL_STAGE
from harness.execute import ResultCheck, Verdict
from harness.execute.listing import check_listing, listing_witness
from harness.execute.primitive import PrimitiveWitness, check_primitive
from harness.logs.kernel_log import Flaw, KernelLog
from harness.logs.pairing.recovery import paired
from harness.logs.reader import live_log
from harness.logs.recorded_kernel import host_side, kernel_from_log
from harness.mishaps import explain_error
from harness.onednn import Library, PrimitiveError, RecordedPrimitive, create_primitive
from harness.reference import output_types
from harness.status import Status
from harness.trials.trial import CODE_GENERATOR, Bench, Trial, TrialStage
from harness.trials.variant import Variant

_Body = Callable[[], Stmt]


def our_trial(bench: Bench, variant: Variant, edits: Sequence[Edit] = ()) -> Trial:
    try:
        kernel = build_kernel(variant.problem, variant.gpu, variant.cfg, edits)
    except Exception as error:  # a pass that crashes is a failure like any other
        return trial_of_build_error(bench, variant, error, edits)
    return trial_of_kernel(bench, variant, kernel, edits)


def trial_of_build_error(
    bench: Bench, variant: Variant, error: Exception, edits: Sequence[Edit] = ()
) -> Trial:
    status, kind, reason = explain_error(error)
    stages = _no_kernel(Verdict(status, reason, kind))
    return Trial(variant, bench, stages, maker=partial(our_trial, bench, edits=edits), is_ours=True)


def trial_of_kernel(bench: Bench, variant: Variant, kernel: Kernel, edits: Sequence[Edit] = ()) -> Trial:
    check = ResultCheck(variant.problem, kernel, **bench._asdict())
    bodies = [(stage.name, partial(getattr, stage, "body")) for stage in kernel.stages]
    return Trial(
        replace(variant, gpu=kernel.launch.gpu, cfg=kernel.cfg or variant.cfg),
        bench,
        _ir_stages(check, bodies),
        check.witness(kernel.body),
        partial(our_trial, bench, edits=edits),
        kernel,
        is_ours=True,
    )


def logged_trial(bench: Bench, variant: Variant, log: KernelLog) -> Trial:
    """Of the log's IR, and then of its assembly if it lists any."""
    variant = _as_logged(variant, log)
    if log.flaw is Flaw.CREATION_FAILED:
        stages = _no_kernel(Verdict(Status.FAILED, log.flaw_reason, log.flaw))
        return Trial(variant, bench, stages, log=log, version=log.version)
    problem, of_ir = variant.problem, logged_ir_trial(bench, variant, log, has_code=bool(log.assembly))
    if log.assembly is None:
        return of_ir
    try:
        log = paired(log)
        listing = host_side(log, problem), log.assembly.text if log.assembly else "", log.body
        witness = listing_witness(problem, *listing)
    except (BadMachineCode, Unimplemented, ValueError):
        return of_ir
    code = TrialStage(CODE_GENERATOR, lambda: check_listing(bench.judge(problem), *listing))
    return replace(of_ir, stages=[*(of_ir.stages if of_ir.witness else ()), code], witness=witness)


def logged_ir_trial(bench: Bench, variant: Variant, log: KernelLog, has_code: bool) -> Trial:
    """Where there is machine code to show them, the IR runs without the code generator's known faults."""
    variant = _as_logged(variant, log)
    try:
        log = paired(log)
        kernel = kernel_from_log(log, variant.problem)
    except (ParseError, Unimplemented, ValueError) as error:
        return Trial(variant, bench, _no_kernel(_unreadable(error)), log=log, version=log.version)
    check = ResultCheck(variant.problem, kernel, codegen_faults=not has_code, **bench._asdict())
    parse = cache(parse_stmt)  # so that stages with one text are simulated once
    bodies = [(stage.name, partial(lambda stage: parse(stage.text), stage)) for stage in log.stages]
    stages = _ir_stages(check, bodies)
    return Trial(variant, bench, stages, check.witness(kernel.body), log=log, version=log.version)


def library_trial(bench: Bench, variant: Variant, library: Library) -> Trial:
    try:
        primitive = create_primitive(library, variant.problem, variant.gpu, variant.cfg)
    except PrimitiveError as error:
        return trial_of_refusal(bench, variant, library, error)
    return trial_of_primitive(bench, variant, library, primitive)


def trial_of_refusal(bench: Bench, variant: Variant, library: Library, error: PrimitiveError) -> Trial:
    stages = _no_kernel(Verdict(error.status, error.reason, error.kind))
    maker, log = partial(library_trial, bench, library=library), _live(variant, error.log)
    return Trial(variant, bench, stages, maker=maker, log=log, version=library.version)


def trial_of_primitive(
    bench: Bench, variant: Variant, library: Library, primitive: RecordedPrimitive
) -> Trial:
    """Of the machine code. A developer build's log adds the stages of IR that led to it."""
    problem, log = variant.problem, _live(variant, primitive.log)
    stages: list[TrialStage] = []
    if log and not log.flaw and (logged := logged_ir_trial(bench, variant, log, has_code=True)).witness:
        stages += logged.stages
    stages.append(TrialStage(CODE_GENERATOR, partial(check_primitive, problem, primitive, **bench._asdict())))
    witness = PrimitiveWitness(problem, primitive, output_types(problem))
    maker = partial(library_trial, bench, library=library)
    launches = tuple(launch.name for launch in primitive.launches)
    return Trial(variant, bench, stages, witness, maker, log=log, version=library.version, launches=launches)


def _as_logged(variant: Variant, log: KernelLog) -> Variant:
    return replace(variant, gpu=log.device, cfg=log.cfg)


def _live(variant: Variant, text: str) -> KernelLog | None:
    return live_log(text, variant.problem, variant.gpu.name, variant.cfg) if text else None


def _no_kernel(verdict: Verdict) -> list[TrialStage]:
    return [TrialStage(FINAL_STAGE, lambda: verdict)]


def _unreadable(error: Exception) -> Verdict:
    return Verdict(Status.UNIMPLEMENTED, str(error), "garbled log")


def _ir_stages(check: ResultCheck, bodies: Sequence[tuple[str, _Body]]) -> list[TrialStage]:
    @cache  # a pass that changes nothing returns the body that it was given
    def simulate(body: Stmt, is_final: bool) -> Verdict:
        try:
            verify(body)
        except PassError as error:
            return Verdict(Status.FAILED, str(error), Kind.MALFORMED)
        return check.run(body, is_final)

    def run(body: _Body) -> Verdict:
        try:
            parsed = body()
        except (ParseError, Unimplemented) as error:
            return _unreadable(error)
        return simulate(parsed, False)

    final = check.kernel.body
    stages = [TrialStage(name, partial(run, body), body) for name, body in bodies]
    return [*stages, TrialStage(FINAL_STAGE, partial(simulate, final, True), lambda: final)]
