"""Digest the syntax trees of code and its imports, ignoring docstrings, comments and layout."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ecostudy.engine.plugins.directory_packages import find_module_directory, strip_package_prefix
from ecostudy.engine.plugins.loading import (
    Code,
    find_module_file,
    find_source_file,
    get_module_name,
)

PACKAGE_DIRECTORY = Path(__file__).parents[2]
_LIBRARY_DIRECTORIES = ("site-packages", "dist-packages")


class SyntaxSummary(NamedTuple):
    """The digest of one file's syntax tree, and the modules and data files that it refers to."""

    digest: str
    imports: list[tuple[int, str]]  # the number of leading dots, and the dotted name
    data_files: list[str]  # data files that it names by `with_name`


# Keyed by the SHA-256 of a file. The saved plan includes it, so that jobs need not parse again.
SYNTAX_CACHE: dict[str, SyntaxSummary] = {}


def compute_code_digest(*codes: Code) -> str:
    """Digest the files that define `codes`, and their transitive local imports.

    An import is local if it resolves within ecostudy, a plug-in's directory or package, or the
    working directory.
    """
    stack = [(find_source_file(code), _find_root_directory(code)) for code in codes]
    visited: set[tuple[Path, Path]] = set()
    entries = set()
    find_file = cache(find_module_file)  # most modules are imported many times
    while stack:
        path, root = stack.pop()
        if (path, root) not in visited:
            visited.add((path, root))
            syntax = _summarise_file(path)
            entries.add(f"{path.relative_to(root).as_posix()} {syntax.digest}")
            stack += _find_dependencies(path, root, syntax, find_file)
    return hashlib.sha256("\n".join(sorted(entries)).encode()).hexdigest()[:16]


def _find_root_directory(code: Code) -> Path:
    """Return the directory that contains the top-level module or package of `code`."""
    path, module = find_source_file(code), get_module_name(code)
    if module.endswith(".py"):
        return path.parent
    depth = strip_package_prefix(module).count(".")
    return path.parents[depth + 1 if path.stem == "__init__" else depth]


def _find_dependencies(
    path: Path, root: Path, syntax: SyntaxSummary, find_file: Callable[[Path, str], Path | None]
) -> Iterator[tuple[Path, Path]]:
    """Yield (file, root directory) for each direct local dependency of the file `path`."""
    relative_parts, is_in_ecostudy, ecostudy_root = (
        path.relative_to(root).parts,
        path.is_relative_to(PACKAGE_DIRECTORY),
        PACKAGE_DIRECTORY.parent,
    )
    modules = [(root, relative_parts[:-1])]
    for level, name in syntax.imports:
        parts = tuple(filter(None, name.split(".")))
        if level:
            modules.append((root, (*relative_parts[:-level], *parts)))
        elif parts[0] == "ecostudy":
            modules.append((ecostudy_root, parts))
        elif is_in_ecostudy or root.name in _LIBRARY_DIRECTORIES:
            if parts[0] == relative_parts[0]:  # other packages in `root` are third-party libraries
                modules.append((root, parts))
        elif directory := find_module_directory(parts[0], root):
            modules.append((directory, parts))
    for directory, parts in modules:
        if parts[-1:] == ("*",):  # __all__ may name any of the package's modules
            yield from ((file, directory) for file in directory.joinpath(*parts[:-1]).glob("*.py"))
        # Importing a.b.c runs a and a.b too. ecostudy/__init__.py only re-exports, so skip it.
        min_depth = 2 if parts[:1] == ("ecostudy",) else 1
        for depth in range(min_depth, len(parts) + 1):
            if file := find_file(directory, ".".join(parts[:depth])):
                yield file, directory
                if file.stem != "__init__":  # the remaining parts are attributes of this module
                    break
    if is_in_ecostudy:
        data_files = map(path.with_name, syntax.data_files)
        yield from ((file, root) for file in data_files if file.is_file())


def _summarise_file(path: Path) -> SyntaxSummary:
    """Return the cached summary of a Python file. Any other file is digested as bytes."""
    content = path.read_bytes()
    key = hashlib.sha256(content).hexdigest()
    if path.suffix != ".py":
        return SyntaxSummary(key, [], [])
    if key not in SYNTAX_CACHE:
        try:
            SYNTAX_CACHE[key] = _summarise_tree(ast.parse(content))
        except SyntaxError:  # Python reports it, if the file is ever imported
            return SyntaxSummary(key, [], [])
    return SYNTAX_CACHE[key]


def _summarise_tree(tree: ast.Module) -> SyntaxSummary:
    """Remove the docstrings from `tree`, digest it, and collect its imports and data files."""
    imports: list[tuple[int, str]] = []
    attributes, data_files = set(), []
    has_package_import = False  # whether an `import ecostudy…` statement binds the package
    for node in ast.walk(tree):
        match node:
            case ast.Module() | ast.ClassDef() | ast.FunctionDef() | ast.AsyncFunctionDef():
                if ast.get_docstring(node, clean=False) is not None:
                    del node.body[0]
            case ast.Import():
                imports += [(0, alias.name) for alias in node.names]
                has_package_import |= any(
                    alias.name.partition(".")[0] == "ecostudy" for alias in node.names
                )
            case ast.ImportFrom():
                imports += [
                    (node.level, f"{node.module or ''}.{alias.name}") for alias in node.names
                ]
            case ast.Attribute():
                attributes.add(node.attr)
            case ast.Call(func=ast.Attribute(attr="with_name"), args=[ast.Constant(str(name))]):
                data_files.append(name)
    # Following all of the package's re-exports would make a plug-in depend on all of ecostudy.
    for name, module in _read_public_modules().items():
        is_imported = not {(0, f"ecostudy.{name}"), (0, "ecostudy.*")}.isdisjoint(imports)
        if is_imported or (has_package_import and name in attributes):
            imports.append((0, module))
    return SyntaxSummary(hashlib.sha256(ast.dump(tree).encode()).hexdigest(), imports, data_files)


@cache
def _read_public_modules() -> dict[str, str]:
    """Map each name that `ecostudy/__init__.py` re-exports to the module that defines it."""
    tree = ast.parse((PACKAGE_DIRECTORY / "__init__.py").read_bytes())
    return {
        alias.name: node.module
        for node in tree.body
        if isinstance(node, ast.ImportFrom) and node.module
        for alias in node.names
    }
