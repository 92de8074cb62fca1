"""The candidate formulas of one submodel: those passed, or the subsets of their terms."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

from ecostudy.errors import InputError
from ecostudy.inputs.expressions.nodes import Call, Chain, Node, Number
from ecostudy.interface import format_option
from ecostudy.occupancy.survey.data.survey import Survey
from ecostudy.occupancy.survey.formula.design import Design, build_survey_design
from ecostudy.occupancy.survey.formula.scaling import Scaling, scale_design
from ecostudy.occupancy.survey.formula.submodel_formula import SubmodelFormula
from ecostudy.occupancy.survey.formula.terms import Term

MAX_MODELS = 20_000


@dataclass(frozen=True)
class TermSubset:
    """A subset of a formula's terms, by index. It retains the intercept and offsets."""

    full_formula: SubmodelFormula
    term_indices: tuple[int, ...]

    @cached_property
    def formula(self) -> SubmodelFormula:
        full_formula = self.full_formula
        if len(self.term_indices) == len(full_formula.terms):
            return full_formula
        terms = [":".join(item.text for item in full_formula.terms[i]) for i in self.term_indices]
        text = " + ".join([*terms, *(offset.text for offset in full_formula.offsets)]) or "1"
        return replace(full_formula, text=text if full_formula.has_intercept else f"{text} - 1")

    @property
    def key(self) -> Hashable:
        """A key that is equal for equivalent formulas, such as a*b and b + a + a:b."""
        full_formula = self.full_formula
        terms = frozenset(full_formula.term_sets[index] for index in self.term_indices)
        return (
            full_formula.has_intercept,
            terms,
            frozenset(offset.argument for offset in full_formula.offsets),
        )


@dataclass(frozen=True)
class CandidateFormula:
    """A formula as a subset of a design's columns, so that many candidates share one design."""

    formula: SubmodelFormula
    design: Design
    column_indices: list[int]

    @cached_property
    def scaling(self) -> Scaling:
        return scale_design(
            replace(self.design, matrix=self.design.matrix[:, self.column_indices]), False
        )


def build_model_limit_error() -> InputError:
    return InputError(
        f"the formulas give more than {MAX_MODELS:,} models, which is the limit; omit terms, or"
        f" fit them all in one model with {format_option('penalty', 'cv')}"
    )


def list_distinct_subsets(
    formulas: Sequence[SubmodelFormula], expands_subsets: bool
) -> list[TermSubset]:
    """List `formulas`, or with `expands_subsets` their term subsets, without duplicates."""
    subsets_by_key: dict[Hashable, TermSubset] = {}
    for formula in formulas:
        unexpanded = [TermSubset(formula, tuple(range(len(formula.terms))))]
        for subset in _enumerate_subsets(formula) if expands_subsets else unexpanded:
            subsets_by_key.setdefault(subset.key, subset)
    return list(subsets_by_key.values())


def iterate_candidates(subsets: Sequence[TermSubset], survey: Survey) -> Iterator[CandidateFormula]:
    """Yield a candidate for each subset, sharing the full formula's design where possible."""
    designs: dict[SubmodelFormula, Design] = {}
    is_coding_invariant = cache(_is_coding_invariant)
    for subset in subsets:
        shares_design = is_coding_invariant(subset.full_formula)
        source = subset.full_formula if shares_design else subset.formula
        if source not in designs:
            designs[source] = build_survey_design(source, survey)
        design = designs[source]
        if shares_design:
            columns = [
                0,
                *(column for index in subset.term_indices for column in design.term_columns[index]),
            ]
        else:
            columns = list(range(len(design.terms)))
        yield CandidateFormula(subset.formula, design, columns)


def _enumerate_subsets(formula: SubmodelFormula) -> list[TermSubset]:
    """List the subsets that obey marginality for products and powers, smallest first."""
    powers = [_count_term_powers(term) for term in formula.terms]
    indices = range(len(powers))
    index_sets: list[frozenset[int]] = [frozenset()]
    for index in sorted(indices, key=lambda index: powers[index].total()):
        required = {other for other in indices if powers[other] < powers[index]}
        index_sets += [index_set | {index} for index_set in index_sets if required <= index_set]
        if len(index_sets) > MAX_MODELS:
            raise build_model_limit_error()
    subsets = [
        tuple(sorted(index_set)) for index_set in index_sets if index_set or formula.has_intercept
    ]
    return [TermSubset(formula, subset) for subset in sorted(subsets, key=lambda s: (len(s), s))]


def _count_term_powers(term: Term) -> Counter[Node]:
    """x:z and I(x * z) are both {x: 1, z: 1}, and I((x / 10)^2) is {x: 2}."""
    return sum((_count_powers(expression.tree) for expression in term), Counter())


def _count_powers(node: Node) -> Counter[Node]:
    match node:
        case Number():
            return Counter()
        case Call(function="I", arguments=[argument]):
            return _count_powers(argument)
        case Chain():
            powers = _count_powers(node.first)
            for count, step in enumerate(node.steps, 1):
                match step:
                    case "*", operand:
                        powers += _count_powers(operand)
                    case "^", Number(value=exponent) if exponent > 0 and exponent.is_integer():
                        powers = Counter({key: n * int(exponent) for key, n in powers.items()})
                    case "/", Number():
                        pass
                    case _:
                        powers = Counter([replace(node, steps=node.steps[:count])])
            return powers
    return Counter([node])


def _is_coding_invariant(formula: SubmodelFormula) -> bool:
    """Whether each subset of `formula` codes its factors as `formula` does.

    With the intercept and every lower-order term, each factor is always coded by contrasts.
    """
    terms = {frozenset(), *formula.term_sets}
    return formula.has_intercept and all(term - {item} in terms for term in terms for item in term)
