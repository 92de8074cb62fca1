"""Read YAML 1.2 with limits on size and depth, and record the line number of every key."""

import io
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode
from ruamel.yaml.error import MarkedYAMLError, YAMLError

from ecostudy.errors import InputError

MAX_BYTES = 200_000
MAX_VALUE_COUNT = 100_000  # after expanding aliases
MAX_DEPTH = 20

KeyPath = tuple[Any, ...]  # mapping keys and list indices, from the root
ConfigProblem = tuple[KeyPath, str]  # the key and its error message


class YamlDocument(NamedTuple):
    """Parsed YAML, with the 1-based line number of each key."""

    data: Any
    lines: dict[KeyPath, int]
    problems: list[ConfigProblem]  # duplicate keys


def read_yaml(path: Path) -> YamlDocument:
    """Parse the config at `path`. Raise `InputError` if it is invalid, empty or too large."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        hint = "; `ecostudy init DIR` writes one" if isinstance(error, FileNotFoundError) else ""
        raise InputError(f"cannot read the config {path}: {error.strerror}{hint}") from None
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES:,} bytes; write long lists as ranges")
    yaml = YAML(typ="safe", pure=True)
    yaml.allow_duplicate_keys, yaml.max_depth = True, MAX_DEPTH
    try:
        with warnings.catch_warnings(action="ignore"):
            root = yaml.compose(content)
            if root is None:
                raise InputError(f"{path} is empty; `ecostudy init DIR` writes a config to edit")
            lines, problems = _scan_nodes(path, root)
            return YamlDocument(yaml.constructor.construct_document(root), lines, problems)
    except MarkedYAMLError as error:
        location = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        cause = error.problem.strip().splitlines()[0]
        if error.context and error.context_mark:
            cause += f" ({error.context}, from line {error.context_mark.line + 1})"
        raise InputError(f"{path}{location}: not valid YAML: {cause}") from None
    except InputError:
        raise
    except (YAMLError, ValueError) as error:
        raise InputError(f"{path}: not valid YAML in UTF-8: {str(error).splitlines()[0]}") from None


def format_yaml(data: Any) -> str:
    """Serialise `data` as YAML, preserving the order of keys."""
    yaml, buffer = YAML(typ="safe", pure=True), io.StringIO()
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.dump(data, buffer)
    return buffer.getvalue()


def _scan_nodes(path: Path, root: Any) -> tuple[dict[KeyPath, int], list[ConfigProblem]]:
    """Return the line number of each key, and an error for each duplicate key.

    The limits are checked on the node graph, before any value is constructed, because aliases can
    expand to billions of values.
    """
    lines: dict[KeyPath, int] = {}
    problems: list[ConfigProblem] = []
    stack: list[tuple[KeyPath, Any]] = [((), root)]
    value_count = 0
    while stack:
        key_path, node = stack.pop()
        if value_count > MAX_VALUE_COUNT or len(key_path) > MAX_DEPTH:
            raise InputError(
                f"{path}, line {node.start_mark.line + 1}: with its aliases expanded, the config"
                f" exceeds the limit of {MAX_VALUE_COUNT:,} values or {MAX_DEPTH} levels"
            )
        children: list[tuple[Any, Any, Any]] = []
        if isinstance(node, SequenceNode):
            children = [(index, item, item) for index, item in enumerate(node.value)]
        elif isinstance(node, MappingNode):
            children = [(key.value, key, item) for key, item in node.value]
        value_count += len(children)
        seen_keys = set()
        for child_key, start_node, item in children:
            line = start_node.start_mark.line + 1
            if not isinstance(child_key, int) and not isinstance(start_node, ScalarNode):
                raise InputError(f"{path}, line {line}: a key must be a single word or number")
            if child_key in seen_keys:
                problems.append(((*key_path, child_key), f"this key is repeated on line {line}"))
            else:
                seen_keys.add(child_key)
                lines.setdefault((*key_path, child_key), line)
            stack.append(((*key_path, child_key), item))
    return lines, problems
