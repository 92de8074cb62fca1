"""A precedence-climbing parser for R expressions, with the precedence of R's `?Syntax`."""

import math
import re
from typing import NamedTuple

from ecostudy.inputs.expressions.nodes import (
    Boolean,
    Call,
    Chain,
    ExpressionError,
    Name,
    Node,
    Number,
    String,
    Unary,
)

MAX_LENGTH = 10_000  # characters
MAX_DEPTH = 50

_NAME = r"(?:[^\W\d²]|\.(?!\d))(?:[^\W²]|[.\u0300-\u036f])*"
_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{_NAME})
    |(?P<quoted_name>`[^`]+`)
    |(?P<string>'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")
    |(?P<symbol>%[\w*/]*%|\*\*|//|&&|\|\||<-|[<>=!]=|\S)""",
    re.VERBOSE,
)
_COMPARISON_PRECEDENCE = 5
_BINARY_PRECEDENCE = {
    "~": 1,
    "|": 2,
    "&": 3,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), _COMPARISON_PRECEDENCE),
    **dict.fromkeys(("+", "-"), 6),
    **dict.fromkeys(("*", "/", "//", "%"), 7),
    **dict.fromkeys(("%%", "%/%", "%in%"), 8),
    ":": 9,
    **dict.fromkeys(("^", "**"), 11),
}
_UNARY_PRECEDENCE = {"!": 4, "+": 10, "-": 10}
_PYTHON_OPERATORS = {"**": "^", "//": "%/%", "%": "%%"}
_BOOLEANS = {"TRUE": True, "True": True, "FALSE": False, "False": False, "NA": None}
_NUMBERS = {"pi": math.pi, "Inf": math.inf, "np.pi": math.pi, "np.e": math.e, "np.inf": math.inf}
_CONTRAST = re.compile(r"contr\.(treatment|sum|helmert|poly|SAS|diff)")
_DATA_PARAMETERS = ("x", "test", "yes", "no")  # here T and F are columns, as they are elsewhere
_METHOD = re.compile(r"(?!np\.|contr\.)(.+)(\.(?:mean|median|std|var|min|max|sum))")
_HINTS = {
    **dict.fromkeys(("&&", "and"), "write & to combine conditions"),
    **dict.fromkeys(("||", "or"), "write | to combine conditions"),
    "=": "write == to compare",
    "<-": "it is R's assignment; write a comparison with a space, as a < -1",
    "$": "name the column alone, without its table",
    **dict.fromkeys("'\"`", "the quotation is not closed"),
}


class _Token(NamedTuple):
    kind: str
    text: str
    start: int
    end: int


def parse_tree(text: str, pi_is_a_column: bool = False) -> Node:
    """Parse `text`. Function names are not checked here."""
    if len(text) > MAX_LENGTH:
        raise ExpressionError(f"it has {len(text):,} characters; the limit is {MAX_LENGTH:,}")
    parser = _Parser(text, pi_is_a_column)
    tree = parser.parse_operations()
    parser.expect_token("")
    return tree


class _Parser:
    """A cursor over the tokens of one expression. The final token has the empty string as text."""

    def __init__(self, text: str, pi_is_a_column: bool) -> None:
        self._text = text
        self._pi_is_a_column = pi_is_a_column
        self._tokens = [
            _Token(str(match.lastgroup), match[0], *match.span()) for match in _TOKEN.finditer(text)
        ]
        self._tokens.append(_Token("end", "", len(text), len(text)))
        self._index = 0
        self._depth = 0

    @property
    def _token(self) -> _Token:
        return self._tokens[self._index]

    def _accept_token(self, text: str) -> bool:
        """Consume the current token if it equals `text`, and return whether it did."""
        is_match = self._token.text == text
        self._index += is_match
        return is_match

    def expect_token(self, text: str) -> None:
        if not self._accept_token(text):
            raise self._build_syntax_error(repr(text))

    def _build_syntax_error(self, expected: str) -> ExpressionError:
        token = self._token
        if token.kind == "end":
            return ExpressionError(f"it ends where {expected} is expected")
        hint = _HINTS.get(token.text, "a name with spaces or symbols goes in backticks")
        if token.text in _BINARY_PRECEDENCE or token.text in "()[]{},":
            hint = "check the operators and brackets"
        return ExpressionError(f"unexpected {token.text!r} at character {token.start + 1}; {hint}")

    def _get_text_from(self, start: int) -> str:
        """Return the source text from the offset `start` to the end of the last consumed token."""
        return self._text[start : self._tokens[self._index - 1].end]

    def parse_operations(self, min_precedence: int = 0) -> Node:
        """Parse an operand and the following operators of at least `min_precedence`."""
        if self._depth > MAX_DEPTH:
            raise ExpressionError(f"it is nested more than {MAX_DEPTH} deep, which is the limit")
        self._depth += 1
        start = self._token.start
        first = self._parse_operand()
        steps: list[tuple[str, Node]] = []
        while (precedence := _BINARY_PRECEDENCE.get(self._token.text, -1)) >= min_precedence:
            if steps and precedence == _BINARY_PRECEDENCE[steps[-1][0]] == _COMPARISON_PRECEDENCE:
                raise ExpressionError("comparisons cannot be chained; write a < x & x < b")
            operator = _PYTHON_OPERATORS.get(self._token.text, self._token.text)
            self._index += 1
            is_left_associative = operator != "^"
            steps.append((operator, self.parse_operations(precedence + is_left_associative)))
        self._depth -= 1
        return Chain(self._get_text_from(start), first, tuple(steps)) if steps else first

    def _parse_operand(self) -> Node:
        """Parse a unary operation, or a primary expression with an optional ² suffix."""
        token = self._token
        if token.text in _UNARY_PRECEDENCE:
            self._index += 1
            operand = self.parse_operations(_UNARY_PRECEDENCE[token.text])
            return Unary(self._get_text_from(token.start), token.text, operand)
        node = self._parse_primary()
        if self._accept_token("²"):
            text = self._get_text_from(token.start)
            return Call(text, "I", (Chain(text, node, (("^", Number("2", 2.0)),)),))
        return node

    def _parse_primary(self) -> Node:
        """Parse a literal, a name, a call or an expression in brackets."""
        token = self._token
        if token.kind == "end" or (token.kind == "symbol" and token.text not in "([{"):
            raise self._build_syntax_error("a name or a number")
        self._index += 1
        match token.kind, token.text:
            case "number", text:
                return Number(text, float(text.removesuffix("L")))
            case "string", text:
                return String(text, re.sub(r"""\\(['"\\])""", r"\1", text[1:-1]))
            case "quoted_name", text:
                return Name(text, text[1:-1])
            case "name", _:
                return self._parse_name(token)
            case _, "[":
                return self._parse_call("c", token.start, "]")
            case _, "{":
                return self._parse_call("I", token.start, "}")
        node = self.parse_operations()
        self.expect_token(")")
        return node

    def _parse_name(self, token: _Token) -> Node:
        """Parse the call, constant or column reference that starts with the consumed `token`."""
        name = token.text
        if self._accept_token("("):
            call = self._parse_call(name, token.start, ")")
            match call.children, _METHOD.fullmatch(name):
                case (), re.Match() as method:
                    return Call(call.text, method[2], (Name(method[1], method[1]),))
                case (String(value=column),), _ if name == "Q":  # formulaic's quoted name
                    return Name(call.text, column)
            return call
        if name == ".":
            raise ExpressionError("name each covariate; '.' for all of them is not supported")
        if name in _BOOLEANS:
            return Boolean(name, _BOOLEANS[name])
        if name in _NUMBERS and not (name == "pi" and self._pi_is_a_column):
            return Number(name, _NUMBERS[name])
        return Call(name, name) if _CONTRAST.fullmatch(name) else Name(name, name)

    def _parse_call(self, function: str, start: int, closing_bracket: str) -> Call:
        """Parse the arguments of `function`, up to and including `closing_bracket`."""
        arguments: list[Node] = []
        keywords: dict[str, Node] = {}
        while not self._accept_token(closing_bracket):
            if (arguments or keywords) and not self._accept_token(","):
                raise self._build_syntax_error(repr(closing_bracket))
            if self._token.kind != "name" or self._tokens[self._index + 1].text != "=":
                arguments.append(self.parse_operations())
                continue
            keyword = self._token.text
            if keyword in keywords:
                raise ExpressionError(f"{function}() is given {keyword} twice")
            self._index += 2
            value = self.parse_operations()
            if value.text in ("T", "F") and keyword not in _DATA_PARAMETERS:
                value = Boolean(value.text, value.text == "T")
            keywords[keyword] = value
        return Call(self._get_text_from(start), function, tuple(arguments), tuple(keywords.items()))
