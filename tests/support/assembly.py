"""Small kernels written in assembly."""

from dataclasses import replace

from gpujit.hw import Arch
from gpujit.isa.listing import read_listing

PROLOGUE = "L90:\nL91:\n"  # the labels of a thread's entry points
END = "\n(W) send.gtwy (8|M0) null r0 null:0 0x0 0x2000010 {$15,EOT}"


def listed(text, arch=Arch.XE2, registers=128):
    lines = (PROLOGUE + text.strip() + END).splitlines()
    return read_listing(lines, arch, name="test", simd=16, registers=registers, slm_bytes=0)


def assembled(text, arch=Arch.XE2, registers=128):
    """As if it had come from a binary."""
    return replace(listed(text, arch, registers), statements=())
