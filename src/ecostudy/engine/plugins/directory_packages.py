"""Import each plug-in directory as a separate package, so that module names cannot collide.

Python caches one module for each name. A plug-in's `import helper` is therefore redirected to
`<package of its directory>.helper`, which modifies neither `sys.path` nor `sys.modules["helper"]`.
"""

import builtins
import hashlib
import importlib
import importlib.util
import sys
from collections.abc import Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType

from ecostudy.engine.plugins.global_generators import seed_import

_packages: dict[str, DirectoryPackage] = {}  # by name, oldest first
_data_versions: dict[Path, tuple[int, int]] = {}  # modification time and size


def has_local_module(directory: Path, name: str) -> bool:
    """Whether the top-level module `name` should be imported from `directory`."""
    if name in sys.stdlib_module_names or name == "ecostudy" or not name:
        return False
    if (directory / f"{name}.py").is_file() or (directory / name / "__init__.py").is_file():
        return True
    if not (directory / name).is_dir():
        return False
    # As in Python, an installed module takes precedence over a directory without __init__.py.
    installed = importlib.util.find_spec(name)
    return installed is None or not installed.has_location


def find_module_directory(name: str, directory: Path) -> Path | None:
    """Return the directory from which a plug-in in `directory` imports the module `name`.

    That is `directory`, the working directory, or None for an installed module.
    """
    if has_local_module(directory, name):
        return directory
    if has_local_module(Path.cwd(), name):
        return Path.cwd()
    return None


def strip_package_prefix(module: str) -> str:
    """Return the name of `module` without the synthetic package of its directory."""
    top_level_name, _, relative_name = module.partition(".")
    return relative_name if top_level_name in _packages else module


class DirectoryPackage:
    """A synthetic package of one directory's modules, with each one's source at import time."""

    def __init__(self, directory: Path, name: str) -> None:
        self.directory, self.name = directory, name
        self.sources: dict[Path, bytes] = {}
        self.is_expired = False
        self.builtins = {**vars(builtins), "__import__": self._redirect_import}
        self._providers: dict[str, DirectoryPackage | None] = {}
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(directory)]
        sys.modules[name] = importlib.util.module_from_spec(spec)

    def is_current(self) -> bool:
        """Whether it has not expired, and no file imported by it or from its providers changed."""
        providers = {self, *filter(None, self._providers.values())}
        sources = [item for package in providers for item in package.sources.items()]
        return not self.is_expired and all(
            path.is_file() and path.read_bytes() == source for path, source in sources
        )

    def import_module(self, name: str) -> ModuleType:
        return importlib.import_module(f"{self.name}.{name}")

    def import_file(self, path: Path) -> ModuleType:
        """Import the file `path`, whose name need not be a valid module name (`model.v2.py`)."""
        name = f"{self.name}.{path.stem.replace('.', '-')}"
        if name not in sys.modules:
            loader = _Loader(name, path, self)
            # typeshed still requires `load_module`, which Python 3.15 removed from loaders.
            spec = importlib.util.spec_from_file_location(name, path, loader=loader)  # type: ignore[arg-type]
            assert spec is not None
            sys.modules[name] = importlib.util.module_from_spec(spec)
            try:
                loader.exec_module(sys.modules[name])
            except BaseException:
                del sys.modules[name]
                raise
        return sys.modules[name]

    def _redirect_import(
        self,
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] = (),
        level: int = 0,
    ) -> ModuleType:
        """The `__import__` of this package's modules, which prefers local modules."""
        top_level_name = name.partition(".")[0]
        provider = None if level else self._find_provider(top_level_name)
        if provider is None:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{provider.name}.{name}", globals, locals, fromlist)
        return module if fromlist else provider.import_module(top_level_name)

    def _find_provider(self, name: str) -> DirectoryPackage | None:
        """Return the package that provides the top-level module `name`; None if it is installed."""
        if name not in self._providers:
            module_directory = find_module_directory(name, self.directory)
            if module_directory == self.directory:
                self._providers[name] = self
            else:
                self._providers[name] = (
                    get_directory_package(module_directory) if module_directory else None
                )
        return self._providers[name]


def get_directory_package(directory: Path) -> DirectoryPackage:
    """Return the package of `directory`: a new one if a file was edited since its import.

    Files may be edited while a process lives on, as in a notebook.
    """
    versions = [package for package in _packages.values() if package.directory == directory]
    if versions and versions[-1].is_current():
        return versions[-1]
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    importlib.invalidate_caches()
    name = f"plugins_{hashlib.sha256(bytes(directory)).hexdigest()[:12]}_{len(versions)}"
    _packages[name] = DirectoryPackage(directory, name)
    return _packages[name]


def expire_modules(data_files: Iterable[str]) -> None:
    """Expire all packages if one of `data_files`, which plug-ins may read on import, changed."""
    for path in (Path(name).absolute() for name in data_files if Path(name).is_file()):
        version = path.stat().st_mtime_ns, path.stat().st_size
        if _data_versions.get(path) != version:
            _data_versions[path] = version
            for package in _packages.values():
                package.is_expired = True


class _Loader(SourceFileLoader):
    """Compiles a module from source, and runs it with seeded generators and redirected imports."""

    def __init__(self, name: str, path: Path, package: DirectoryPackage) -> None:
        super().__init__(name, str(path))
        self._package = package

    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode is validated by mtime in whole seconds, so it could hide a recent edit.
        source = self._package.sources[Path(self.path)] = Path(self.path).read_bytes()
        return compile(source, self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = self._package.builtins
        with seed_import():
            super().exec_module(module)


class _Finder:
    """A meta path finder that gives the modules of directory packages a `_Loader`."""

    @staticmethod
    def find_spec(
        fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        package = _packages.get(fullname.partition(".")[0])
        if package is None:
            return None
        spec = PathFinder.find_spec(fullname, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(fullname, Path(spec.loader.path), package)
        return spec
