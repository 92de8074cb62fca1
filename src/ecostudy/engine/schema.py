"""Generate the config's JSON Schema and reference tables from its pydantic models."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from ecostudy.engine.design.config import RunConfig, find_study
from ecostudy.engine.design.kinds import KINDS


def build_json_schema() -> dict[str, Any]:
    """Return the JSON Schema of a config file, with one alternative for each kind of study."""
    models = {kind: find_study(kind).config_model for kind in KINDS}
    references, schema = models_json_schema([(model, "validation") for model in models.values()])
    built_in_schemas = [
        {**references[model, "validation"], "properties": {"kind": {"const": kind}}}
        for kind, model in models.items()
    ]
    plugin_schema = {
        "type": "object",
        "properties": {"kind": {"type": "string", "pattern": ":"}},
        "required": ["kind"],
    }
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **RunConfig.model_json_schema(),
        **schema,
    }
    schema["properties"]["studies"]["additionalProperties"] = {
        "anyOf": [*built_in_schemas, plugin_schema]
    }
    return schema


def _format_model_table(title: str, model: type[BaseModel]) -> str:
    """Format the fields of `model` as a Markdown table under the heading `title`.

    If a field's description ends in " Default: ...", that text replaces its default value.
    """
    lines = [f"### {title}", "", "| Key | Default | Range | Meaning |", "|---|---|---|---|"]
    operators = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    for key, field_schema in model.model_json_schema()["properties"].items():
        description, _, default_text = field_schema["description"].partition(" Default: ")
        default = default_text.rstrip(".") if "default" in field_schema else "required"
        if not default and field_schema["default"] is not None:
            default = f"`{json.dumps(field_schema['default'])}`".replace('"', "")
        type_schema = field_schema.get("anyOf", [field_schema])[0]
        limits = [
            f"{operator} {type_schema[name]:,.19g}"
            for name, operator in operators.items()
            if name in type_schema
        ]
        allowed = ", ".join(type_schema.get("enum", limits))
        if key == "grid":
            default = "the paper’s"
        lines.append(f"| `{key}` | {default} | {allowed} | {description} |")
    return "\n".join(lines)


def format_reference_tables() -> str:
    """Return the Markdown tables of every config key and factor of the built-in studies."""
    tables = [_format_model_table("Top level", RunConfig)]
    for kind in KINDS:
        study = find_study(kind)
        tables.append(_format_model_table(f"A study of `kind: {kind}`", study.config_model))
        if study.setting:
            tables.append(_format_model_table(f"Factors in the `grid` of `{kind}`", study.setting))
        for key, model in study.config.entries.items():
            tables.append(_format_model_table(f"An entry of `{key}`", model))
    return "\n\n".join(tables)
