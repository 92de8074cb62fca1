"""Load `file.py:name` and `module:name` references."""

import importlib
import importlib.util
import re
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ecostudy.engine.plugins.directory_packages import get_directory_package, has_local_module
from ecostudy.engine.plugins.global_generators import seed_import
from ecostudy.errors import InputError, format_suggestion

Code = str | Callable[..., Any]


class PluginError(RuntimeError):
    """A programming error in a plug-in. It stops the run with its traceback."""


def is_numerical_error(error: Exception) -> bool:
    """Whether `error` is an arithmetic, linear algebra, math domain or non-finite input error."""
    domain_match = type(error) is ValueError and re.search(
        r"math domain error|expected a (positive|nonnegative) input|infs or NaNs", str(error)
    )
    return (
        isinstance(error, ArithmeticError)
        or type(error).__name__ == "LinAlgError"
        or bool(domain_match)
    )


def call_or_none[T](description: str, function: Callable[..., T], *arguments: Any) -> T | None:
    """Return `function(*arguments)`, or None if it raises a numerical error.

    Any other exception is raised as a `PluginError` that names the plug-in by `description`.
    """
    try:
        return function(*arguments)
    except Exception as error:
        if not is_numerical_error(error):
            raise PluginError(f"{description} failed") from error
        return None


def is_reference(text: str) -> bool:
    """Whether `text` has the form of a `file.py:name` or `module:name` reference."""
    return ":" in text


def resolve_reference(reference: str, config_directory: Path) -> str:
    """Check that `reference` loads, and return it with the path at which its file was found.

    The file is searched in the working directory, then in `config_directory`.
    """
    module_or_file, _, name = reference.rpartition(":")
    if (
        module_or_file.endswith(".py")
        and not Path(module_or_file).is_file()
        and (config_directory / module_or_file).is_file()
    ):
        reference = f"{config_directory / module_or_file}:{name}"
    load_code(reference)
    return reference


def load_code(code: Code) -> Any:
    """Import the object that the reference `code` names. A callable is returned unchanged."""
    if not isinstance(code, str):
        return code
    module_or_file, _, name = code.rpartition(":")
    path = find_source_file(code)
    try:
        module = _import_module(module_or_file, path)
    except Exception as error:
        raise PluginError(f"{module_or_file} failed while loading") from error
    if not hasattr(module, name):
        public_names = [key for key in vars(module) if not key.startswith("_")]
        raise InputError(
            f"{module_or_file} defines no '{name}'; {format_suggestion(name, public_names)}"
        )
    return getattr(module, name)


def _import_module(module_or_file: str, path: Path) -> ModuleType:
    """Import a plug-in file, a module in the working directory, or an installed module."""
    if module_or_file.endswith(".py"):
        return get_directory_package(path.parent).import_file(path)
    if _is_in_working_directory(module_or_file):
        return get_directory_package(Path.cwd()).import_module(module_or_file)
    if module_or_file in sys.modules or module_or_file.startswith("ecostudy."):
        return importlib.import_module(module_or_file)
    # Cached bytecode is validated by mtime in whole seconds, so it could hide a recent edit.
    previous, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with seed_import():
            return importlib.import_module(module_or_file)
    finally:
        sys.dont_write_bytecode = previous


def _is_in_working_directory(module: str) -> bool:
    return has_local_module(Path.cwd(), module.partition(".")[0])


def find_module_file(directory: Path, module: str) -> Path | None:
    """Find the dotted name `module` under `directory`. As in Python, a package takes precedence."""
    stem = directory.joinpath(*module.split("."))
    files = [stem / "__init__.py"]
    if module:
        files.append(stem.with_name(f"{stem.name}.py"))
    return next((file for file in files if file.is_file()), None)


def get_module_name(code: Code) -> str:
    """Return the name of the module, or the path of the file.py, that defines `code`."""
    if isinstance(code, str):
        return code.rpartition(":")[0]
    return getattr(code, "func", code).__module__  # unwraps a functools.partial


def is_built_in(code: Code) -> bool:
    """Whether `code` is defined in ecostudy itself."""
    return get_module_name(code).startswith("ecostudy.")


def find_source_file(code: Code) -> Path:
    """Return the file that defines `code`, without executing that file."""
    module_or_file = get_module_name(code)
    if not isinstance(code, str):
        return Path(sys.modules[module_or_file].__file__ or "").absolute()
    if module_or_file.endswith(".py"):
        if not Path(module_or_file).is_file():
            raise InputError(f"there is no file {module_or_file}")
        return Path(module_or_file).resolve()
    path = (
        find_module_file(Path.cwd(), module_or_file)
        if _is_in_working_directory(module_or_file)
        else _find_installed_file(module_or_file)
    )
    if path is None:
        raise InputError(
            f"there is no module '{module_or_file}'; write file.py:name or module:name"
        )
    return path


def _find_installed_file(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except ImportError, ValueError:
        return None
    return Path(spec.origin) if spec and spec.has_location and spec.origin else None
