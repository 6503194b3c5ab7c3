"""A second implementation of the kernel generator of oneDNN for Intel GPUs, and a simulator."""

from typing import Final

ONEDNN_VERSION: Final = "3.13.1"  # the release whose generator we follow
