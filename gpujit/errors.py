"""The ways in which a problem can fail to become a kernel."""


class Declined(Exception):
    """oneDNN's IR generator does not take this problem either: `SKIPPED`, with this reason."""


class Unimplemented(Exception):
    """oneDNN does this and we do not: `UNIMPLEMENTED`, with the name of what we lack."""


class BadConfig(Exception):
    """The requested tiling or override is malformed, or illegal for this problem."""


class OverBudget(BadConfig):
    """The kernel needs more registers or SLM than the GPU has."""


class PassError(Exception):
    """A pass met IR that it cannot handle."""

    def __init__(self, name: str, where: object, reason: str) -> None:
        super().__init__(f"{name}: {reason}: {str(where).partition(chr(10))[0][:200]}")
