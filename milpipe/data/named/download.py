"""Finding a registry file on this computer, or downloading it into the cache."""

import hashlib
import logging
import os
from dataclasses import dataclass
from pathlib import Path

from milpipe.errors import InputError, Unavailable
from milpipe.locations import cache_folder

logger = logging.getLogger(__name__)

_ATTEMPTS = 2


@dataclass(frozen=True)
class RemoteFile:
    """A published file. `checksum` is "sha256:…", or "git-blob:…" where only Git's id for it is known."""

    name: str
    url: str
    checksum: str

    def local(self) -> Path | None:
        """Return the copy under MILPIPE_DATA, else the one in the cache, else None."""
        own = os.environ.get("MILPIPE_DATA")
        folders = [Path(own).expanduser(), cache_folder()] if own else [cache_folder()]
        return next((folder / self.name for folder in folders if (folder / self.name).is_file()), None)

    def fetch(self) -> Path:
        """Return a copy that has the right checksum, which is downloaded if there is none."""
        path = self.local() or self._download()
        content, (kind, _, expected) = path.read_bytes(), self.checksum.partition(":")
        digest = hashlib.sha1(b"blob %d\0" % len(content)) if kind == "git-blob" else hashlib.sha256()
        digest.update(content)
        if digest.hexdigest() != expected:
            raise InputError(f"{path} does not have the checksum {self.checksum}. Delete it to download it again.")
        return path

    def _download(self) -> Path:
        # Every command imports this module and few download, and these two take 50 ms.
        from urllib.request import urlretrieve

        import pooch

        mirror, path = os.environ.get("MILPIPE_MIRROR"), cache_folder() / self.name
        url = f"{mirror.rstrip('/')}/{self.name}" if mirror else self.url
        logger.info("Downloading %s", url)
        pooch.get_logger().setLevel(logging.WARNING)
        known_hash = self.checksum if self.checksum.startswith("sha256:") else None  # pooch has no Git ids
        copy = (lambda url, partial, _: urlretrieve(url, partial)) if url.startswith("file:") else None
        for _ in range(_ATTEMPTS):  # pooch's own retries sleep, which adds up over a study's datasets when offline
            try:
                return Path(pooch.retrieve(url, known_hash, path.name, path.parent, downloader=copy))
            except (OSError, ValueError) as error:
                reason = str(error).rstrip(".")
        raise Unavailable(
            f"Could not download {url}: {reason}. Get the file another way and save it as {path}, or as {self.name} "
            "in a folder that MILPIPE_DATA names."
        )
