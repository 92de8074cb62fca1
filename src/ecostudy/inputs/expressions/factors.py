"""The functions that make factors, and the contrast matrices that code them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
lazy from formulaic.transforms import ContrastsRegistry

from ecostudy.inputs.expressions.nodes import ExpressionError
from ecostudy.inputs.expressions.values import (
    LOGICAL_LEVELS,
    Contrast,
    Factor,
    FunctionContext,
    Level,
    Value,
    is_text,
    parse_logical,
    to_constant,
    to_elements,
    to_factor,
)
from ecostudy.inputs.parsing.cells import as_text
from ecostudy.typing import Array


def build_factor(context: FunctionContext, /, x: Value, levels: Value | None = None) -> Factor:
    """R's factor(). A value that `levels` omits is rejected, where R would make it NA."""
    factor = replace(to_factor(x), kind="factor")
    if "levels" in context.state:
        return factor.recode_levels(context.state["levels"])
    if levels is None:
        factor = factor.drop_unused_levels()
    else:
        listed_levels = [
            _match_level(factor, item) for item in to_constant(to_elements(levels), "levels")
        ]
        if len(set(map(as_text, listed_levels))) < len(listed_levels):
            raise ExpressionError("levels has a duplicate")
        factor = factor.recode_levels(tuple(listed_levels), "which its list of levels leaves out")
    context.state["levels"] = factor.levels
    return factor


def build_coded_factor(
    context: FunctionContext,
    /,
    x: Value,
    contrasts: Value | None = None,
    *,
    levels: Value | None = None,
) -> Factor:
    """C(): a factor with a choice of contrasts."""
    factor = build_factor(context, x, levels)
    if contrasts is None:
        return factor
    if not isinstance(contrasts, Contrast):
        raise ExpressionError("the second argument must be a contrast, such as contr.sum")
    return replace(factor, contrast=contrasts)


def relevel_factor(context: FunctionContext, /, x: Value, ref: Value) -> Factor:
    """As in R, `ref` is a level in quotes, or else its 1-based index among the levels."""
    is_factor = isinstance(x, Factor) and x.kind == "factor"
    factor = to_factor(x) if is_factor else build_factor(context, x)
    reference = to_constant(ref, "ref")
    if type(reference) is int and 1 <= reference <= len(factor.levels):
        index = reference - 1
    else:
        index = _find_level(factor, reference if isinstance(reference, str) else None, "ref")
    levels = factor.levels
    return factor.recode_levels((levels[index], *levels[:index], *levels[index + 1 :]))


def _match_level(factor: Factor, constant: Level) -> Level:
    """Return the level that `constant` spells, or else `constant`."""
    is_logical = set(factor.levels) <= {*LOGICAL_LEVELS, "T", "F"}
    for level in factor.levels:
        if as_text(level) == as_text(constant) or (
            is_logical and parse_logical(level) == parse_logical(constant)
        ):
            return level
    return constant


def _find_level(factor: Factor, constant: Level | None, parameter: str) -> int:
    """Return the index of the level `constant`, or raise an error that names `parameter`."""
    level = None if constant is None else _match_level(factor, constant)
    if level not in factor.levels:
        choices = ", ".join(repr(as_text(level)) for level in factor.levels)
        raise ExpressionError(f"{parameter} must be one of {choices}")
    return factor.levels.index(level)


def build_treatment_contrast(
    context: FunctionContext, level: Value | None = None, /, *, base: Value | None = None
) -> Contrast:
    """formulaic's contr.treatment(), which names the reference level."""
    if level is not None and (base is not None or not is_text(level)):
        # In R, the first argument is the number of levels.
        raise ExpressionError("name the reference level, as in contr.treatment(base='forest')")
    reference = base if level is None else level
    if reference is None:
        return Contrast()
    return Contrast(options={"base": to_constant(reference, "base")})


def define_contrast(name: str) -> Callable[..., Contrast]:
    def build_contrast(context: FunctionContext, /, **options: Value) -> Contrast:
        return Contrast(name, {key: to_constant(value, key) for key, value in options.items()})

    return build_contrast


def compute_contrast_matrix(factor: Factor) -> tuple[Array, list[str]]:
    """Return the (levels, levels - 1) coding of `factor`, and each column's label."""
    contrast, levels = factor.contrast, list(factor.levels)
    if contrast.name == "treatment":
        base_index = _find_level(factor, contrast.options.get("base", levels[0]), "base")
        del levels[base_index]
        matrix = np.delete(np.eye(len(factor.levels)), base_index, axis=1)
        return matrix, [f"[T.{level}]" for level in levels]
    try:
        coder = getattr(ContrastsRegistry, contrast.name)(**contrast.options)
        coding = coder.get_coding_matrix(levels)
    except TypeError, ValueError:
        raise ExpressionError(
            f"contr.{contrast.name} cannot take the arguments {contrast.options}"
        ) from None
    template = coder.get_factor_format(levels)
    return coding.to_numpy(float), [template.format(name="", field=key) for key in coding.columns]
