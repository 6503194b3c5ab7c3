"""What the readers need to know about one kind of problem."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, TypeAlias, TypeVar

from gpujit.problem import Attributes, Problem
from harness.corpus.descriptor import Descriptor, Syntax
from harness.corpus.options import Choice, Parser, parse_choices

P = TypeVar("P", bound=Problem)
Values: TypeAlias = Mapping[str, Any]  # the meaning of one item of each option, by the option's name


class LoggedTensor(NamedTuple):
    """A memory descriptor in a verbose line, in the spelling of benchdnn's options."""

    type: str
    tag: str = "any"
    strides: str = ""
    lacking: str = ""  # what about it gpujit cannot describe


class Driver(ABC, Generic[P]):
    name: ClassVar[str]
    logged_as: ClassVar[tuple[str, ...]]  # the primitive's names in verbose output
    logged_tensors: ClassVar[tuple[str, ...]]  # those that every such line has, in the order of `--dt`
    implementations: ClassVar[tuple[str, ...]]  # oneDNN's names for its generators; v2 comes second
    syntax: ClassVar[Syntax]
    options: ClassVar[Mapping[str, Parser]]  # their comma lists multiply, outermost loop first

    @cached_property
    def defaults(self) -> dict[str, tuple[Choice, ...]]:
        return {name: self.choices(name, "") for name in self.options}

    def choices(self, option: str, text: str) -> tuple[Choice, ...]:
        return parse_choices(option, self.options[option], text)

    def overridden(self, values: Values) -> tuple[str, ...]:
        """The options that others have made void, and that a reproducer so leaves out."""
        return ()

    @abstractmethod
    def make(self, descriptor: Descriptor, values: Values, attrs: Attributes, v2: bool) -> P:
        """Raises `BadWord` if the options contradict each other."""

    @abstractmethod
    def spell(self, problem: P) -> tuple[dict[str, str], Descriptor]:
        """The inverse of `make`: the text of each option but the attributes, and the descriptor."""

    @abstractmethod
    def logged_options(
        self, tensors: Mapping[str, LoggedTensor], descriptor: Descriptor, foreign_blocks: bool
    ) -> dict[str, str]:
        """The options for the layouts and the bias of a verbose line. Raises `Unimplemented`.

        `foreign_blocks` says that blocked layouts were chosen for some other kernel than ours.
        """

    @abstractmethod
    def with_tags(self, problem: P, tags: Mapping[str, str]) -> P:
        """`tags` has one for each of the problem's tensors."""

    @abstractmethod
    def unsupported(self, problem: P) -> Iterator[str]:
        """Why oneDNN has no generated kernel for this well-formed problem, on any GPU."""

    @abstractmethod
    def invalid(self, problem: P) -> Iterator[str]:
        """Why oneDNN answers `invalid_arguments`."""
