"""Users' modules, carried through the store to workers that cannot see them."""

import json
import tempfile
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

from milpipe.errors import InputError
from milpipe.experiments.user_code import UserCode
from milpipe.keys import digest
from milpipe.locations import StorageError, replacing, storage


@dataclass(frozen=True)
class ShippedCode(UserCode):
    """`parcel` is named by its contents, so a worker runs nothing but what the driver read."""

    parcel: Path
    contents: str = field(compare=False, repr=False)

    @classmethod
    def of(cls, code: UserCode, store: Path) -> Self:
        contents = json.dumps({_file_name(name, file): file.read_bytes().hex() for name, file in code.modules})
        return cls(**vars(code), parcel=store / "code" / f"{digest(contents)}.json", contents=contents)

    def ship(self) -> None:
        with storage(self.parcel), replacing(self.parcel) as file:
            file.write(self.contents.encode())

    def activate(self) -> None:
        """The user's own files come first, since their code may read what lies beside them."""
        try:
            super().activate()
        except (InputError, OSError):
            root = Path(_unpacked(self.parcel).name)
            modules = tuple((name, root / _file_name(name, file)) for name, file in self.modules)
            UserCode.activate(replace(self, root=root, modules=modules))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"contents": ""}


def _file_name(module: str, file: Path) -> str:
    return module.replace(".", "/") + ("/__init__.py" if file.name == "__init__.py" else ".py")


@cache
def _unpacked(parcel: Path) -> tempfile.TemporaryDirectory[str]:
    with storage(parcel):
        contents = parcel.read_bytes().decode(errors="replace")
    if digest(contents) != parcel.stem:
        raise StorageError(f"{parcel} is damaged.")
    folder = tempfile.TemporaryDirectory(prefix="milpipe-code-")
    for name, source in json.loads(contents).items():
        with replacing(Path(folder.name, name)) as file:
            file.write(bytes.fromhex(source))
    return folder
