"""Users' own classes, named by dotted path: a fingerprint of their source, and importing what was fingerprinted."""

import ast
import hashlib
import importlib
import importlib.util
import sys
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from milpipe.errors import InputError
from milpipe.keys import digest

_IMPORTED: dict[str, str] = {}  # module name → hash of the file as this process last imported it
_IMPORTING = Lock()


class _Source(NamedTuple):
    file: Path
    text: str
    whole: bool


@dataclass(frozen=True)
class UserCode:
    """The classes at `paths`, looked for in the folder `root` first.

    `fingerprint` covers each class, whatever it uses of its module, and the user's other modules that those import.
    Comments, layout and unrelated classes are not part of it. An installed package counts as a whole.
    """

    paths: tuple[str, ...]
    root: Path
    fingerprint: str
    modules: tuple[tuple[str, Path], ...]

    @classmethod
    def find(cls, paths: tuple[str, ...], root: Path) -> "UserCode":
        parts: list[object] = []
        modules: dict[str, Path] = {}
        for path in paths:
            module, _, name = path.rpartition(".")
            spec = _find(module, root)
            if spec is None or not name:
                raise InputError(f"Cannot load {path!r}: there is no module {module!r} in {root} or any package.")
            sources: dict[str, _Source] = {}
            _collect(module, root, name, sources)
            parts.append({module: source.text for module, source in sources.items()} or _package_digest(module, root))
            modules |= {module: source.file for module, source in sources.items()}
        return cls(paths, root, digest(parts), tuple(modules.items()))

    def activate(self) -> None:
        """Make the next import give the fingerprinted source, even in a process that imported an older one."""
        with _IMPORTING:
            sys.path[:] = [str(self.root), *(entry for entry in sys.path if entry != str(self.root))]
            if self.modules and UserCode.find(self.paths, self.root).fingerprint != self.fingerprint:
                raise InputError(f"The source of {self.paths[0]} changed while the study was running. Run it again.")
            current = {module: hashlib.sha256(file.read_bytes()).hexdigest() for module, file in self.modules}
            if current.items() <= _IMPORTED.items():
                return
            stale = {name.partition(".")[0] for name in current}
            for name in list(sys.modules):
                if name.partition(".")[0] in stale:
                    del sys.modules[name]
            for _, file in self.modules:  # bytecode is trusted by size and the second of the last change alone
                bytecode = Path(importlib.util.cache_from_source(str(file)))
                if bytecode.exists() and bytecode.stat().st_mtime < file.stat().st_mtime:
                    bytecode.unlink(missing_ok=True)
            importlib.invalidate_caches()
            _IMPORTED.update(current)


def _find(module: str, root: Path) -> ModuleSpec | None:
    """Locate a module without running it or its parents."""
    top, *rest = module.split(".")
    if not all(part.isidentifier() for part in (top, *rest)) or top == "__main__":
        return None
    PathFinder.invalidate_caches()
    beside = None if top in sys.stdlib_module_names else PathFinder.find_spec(top, [str(root)])
    spec = beside if beside and beside.origin else importlib.util.find_spec(top) or beside
    for part in rest:
        if spec is None or not spec.submodule_search_locations:
            return None
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
    return spec


def _is_own(spec: ModuleSpec) -> bool:
    """Whether this is Python source that the user edits, as opposed to an installed package."""
    file = Path(spec.origin or "")
    installed = {"site-packages", "dist-packages"} & set(file.parts) or file.is_relative_to(
        sysconfig.get_path("stdlib")
    )
    return file.suffix == ".py" and not installed and not file.is_relative_to(Path(__file__).parents[1])


def _package_digest(module: str, root: Path) -> str:
    spec = _find(module.partition(".")[0], root)
    assert spec is not None
    folders = spec.submodule_search_locations
    files = sorted(file for folder in folders for file in Path(folder).rglob("*.py")) if folders else [spec.origin]
    return digest(
        [hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in files if file and Path(file).is_file()]
    )


def _collect(module: str, root: Path, entry: str | None, sources: dict[str, _Source]) -> None:
    """Add a module and what it imports. With an `entry`, only the part of it that this class needs."""
    whole = module in sources and sources[module].whole
    spec = None if whole or module.partition(".")[0] == "milpipe" else _find(module, root)
    if spec is None or not _is_own(spec):
        return
    file = Path(str(spec.origin))
    try:
        tree = ast.parse(file.read_bytes(), str(file))
    except (SyntaxError, ValueError) as error:
        raise InputError(f"Cannot load {file}: {error}") from error
    used = _statements_behind(entry, tree) if entry else tree.body
    sources[module] = _Source(file, "\n".join(map(ast.unparse, used)), whole=entry is None)
    package = module if spec.submodule_search_locations else module.rpartition(".")[0]
    for name in [module.rpartition(".")[0], *_imports(used, package)]:
        _collect(name, root, None, sources)


def _statements_behind(entry: str, tree: ast.Module) -> list[ast.stmt]:
    """The module less the top-level classes and functions that `entry` cannot reach."""
    definitions = [node for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    optional = [node for node in definitions if not node.decorator_list]  # a decorator may register its definition
    while True:
        used = [node for node in tree.body if node not in optional]
        names = {entry} | {getattr(part, "id", getattr(part, "attr", "")) for node in used for part in ast.walk(node)}
        if names & {"globals", "modules"}:  # anything can be reached through these
            return tree.body
        if not any(node.name in names for node in optional):
            return used
        optional = [node for node in optional if node.name not in names]


def _imports(statements: list[ast.stmt], package: str) -> Iterator[str]:
    for node in (part for statement in statements for part in ast.walk(statement)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            base = ".".join([*parents, *filter(None, [node.module])])
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))
