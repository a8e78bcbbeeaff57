"""Users' modules, copied through the store to workers that cannot see the originals."""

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
    """User code with a copy in the store. The file `parcel` is named by its `contents`, so workers can verify it."""

    parcel: Path
    contents: str = field(compare=False, repr=False)

    @classmethod
    def of(cls, code: UserCode, store: Path) -> Self:
        """Read the modules of `code`. Nothing is written until `ship` is called."""
        contents = json.dumps({module.relative_path: module.file.read_bytes().hex() for module in code.modules})
        return cls(**vars(code), parcel=store / "code" / f"{digest(contents)}.json", contents=contents)

    def ship(self) -> None:
        """Write the copy into the store."""
        with storage(self.parcel), replacing(self.parcel) as file:
            file.write(self.contents.encode())

    def activate(self) -> None:
        """Use the user's own files, whose code may read what lies beside them, or else the copy."""
        try:
            super().activate()
        except (InputError, OSError):
            root = Path(_unpack(self.parcel).name)
            modules = tuple(module._replace(file=root / module.relative_path) for module in self.modules)
            UserCode.activate(replace(self, root=root, modules=modules))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"contents": ""}  # tasks carry the parcel's path alone


@cache
def _unpack(parcel: Path) -> tempfile.TemporaryDirectory[str]:
    with storage(parcel):
        contents = parcel.read_bytes().decode(errors="replace")
    if digest(contents) != parcel.stem:
        raise StorageError(f"{parcel} is damaged.")
    folder = tempfile.TemporaryDirectory(prefix="milpipe-code-")
    for name, source in json.loads(contents).items():
        with replacing(Path(folder.name, name)) as file:
            file.write(bytes.fromhex(source))
    return folder
