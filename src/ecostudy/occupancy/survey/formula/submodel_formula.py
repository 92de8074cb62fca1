"""The formula of the occupancy or the detection submodel."""

import re
from dataclasses import dataclass
from functools import cached_property

from ecostudy.errors import InputError
from ecostudy.inputs.expressions import Expression, ExpressionError
from ecostudy.inputs.expressions.parser import parse_tree
from ecostudy.occupancy.survey.formula.terms import ExpandedFormula, Offset, Term, expand_formula

_MAX_QUOTED_LENGTH = 200  # characters of a formula that a message repeats


@dataclass(frozen=True)
class SubmodelFormula:
    """The right-hand side of an R formula, for one submodel."""

    submodel: str
    text: str
    has_pi_column: bool = False

    @cached_property
    def expanded(self) -> ExpandedFormula:
        # A space replaces any leading ~, so that messages count characters as they were typed.
        text = re.sub(r"^(\s*)~", r"\1 ", self.text)
        try:
            expanded = expand_formula(parse_tree(text.rstrip() or "1", self.has_pi_column))
        except ExpressionError as error:
            raise self.build_error(str(error)) from None
        if not expanded.terms and not expanded.has_intercept:
            raise self.build_error(
                "it leaves nothing to estimate; keep the intercept, or add a term"
            )
        return expanded

    @property
    def has_intercept(self) -> bool:
        return self.expanded.has_intercept

    @property
    def terms(self) -> list[Term]:
        """All but the intercept and the offsets."""
        return self.expanded.terms

    @cached_property
    def term_sets(self) -> list[frozenset[Expression]]:
        """The variables of each term, without their order."""
        return [frozenset(term) for term in self.terms]

    @property
    def offsets(self) -> list[Offset]:
        return self.expanded.offsets

    @property
    def label(self) -> str:
        """The text without a leading ~ or repeated whitespace, for a table."""
        return " ".join(self.text.strip().removeprefix("~").split()) or "1"

    @cached_property
    def _expressions(self) -> list[Expression]:
        return [*self.expanded.variables, *(offset.argument for offset in self.offsets)]

    @cached_property
    def variables(self) -> list[str]:
        """The columns used."""
        names = (name for expression in self._expressions for name in expression.variables)
        return list(dict.fromkeys(names))

    @cached_property
    def categorical(self) -> set[str]:
        """The columns that are declared to be factors."""
        return {name for expression in self._expressions for name in expression.factor_variables}

    @property
    def dates(self) -> set[str]:
        """The columns that have to be dates."""
        return {name for expression in self._expressions for name in expression.date_variables}

    @cached_property
    def dependent_term(self) -> str | None:
        """A term whose value in one row depends on the other rows, so that new rows have none."""
        texts = (item.text for item in self._expressions if item.depends_on_other_rows)
        return next(texts, None)

    def build_error(self, message: str) -> InputError:
        """Build an error that quotes the formula before `message`."""
        quoted = self.text[:_MAX_QUOTED_LENGTH] + "…" * (len(self.text) > _MAX_QUOTED_LENGTH)
        return InputError(f"the {self.submodel} formula {quoted!r}: {message}")
