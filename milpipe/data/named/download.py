"""Finding a registry file on this computer, or downloading it into the cache."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from platformdirs import user_cache_path

from milpipe.errors import InputError, Unavailable
from milpipe.locations import replacing

logger = logging.getLogger(__name__)

ATTEMPTS = 3
TIMEOUT_SECONDS = 30


def cache_folder() -> Path:
    return Path(os.environ.get("MILPIPE_CACHE") or user_cache_path("milpipe") / "datasets").expanduser()


@dataclass(frozen=True)
class RemoteFile:
    """A published file. `checksum` is "sha256:…", or "git-blob:…" where only Git's id for it is known."""

    name: str
    url: str
    checksum: str

    def local(self) -> Path | None:
        """The copy under MILPIPE_DATA, else the one in the cache."""
        own = os.environ.get("MILPIPE_DATA")
        folders = [Path(own).expanduser(), cache_folder()] if own else [cache_folder()]
        return next((folder / self.name for folder in folders if (folder / self.name).is_file()), None)

    def fetch(self) -> Path:
        path = self.local()
        if path is not None:
            if self._matches(path.read_bytes()):
                return path
            raise InputError(f"{path} does not have the checksum {self.checksum}. Delete it to download it again.")
        content = self._download()
        path = cache_folder() / self.name
        with replacing(path) as file:
            file.write(content)
        return path

    def _download(self) -> bytes:
        from http.client import HTTPException, IncompleteRead
        from urllib.request import urlopen

        mirror = os.environ.get("MILPIPE_MIRROR")
        url = f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url
        logger.info("Downloading %s", url)
        for _ in range(ATTEMPTS):
            try:
                with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
                    content = response.read()
            except (IncompleteRead, ConnectionResetError):
                reason = "the connection was dropped"
                continue
            except (OSError, HTTPException, ValueError) as error:
                reason = str(error)
                break
            if self._matches(content):
                return content
            reason = f"what arrived does not have the checksum {self.checksum}, and was discarded"
            break
        raise Unavailable(
            f"Could not download {url}: {reason}. Get the file another way and save it as "
            f"{cache_folder() / self.name}, or as {self.name} in a folder that MILPIPE_DATA names."
        )

    def _matches(self, content: bytes) -> bool:
        kind, _, expected = self.checksum.partition(":")
        digest = hashlib.sha1(b"blob %d\0" % len(content)) if kind == "git-blob" else hashlib.sha256()
        digest.update(content)
        return digest.hexdigest() == expected
