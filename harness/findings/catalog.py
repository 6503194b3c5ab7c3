"""Reads files of findings: gpujit's own in `data/`, and users'. They are TOML, and never code."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Callable, Collection, Mapping
from dataclasses import MISSING, fields
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any, Final, NoReturn

from gpujit.hw import DEVICES
from gpujit.problem import Primitive
from gpujit.repairs import Repair
from harness.corpus.words import COMPUTED_TYPES
from harness.errors import InputError, Span
from harness.files import open_log
from harness.findings.model import FIRST_USER_NUMBER, FORMAT_VERSION, Finding, Reproducer, Rule
from harness.findings.patches import PATCHES
from harness.trials.traits import TRAITS, is_trait

BUNDLED: Final = Path(__file__).parent / "data"
_MAX_BYTES: Final = 1 << 20
_TYPES: Final[Mapping[str, tuple[str, Callable[[Any], bool]]]] = {
    "str": ("a string", lambda value: isinstance(value, str)),
    "int": ("a whole number", lambda value: type(value) is int),
    "bool": ("true or false", lambda value: isinstance(value, bool)),
    "tuple[str, ...]": (
        "a list of strings",
        lambda value: isinstance(value, list) and all(isinstance(item, str) and item for item in value),
    ),
}
_PROOFS: Final = "repair, patch, stage, passes_without, declined or harmless"


@cache
def load_findings(own: tuple[Path, ...] = ()) -> tuple[Finding, ...]:
    """The listed findings by number, then those of the user's files. Raises `InputError`."""
    findings: dict[int, Finding] = {}
    for path in sorted(BUNDLED.glob("*.toml")):
        _File(path, least_number=1).add_to(findings)
    for path in dict.fromkeys(own):
        _File(path, FIRST_USER_NUMBER).add_to(findings)
    return tuple(findings[number] for number in sorted(findings))


class _File:
    def __init__(self, path: Path, least_number: int) -> None:
        self.path, self.least_number = path, least_number
        with open_log(path) as stream:
            text = stream.read(_MAX_BYTES + 1)
        self.lines = text.split("\n")
        self.line = 1  # of the table that is being read
        if len(text) > _MAX_BYTES:
            self._refuse("a file of findings may hold at most 1 MiB")
        try:
            self.document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            place = re.search(r"at line (\d+)", str(error))  # only Python 3.14 has a field for it
            self.line = int(place[1]) if place else len(self.lines)
            self._refuse(f"this is not TOML: {error}")

    def add_to(self, findings: dict[int, Finding]) -> None:
        document = self.document
        if document.get("format") != FORMAT_VERSION:
            self._refuse(f"expected `format = {FORMAT_VERSION}` at the top; a later one needs a newer gpujit")
        self._check_keys(document, ("format", "section", "finding"))
        for table in self._tables(document, "finding"):
            start = self._enter("finding")
            rules = tuple(self._rule(rule) for rule in self._tables(table, "rule"))
            self.line = start
            reproducers = tuple(self._reproducer(each) for each in self._tables(table, "reproducer"))
            self.line = start
            plain = {key: value for key, value in table.items() if key not in ("rule", "reproducer")}
            plain.setdefault("section", document.get("section", ""))
            finding = Finding(**self._values(Finding, plain), rules=rules, reproducers=reproducers)
            self._check_finding(finding, findings)
            findings[finding.number] = finding

    def _check_finding(self, finding: Finding, taken: Collection[int]) -> None:
        if finding.number < self.least_number:
            self._refuse(f"number your findings from {self.least_number}: the rest are gpujit's", "number")
        if finding.number in taken:
            self._refuse(f"there is a finding {finding.number} already", "number")
        if not finding.rules:
            self._refuse("a finding needs a [[finding.rule]]")
        if finding.fixed_in and not re.fullmatch(r"\d+(\.\d+)*", finding.fixed_in):
            self._refuse("expected a release such as 3.12", "fixed_in")

    def _rule(self, table: dict[str, Any]) -> Rule:
        self._enter("finding.rule")
        rule = Rule(**self._values(Rule, table))
        self._check_names("primitives", rule.primitives, list(Primitive))
        self._check_names("gpus", rule.gpus, DEVICES)
        self._check_names("repair", [rule.repair] if rule.repair else [], list(Repair))
        self._check_names("patch", [rule.patch] if rule.patch else [], PATCHES)
        self._check_names("types", rule.types, (*COMPUTED_TYPES, "f4_e2m1"))
        for key, traits in (("needs", rule.needs), ("passes_without", rule.passes_without)):
            self._check_names(key, [trait for trait in traits if not is_trait(trait)], TRAITS)
        if not rule.kinds:
            self._refuse("a rule needs at least one kind of failure", "kinds")
        if not rule.has_proof:
            self._refuse(f"conditions alone would accept any other fault on these shapes: add {_PROOFS}")
        return rule

    def _reproducer(self, table: dict[str, Any]) -> Reproducer:
        self._enter("finding.reproducer")
        return Reproducer(**self._values(Reproducer, table))

    def _tables(self, parent: dict[str, Any], key: str) -> list[dict[str, Any]]:
        tables = parent.get(key, [])
        if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
            self._refuse(f"each {key} is a table under a header in double brackets", key)
        return tables

    def _values(self, model: type, table: dict[str, Any]) -> dict[str, Any]:
        """The table's values, checked against those fields of `model` that are not tables themselves."""
        specs = {spec.name: spec for spec in fields(model) if spec.type in _TYPES}
        self._check_keys(table, specs)
        for key, spec in specs.items():
            wanted, is_valid = _TYPES[str(spec.type)]
            if key not in table and spec.default is MISSING:
                self._refuse(f"`{key}` is missing")
            if key in table and not is_valid(table[key]):
                self._refuse(f"`{key}` must be {wanted}", key)
        return {key: tuple(value) if isinstance(value, list) else value for key, value in table.items()}

    def _check_keys(self, table: dict[str, Any], allowed: Collection[str]) -> None:
        for key in table:
            if key not in allowed:
                self._refuse(f"unknown key `{key}`", key, _choices(key, allowed))

    def _check_names(self, key: str, names: Collection[str], allowed: Collection[str]) -> None:
        for name in names:
            if name not in allowed:
                self._refuse(f"`{key}` cannot hold '{name}'", key, _choices(name, allowed))

    def _enter(self, header: str) -> int:
        """Moves on to the next table with this header. tomllib keeps no line numbers."""
        self.line = self._find(rf"\[\[\s*{re.escape(header)}\s*\]\]")
        return self.line

    def _find(self, pattern: str) -> int:
        later = enumerate(self.lines[self.line :], self.line + 1)
        return next((number for number, text in later if re.match(rf"\s*{pattern}", text)), self.line)

    def _refuse(self, cause: str, key: str = "", hint: str = "") -> NoReturn:
        line = self._find(rf"{re.escape(key)}\s*=") if key else self.line
        raise InputError(Span(self.path, line, self.lines[line - 1]), cause, hint) from None


def _choices(name: str, allowed: Collection[str]) -> str:
    if close := get_close_matches(name, allowed, n=1):
        return f"did you mean '{close[0]}'?"
    return f"choose from {', '.join(allowed)}"
