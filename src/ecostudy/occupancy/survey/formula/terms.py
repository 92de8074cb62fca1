"""Expand the operators of an R formula into its terms, by the rules of R's `terms()`."""

from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

from ecostudy.inputs.expressions import Expression, ExpressionError
from ecostudy.inputs.expressions.nodes import Call, Chain, Name, Node, Number, Unary

MAX_TERMS = 200

type Term = tuple[Expression, ...]  # the variables that it multiplies, in the order typed
type _Terms = dict[int, tuple[int, ...]]  # bit set of variable indices → those indices in order

_TERM_OPERATORS = ("+", "-", "*", ":", "/", "%in%", "^")
_MISPLACED_OFFSET = "add each offset as a term of its own: x + offset(log(effort))"
_MISPLACED_CONDITION = "write a condition inside I(), as I(a > 0 & b > 0)"


class Offset(NamedTuple):
    text: str  # the whole call, as typed
    argument: Expression


class ExpandedFormula(NamedTuple):
    has_intercept: bool
    terms: list[Term]  # in the order typed, without the intercept
    offsets: list[Offset]
    variables: list[Expression]  # of `terms`, in order of first appearance in the formula


def expand_formula(tree: Node) -> ExpandedFormula:
    """Expand `tree`, and stop as soon as any part of it exceeds `MAX_TERMS`."""
    expander = _Expander()
    expanded = expander.expand_node(tree, is_added=True)
    nodes = list(expander.variable_indices)
    if stray := expander.subtracted - expander.added:
        raise ExpressionError(f"it subtracts {nodes[min(stray)].text}, which it never adds")
    offset_indices = {index for index, node in enumerate(nodes) if _is_offset(node)}
    used_indices = sorted({*chain(*expanded.values())} - offset_indices)
    variables = {index: Expression(nodes[index]) for index in used_indices}
    terms = [indices for indices in expanded.values() if offset_indices.isdisjoint(indices)]
    return ExpandedFormula(
        expander.has_intercept,
        [tuple(variables[index] for index in indices) for indices in terms],
        [_convert_offset(nodes[index]) for index in sorted(offset_indices)],
        list(variables.values()),
    )


def _is_offset(node: Node) -> bool:
    return isinstance(node, Call) and node.function == "offset"


def _convert_offset(node: Node) -> Offset:
    if len(node.children) != 1:
        raise ExpressionError("offset() takes one column of numbers, as in offset(log(effort))")
    return Offset(node.text, Expression(node.children[0]))


class _Expander:
    def __init__(self) -> None:
        self.has_intercept = True
        self.variable_indices: dict[Node, int] = {}
        self.added: set[int] = set()
        self.subtracted: set[int] = set()
        self._offset_bits = 0

    def expand_node(self, node: Node, is_added: bool) -> _Terms:
        """`is_added` is False under an odd number of minus signs."""
        match node:
            case Number(value=0 | 1):
                self.has_intercept = bool(node.value) == is_added
                return {}
            case Unary(operator="+"):
                return self.expand_node(node.operand, is_added)
            case Unary(operator="-"):
                return self._subtract_terms({}, self.expand_node(node.operand, not is_added))
            case Unary():
                raise ExpressionError(_MISPLACED_CONDITION)
            case Chain():
                return self._expand_chain(node, is_added)
            case Call(function="c"):
                raise ExpressionError("match a list of values inside I(), as I(x %in% c(1, 2))")
            case Name() | Call():
                index = self.variable_indices.setdefault(node, len(self.variable_indices))
                (self.added if is_added else self.subtracted).add(index)
                self._offset_bits |= _is_offset(node) << index
                return {1 << index: (index,)}
        raise ExpressionError(
            f"{node.text} is a constant, not a term; write arithmetic inside I(), as I(x / 100),"
            " and an unusual column name in backticks"
        )

    def _expand_chain(self, node: Chain, is_added: bool) -> _Terms:
        _check_operators(node)
        terms = self.expand_node(node.first, is_added)
        for operator, operand in node.steps:
            if operator == "+":
                terms = _join_terms(terms, self.expand_node(operand, is_added))
            elif operator == "-":
                terms = self._subtract_terms(terms, self.expand_node(operand, not is_added))
            elif operator == "^":
                terms = _raise_terms(self._check_operand(terms, operator), operand)
            else:
                left = self._check_operand(terms, operator)
                right = self._check_operand(self.expand_node(operand, is_added), operator)
                terms = _multiply_terms(operator, left, right)
        return terms

    def _subtract_terms(self, left: _Terms, right: _Terms) -> _Terms:
        if any(bits & self._offset_bits for bits in right):
            raise ExpressionError(_MISPLACED_OFFSET)
        return {bits: indices for bits, indices in left.items() if bits not in right}

    def _check_operand(self, terms: _Terms, operator: str) -> _Terms:
        """Reject the operands for which R would silently drop terms."""
        if not terms:
            raise ExpressionError(
                f"{operator} is applied to 0, 1 or a negated term; write arithmetic inside I()"
            )
        if any(bits & self._offset_bits for bits in terms):
            raise ExpressionError(_MISPLACED_OFFSET)
        return terms


def _check_operators(node: Chain) -> None:
    operators = [operator for operator, _ in node.steps if operator not in _TERM_OPERATORS]
    if "~" in operators:
        raise ExpressionError("give only the right-hand side, such as 'elev + forest'")
    if operators == ["|"]:
        raise ExpressionError(
            "random effects are not supported; C(group) gives each its own intercept, and a"
            " condition goes inside I()"
        )
    if operators and operators[0] in ("%%", "%/%"):
        raise ExpressionError(f"write arithmetic inside I(), as I(x {operators[0]} 2)")
    if operators:
        raise ExpressionError(_MISPLACED_CONDITION)


def _check_term_count(terms: _Terms) -> _Terms:
    if len(terms) > MAX_TERMS:
        raise ExpressionError(
            f"it expands to more than {MAX_TERMS} terms, which is the limit; * adds every"
            " interaction, whereas + adds none and (a + b + c)^2 only those of pairs"
        )
    return terms


def _join_terms(*parts: _Terms) -> _Terms:
    joined: _Terms = {}
    for part in parts:
        for bits, indices in part.items():
            joined.setdefault(bits, indices)
    return _check_term_count(joined)


def _merge_indices(terms: Iterable[tuple[int, ...]]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(chain(*terms)))


def _merge_terms(terms: _Terms) -> _Terms:
    """Return the one term that has every variable of `terms`."""
    indices = _merge_indices(terms.values())
    return {sum(1 << index for index in indices): indices}


def _interact_terms(left: _Terms, right: _Terms) -> _Terms:
    products: _Terms = {}
    for left_bits, left_indices in left.items():
        for right_bits, right_indices in right.items():
            if (bits := left_bits | right_bits) not in products:
                products[bits] = _merge_indices([left_indices, right_indices])
        _check_term_count(products)
    return products


def _multiply_terms(operator: str, left: _Terms, right: _Terms) -> _Terms:
    match operator:
        case "*":
            return _join_terms(left, right, _interact_terms(left, right))
        case "/":
            return _join_terms(left, _interact_terms(_merge_terms(left), right))
        case "%in%":
            return _interact_terms(left, _merge_terms(right))
    return _interact_terms(left, right)


def _raise_terms(base: _Terms, exponent: Node) -> _Terms:
    if len(base) == 1:
        raise ExpressionError("a bare power means interactions; write a square as I(x^2)")
    if not isinstance(exponent, Number) or exponent.value < 2 or not exponent.value.is_integer():
        raise ExpressionError(
            f"the power of a sum of terms must be an integer from 2, not {exponent.text}"
        )
    terms = base
    for _ in range(min(int(exponent.value), len(base)) - 1):
        previous_count, terms = len(terms), _interact_terms(base, terms)
        if len(terms) == previous_count:  # no higher power adds a term
            break
    return terms
