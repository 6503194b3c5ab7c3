"""Hold the decoder against two other readers, on kernels that the real oneDNN generates.

    python -m benchmarks.decoder_agreement [--problems N] [--seed N] LIBRARY...

Each library is a release or a path. `iga64` reads every kernel before Xe3p. A developer build also
prints its own listing, which covers every GPU. No kernel may breach a check either.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from time import process_time

import click
from tabulate import tabulate

from benchmarks.disassembler import PLATFORMS, Refused, comment_fits, disassemble
from gpujit.hw import GPUS, Arch, Gpu
from gpujit.isa.checks import find_violation
from gpujit.isa.elf import read_kernel, read_sections
from gpujit.isa.instruction import File, Instruction, Opcode, Scoreboard
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.listing import read_listing
from gpujit.isa.printer import format_instruction
from harness.corpus.generate import generate
from harness.onednn import (
    Library,
    PrimitiveError,
    RecordedPrimitive,
    create_primitive,
    find_library,
    stop_processes,
)

_LISTING = re.compile(r"// Prologue\n.*?EOT\}\n", re.DOTALL)
_ONLY_WAITING = (Opcode.NOP, Opcode.SYNC_NOP, Opcode.SYNC_ALLRD, Opcode.SYNC_ALLWR)


def differences_from_iga(elf: bytes, kernel: MachineKernel) -> Iterator[str]:
    code = elf[read_sections(elf)[f".text.{kernel.name}"]]
    for ours, (theirs, comment) in zip(kernel.instructions, disassemble(code, kernel.arch), strict=True):
        if _as_iga_reads(ours, kernel.arch) != theirs:
            yield f"{format_instruction(ours)} is {format_instruction(theirs)}"
        elif ours.message and not comment_fits(comment, ours.message):
            yield f"{ours.message} is '{comment}'"


def _as_iga_reads(instruction: Instruction, arch: Arch) -> Instruction:
    """On XeLP it drops the low bits of a three-source destination's offset. Results need them."""
    if arch is Arch.XELP and instruction.dst and len(instruction.sources) == 3:
        return instruction._replace(dst=instruction.dst._replace(offset=instruction.dst.offset & ~7))
    return instruction


def work_of(kernel: MachineKernel) -> list[Instruction]:
    """Its instructions without their waits, which nGEN chooses anew for a listing.

    A branch's targets then count the instructions that are left.
    """
    work: list[Instruction] = []
    places = []
    for instruction in kernel.instructions:
        places.append(len(work))
        is_dummy = instruction.opcode is Opcode.MOV and instruction.dst and instruction.dst.file is File.NULL
        if instruction.opcode not in _ONLY_WAITING and not is_dummy:
            work.append(instruction._replace(scoreboard=Scoreboard()))
    return [step._replace(targets=tuple(places[target] for target in step.targets)) for step in work]


def compare_listings(primitive: RecordedPrimitive, counts: Counter[str]) -> Iterator[str]:
    """Each listing in a developer build's log must be one of the kernels that it launches."""
    arch = primitive.gpu.arch
    launched = [work_of(read_kernel(launch.elf, arch)) for launch in primitive.launches if launch.elf]
    for text in _LISTING.findall(primitive.log):
        lines = text.replace("[TRACE]", "").splitlines()
        listing = read_listing(lines, arch, name="listing", simd=8, registers=512, slm_bytes=0)
        agrees = work_of(listing) in launched
        counts["listings alike" if agrees else "listings unlike"] += 1
        if not agrees:
            yield f"a listing of {len(listing.instructions)} instructions is none of the kernels"


def primitives(library: Library, gpu: Gpu, count: int, seed: int) -> Iterator[RecordedPrimitive]:
    for problem in generate(seed, count, gpu=gpu):
        try:
            yield create_primitive(library, problem, gpu)
        except PrimitiveError:
            continue
    stop_processes()


def compare_binary(elf: bytes, arch: Arch, counts: Counter[str]) -> Iterator[str]:
    """Yields each disagreement."""
    started = process_time()
    kernel = read_kernel(elf, arch)
    decoded = process_time()
    violation = find_violation(kernel)
    counts["decoding, µs"] += round(1e6 * (decoded - started))
    counts["checking, µs"] += round(1e6 * (process_time() - decoded))
    counts.update(kernels=1, instructions=len(kernel.instructions))
    if violation:
        counts["violations"] += 1
        yield f"{kernel.name}: {violation}"
    if kernel.arch in PLATFORMS:
        try:
            differences = list(differences_from_iga(elf, kernel))
        except Refused as refusal:
            counts["refused by iga64"] += 1
            yield f"iga64 refuses {kernel.name}: {refusal}"
            return
        counts["like iga64" if not differences else "unlike iga64"] += 1
        yield from differences[:2]


@click.command()
@click.option("--problems", default=30, help="For each library and GPU.")
@click.option("--seed", default=0)
@click.argument("libraries", nargs=-1, required=True)
def main(problems: int, seed: int, libraries: tuple[str, ...]) -> None:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    seen: set[bytes] = set()
    for which in libraries:
        for gpu in GPUS.values():
            seed += 1
            for primitive in primitives(find_library(which), gpu, problems, seed):
                lines: list[str] = []
                for elf in {launch.elf for launch in primitive.launches if launch.elf} - seen:
                    seen.add(elf)
                    lines += compare_binary(elf, gpu.arch, counts[gpu.name])
                lines += compare_listings(primitive, counts[gpu.name])
                for line in lines:
                    print(f"{which} on {gpu.name}: {line}")
    counts["all"] = sum(counts.values(), Counter())
    columns = list(counts["all"])
    rows = [[name, *(row[column] for column in columns)] for name, row in counts.items()]
    print(tabulate(rows, ["GPU", *columns], "github"))


if __name__ == "__main__":
    main()
