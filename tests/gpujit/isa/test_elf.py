"""Kernels from the ELF files of the real oneDNN."""

import shutil
from contextlib import suppress
from functools import cache
from random import Random

import pytest

from benchmarks.decoder_agreement import differences_from_iga
from gpujit.errors import Unimplemented
from gpujit.hw import GPUS, Arch
from gpujit.isa.checks import Rule, find_violation
from gpujit.isa.elf import read_kernel, read_sections
from gpujit.isa.kernel import ArgumentKind, BadMachineCode
from harness.corpus.reader import parse_problem
from harness.onednn import create_primitive
from tests.support.onednn import real_library

PROBLEM = "--conv --dt=f16 --attr-post-ops=logistic mb2ic32ih6oc32kh3ph1"


@cache
def binary(gpu, problem=PROBLEM, release="3.13"):
    return create_primitive(real_library(release), parse_problem(problem), GPUS[gpu]).launches[-1].elf


@pytest.mark.parametrize(
    ("gpu", "entry", "inline_bytes"), [("xelp", 0, 64), ("xehpg", 13, 32), ("xe2", 13, 0), ("xe3p", 14, 64)]
)
def test_a_real_kernel_is_whole_and_keeps_the_rules(gpu, entry, inline_bytes):
    kernel = read_kernel(binary(gpu), GPUS[gpu].arch)
    assert (kernel.name, kernel.entry, kernel.inline_bytes) == ("gen_conv", entry, inline_bytes)
    pointers = [(a.index, a.offset) for a in kernel.arguments if a.kind is ArgumentKind.POINTER]
    assert pointers == [(0, 32), (1, 40), (2, 48), (3, 56)]
    assert find_violation(kernel) is None


@pytest.mark.skipif(not shutil.which("iga64"), reason="needs iga64, from Debian's libigc-tools")
@pytest.mark.parametrize("gpu", ["xelp", "xehpg", "xe2"])
def test_intels_disassembler_agrees(gpu):
    elf = binary(gpu)
    assert list(differences_from_iga(elf, read_kernel(elf, GPUS[gpu].arch))) == []


def test_the_region_that_gpus_computed_wrongly_is_found_only_where_it_was():
    problem = "--conv --stag=abcd --dtag=abcd mb1ic1ih22oc1oh11kh8sh2ph3"
    assert find_violation(read_kernel(binary("xe2", problem), Arch.XE2)) is None
    assert find_violation(read_kernel(binary("xe2", problem, "3.9"), Arch.XE2)).rule is Rule.REGION


def test_what_is_no_elf_file_is_refused():
    with pytest.raises(BadMachineCode, match="not a 64-bit ELF file"):
        read_kernel(bytes(64), Arch.XE2)
    with pytest.raises(BadMachineCode, match="cut short"):
        read_kernel(b"\x7fELF\x02\x01", Arch.XE2)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"grf_count", b"grf_cxunt", ".ze_info lacks 'grf_count'"),
        (b"simd_size: 16", b"simd_size: 1x", ".ze_info is malformed"),
        (b".ze_info", b".ze_infx", "no .ze_info"),
        (b".text.gen_conv", b".text.gen_conx", "no code for gen_conv"),
    ],
)
def test_damage_is_named(old, new, message):
    with pytest.raises(BadMachineCode, match=message):
        read_kernel(binary("xe2").replace(old, new), Arch.XE2)


def test_any_damage_is_read_and_checked_or_refused():
    elf, random = binary("xe2"), Random(0)
    with pytest.raises(BadMachineCode, match="ends inside section"):
        read_kernel(elf[: read_sections(elf)[".text.gen_conv"].stop - 1], Arch.XE2)
    violations = []
    for _ in range(150):
        damaged = bytearray(elf)
        damaged[random.randrange(len(elf))] = random.randrange(256)
        with suppress(BadMachineCode, Unimplemented):
            violations.append(find_violation(read_kernel(bytes(damaged), Arch.XE2)))
    assert any(violations)
