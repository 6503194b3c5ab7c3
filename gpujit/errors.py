"""The ways in which a problem can fail to become a kernel. All of them can be pickled."""

from typing import Final

_MAX_QUOTED: Final = 200  # characters of IR in a message; one line can run to thousands


class Declined(Exception):
    """oneDNN's IR generator does not take this problem either: `SKIPPED`, with this reason."""


class Unimplemented(Exception):
    """oneDNN does this and we do not: `UNIMPLEMENTED`, with the name of what we lack."""


class BadConfig(Exception):
    """The requested tiling or override is malformed, or illegal for this problem."""


class OverBudget(BadConfig):
    """The kernel needs more registers or SLM than the GPU has."""


class BadEdit(Exception):
    """An edit of the pipeline cannot be made at the stage `label`."""

    def __init__(self, label: str, reason: str) -> None:
        super().__init__(label, reason)
        self.label = label
        self.reason = reason

    def __str__(self) -> str:
        return self.reason


class MissingStage(BadEdit):
    """An edit names a stage that this kernel does not go through, though another kernel may."""


class PassError(Exception):
    """The pass `name` met IR that it cannot handle. `where` is the first line of that IR."""

    def __init__(self, name: str, where: object, reason: str) -> None:
        self.name = name
        self.where = str(where).partition("\n")[0][:_MAX_QUOTED]
        self.reason = reason
        super().__init__(name, self.where, reason)

    def __str__(self) -> str:
        return f"{self.name}: {self.reason}: {self.where}"
