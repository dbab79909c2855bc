"""Digests of source code, so that neither a compiled kernel nor a stored trial outlives the code that made it."""

import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path

PACKAGE = Path(__file__).parent
_LIBRARY_FOLDERS = ("site-packages", "dist-packages")
_IMPORT = re.compile(
    rb"(?:^|[;:])[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[ \t]+(\([^)]*\)|[^;\n]*)|import[ \t]+([^;\n]*))", re.MULTILINE
)


def digest(*files: Path, roots: Sequence[Path] | None = None) -> str:
    """A digest of the `closure` of these files, wherever they lie."""
    parts = sorted({hashlib.sha256(text).digest() for text in closure(*files, roots=roots).values()})
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]


def closure(*files: Path, roots: Sequence[Path] | None = None) -> dict[Path, bytes]:
    """These files and all that they import, at any depth, from their own package or folder or streamlab.

    The imports of a user's file are also followed into `roots`, which are the present `user_roots` unless given.
    """
    roots = user_roots() if roots is None else roots
    texts: dict[Path, bytes] = {}
    pending = list(files)
    while pending:
        file = pending.pop()
        if file not in texts:
            texts[file] = file.read_bytes()
            own = file.is_relative_to(PACKAGE)
            pending.extend(_imported_by_own(file, texts[file]) if own else _imported(file, texts[file], roots))
    return texts


def user_roots() -> list[Path]:
    """The folders on the import path that do not belong to Python or its installed packages."""
    folders = (Path(entry).absolute() for entry in sys.path)
    standard = sysconfig.get_path("stdlib")
    return [each for each in folders if not each.is_relative_to(standard) and each.name not in _LIBRARY_FOLDERS]


LOADED: dict[Path, str] = {}
"""What `loaded_digest` has found. The trial server hands it from one trial to the next."""


def loaded_digest(file: Path) -> str:
    """The digest of a module that this process has imported, and so cannot see change."""
    if file not in LOADED:
        LOADED[file] = digest(file)
    return LOADED[file]


@lru_cache(1024)
def _names(text: bytes) -> list[str]:
    """All that may be a module in the text's imports."""
    names = []
    for module, members, modules in _IMPORT.findall(text):
        inner = (module + b"." * (not module.endswith(b".")) + member for member in re.findall(rb"\w+", members))
        names += [module, *inner] if module else re.findall(rb"[\w.]+", modules)
    return [name.decode() for name in dict.fromkeys(names)]


@lru_cache(1024)
def _imported_by_own(file: Path, text: bytes) -> list[Path]:
    """Every file of kernels asks about the same few of streamlab's, and the answer costs many looks at the disk."""
    return list(_imported(file, text, ()))


def _imported(file: Path, text: bytes, roots: Sequence[Path]) -> Iterator[Path]:
    top = next(folder for folder in file.parents if not (folder / "__init__.py").exists())
    installed = top.name in _LIBRARY_FOLDERS or file.is_relative_to(PACKAGE)
    for name in _names(text):
        parts = name.lstrip(".").split(".")
        if dots := len(name) - len(name.lstrip(".")):
            stems = [file.parents[min(dots, len(file.parents)) - 1].joinpath(*parts)]
        elif parts[0] == PACKAGE.name:
            stems = [PACKAGE.joinpath(*parts[1:])] if parts[1:] else []  # its __init__ only forwards to the API
        elif installed:  # its neighbours are numpy and all the other libraries
            stems = [top.joinpath(*parts)] if file.is_relative_to(top / parts[0]) else []
        else:
            stems = [root.joinpath(*parts[: depth + 1]) for root in (top, *roots) for depth in range(len(parts))]
        for stem in stems:
            yield from (path for path in (Path(f"{stem}.py"), stem / "__init__.py") if path.is_file())
