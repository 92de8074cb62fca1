"""Enumerate, parse and name the candidate models of a census."""

import itertools
from collections.abc import Iterator, Sequence
from operator import attrgetter
from typing import NamedTuple

from ecostudy.errors import InputError, format_suggestion
from ecostudy.interface import format_option
from ecostudy.population.census.data.variables import split_outside_parentheses
from ecostudy.population.model.linear.family import (
    INTERCEPT,
    GrowthTerm,
    format_lagged_density,
    format_term_name,
)
from ecostudy.population.model.nonlinear.curves import CURVES

MAX_CANDIDATES = 50_000
MAX_CURVES = 2_000  # leave-one-out refits each curve once per transition
DENSITIES = ("N", "lnN")
LOCAL = "local"
NONLINEAR_FAMILIES = (*CURVES, LOCAL)
_get_density = attrgetter("density")
FORMS = ("linear", "one intercept", "two intercepts")


class CensusCandidate(NamedTuple):
    """A set of terms and its threshold form.

    In a nonlinear candidate, the first term's `density` is the name of the family.
    """

    terms: tuple[GrowthTerm, ...]
    form: str = FORMS[0]  # one of `FORMS`

    @property
    def nonlinear_family(self) -> str:
        """One of `NONLINEAR_FAMILIES`, or "" for a linear candidate."""
        first = self.terms[0].density if self.terms else ""
        return first if first in NONLINEAR_FAMILIES else ""

    @property
    def name(self) -> str:
        if self.nonlinear_family == LOCAL:  # the single local candidate uses every covariate
            return LOCAL
        formula = " + ".join(map(format_term_name, self.terms)) or "constant"
        return formula if self.form == FORMS[0] else f"{formula} | threshold, {self.form}"

    @property
    def is_density_dependent(self) -> bool:
        return any(map(_get_density, self.terms))

    @property
    def has_density_terms(self) -> bool:
        """Whether there is a density term to test. The density-dependent local model has none."""
        return self.is_density_dependent and self.nonlinear_family != LOCAL

    @property
    def densities(self) -> frozenset[str]:
        """The distinct density variables in the terms, such as N and N[t-1]."""
        return frozenset(term.density for term in self.terms if term.density)

    @property
    def is_delayed(self) -> bool:
        """Whether the candidate can use the counts of earlier years."""
        return bool(self.densities - {*DENSITIES, *CURVES})

    @property
    def without_density(self) -> CensusCandidate:
        """The nested candidate that omits every density term."""
        terms = tuple(term for term in self.terms if not term.density)
        return CensusCandidate(terms, self.form if terms or self.form != FORMS[1] else FORMS[0])

    @property
    def columns(self) -> tuple[GrowthTerm, ...]:
        """The columns of the design matrix: the intercept and terms, split by any regimes."""
        if self.form == FORMS[0]:
            return (INTERCEPT, *self.terms)
        shared_terms = (INTERCEPT,) if self.form == FORMS[1] else ()
        regime_terms = self.terms if shared_terms else (INTERCEPT, *self.terms)
        return (
            *shared_terms,
            *(term._replace(regime=regime) for term in regime_terms for regime in ("low", "high")),
        )


def enumerate_term_sets(
    covariates: Sequence[str],
    max_terms: int | None,
    *,
    interactions: bool,
    marginality: bool,
    form_count: int,
) -> list[tuple[GrowthTerm, ...]]:
    """List the sets of up to `max_terms` terms that do not mix N with ln N, smallest first.

    Under `marginality` a product requires both of its main effects. Without them, a fit would
    change with the covariate's zero point or the count's unit. Each set counts as `form_count`
    candidates towards `MAX_CANDIDATES`.
    """
    main_effects = [GrowthTerm(covariate=name) for name in covariates]
    max_size = 1 + len(main_effects) * (1 + interactions)
    max_size = max_size if max_terms is None else min(max_size, max_terms)

    def generate_sets(size: int, density: str) -> Iterator[tuple[GrowthTerm, ...]]:
        if not marginality:
            products = [GrowthTerm(density, name) for name in covariates if interactions]
            yield from itertools.combinations([GrowthTerm(density), *main_effects, *products], size)
            return
        for main_effect_count in range(size - 1, -1, -1):
            if size - 1 - main_effect_count > main_effect_count * interactions:
                break
            for effects in itertools.combinations(main_effects, main_effect_count):
                products = [term._replace(density=density) for term in effects]
                for product_subset in itertools.combinations(
                    products, size - 1 - main_effect_count
                ):
                    yield GrowthTerm(density), *effects, *product_subset
        yield from itertools.combinations(main_effects, size)

    unique_sets: dict[tuple[GrowthTerm, ...], None] = {}
    for size in range(max_size + 1):
        for terms in itertools.chain(*(generate_sets(size, density) for density in DENSITIES)):
            unique_sets[terms] = None
            _check_candidate_count(len(unique_sets) * form_count, MAX_CANDIDATES, "candidates")
    return list(unique_sets)


def _check_candidate_count(candidate_count: int, limit: int, description: str) -> None:
    """Raise `InputError` if `candidate_count` exceeds `limit`."""
    if candidate_count > limit:
        raise InputError(
            f"these covariates exceed the limit of {limit:,} {description}; use fewer,"
            f" {format_option('max_terms')} or {format_option('interactions', False)}"
        )


def list_density_names(delay: int) -> list[str]:
    """List the names of N and lnN at each delay from 0 to `delay`."""
    return [
        format_lagged_density(density, years) for years in range(delay + 1) for density in DENSITIES
    ]


def add_delayed_terms(
    term_sets: Sequence[tuple[GrowthTerm, ...]], delay: int, max_terms: int | None, form_count: int
) -> list[tuple[GrowthTerm, ...]]:
    """Add, for each set with one of N and lnN, sets with its values 1 to k years earlier.

    k runs from 1 to `delay`. Sets with more than `max_terms` terms are omitted.
    """
    if not delay:
        return list(term_sets)
    unique_sets = {frozenset(terms): terms for terms in term_sets}
    for year_count, terms in itertools.product(range(1, delay + 1), term_sets):
        densities = CensusCandidate(terms).densities
        is_within_limit = max_terms is None or len(terms) + year_count <= max_terms
        if is_within_limit and len(densities) == 1 and (density := min(densities)) in DENSITIES:
            delayed_terms = [
                GrowthTerm(format_lagged_density(density, lag)) for lag in range(1, year_count + 1)
            ]
            insertion_index = int(terms[0] == GrowthTerm(density))
            extended = (*terms[:insertion_index], *delayed_terms, *terms[insertion_index:])
            unique_sets.setdefault(frozenset(extended), extended)
            _check_candidate_count(len(unique_sets) * form_count, MAX_CANDIDATES, "candidates")
    return list(unique_sets.values())


def add_nonlinear_terms(
    term_sets: Sequence[tuple[GrowthTerm, ...]], covariates: Sequence[str]
) -> list[tuple[GrowthTerm, ...]]:
    """Add `local`, and each curve alone and with each covariate set that accompanies a density."""
    covariate_sets: dict[frozenset[GrowthTerm], tuple[GrowthTerm, ...]] = {frozenset(): ()}
    for candidate in map(CensusCandidate, term_sets):
        if candidate.is_density_dependent:
            terms = candidate.without_density.terms
            covariate_sets.setdefault(frozenset(terms), terms)
    _check_candidate_count(len(covariate_sets) * len(CURVES), MAX_CURVES, "nonlinear candidates")
    curves = [(GrowthTerm(name), *terms) for terms in covariate_sets.values() for name in CURVES]
    return deduplicate_term_sets([*term_sets, *curves, _build_local_terms(covariates)])


def deduplicate_term_sets(
    term_sets: Sequence[tuple[GrowthTerm, ...]],
) -> list[tuple[GrowthTerm, ...]]:
    """Remove the sets that differ from another only in the order of their terms."""
    return list({frozenset(terms): terms for terms in term_sets}.values())


def _build_local_terms(covariates: Sequence[str]) -> tuple[GrowthTerm, ...]:
    return GrowthTerm(LOCAL), *(GrowthTerm(covariate=name) for name in covariates)


def parse_terms(formula: str, covariates: Sequence[str], delay: int) -> tuple[GrowthTerm, ...]:
    """Parse a `formula` such as `snow + N:snow` or `hassell + snow`. `constant` has no terms."""
    terms_by_name = {name: GrowthTerm(name) for name in NONLINEAR_FAMILIES}
    factors = itertools.product(["", *list_density_names(delay)], ["", *covariates])
    for term in itertools.starmap(GrowthTerm, factors):
        terms_by_name[term.name] = terms_by_name[":".join(filter(None, term[1::-1]))] = term
    texts = [
        ":".join(split_outside_parentheses(text, ":"))
        for text in split_outside_parentheses(formula, "+")
    ]
    texts = [text for text in texts if text not in ("1", "constant", "Intercept")]
    for text in texts:
        if text not in terms_by_name or not text:
            hint = format_suggestion(text, filter(None, terms_by_name))
            if "[t-" in text:
                hint = (
                    "a count K years earlier is N[t-K] or lnN[t-K], and needs"
                    f" {format_option('delay')} of at least K; {hint}"
                )
            raise InputError(f"{formula!r}: {text!r} is not a term; {hint}")
    terms = tuple(dict.fromkeys(terms_by_name[text] for text in texts))
    family = next((term for term in terms if term.density in NONLINEAR_FAMILIES), None)
    if family is None:
        return terms
    other_terms = [term for term in terms if term != family]
    if family.density == LOCAL:
        if other_terms:
            raise InputError(f"{formula!r}: local uses every covariate, so name it alone")
        return _build_local_terms(covariates)
    if any(term.density for term in other_terms):
        raise InputError(f"{formula!r}: only covariates can be added to {family.density}")
    return family, *other_terms


def select_forms(has_threshold: bool, marginality: bool) -> tuple[str, ...]:
    """Return the `FORMS` in which to fit each term set.

    `marginality` excludes the form with one intercept. That form makes the regimes' lines meet at a
    covariate's zero, so its fit depends on the zero point.
    """
    if not has_threshold:
        return FORMS[:1]
    return (FORMS[0], FORMS[2]) if marginality else FORMS


def build_candidates(
    term_sets: Sequence[tuple[GrowthTerm, ...]], forms: Sequence[str]
) -> list[CensusCandidate]:
    """Combine `term_sets` with `forms`. Nonlinear candidates have no threshold forms."""
    candidates = list(map(CensusCandidate, term_sets))
    for form in forms[1:]:
        # Without terms, one shared intercept duplicates the linear form.
        candidates += [
            CensusCandidate(terms, form)
            for terms in term_sets
            if (terms or form != FORMS[1]) and not CensusCandidate(terms).nonlinear_family
        ]
    return candidates
