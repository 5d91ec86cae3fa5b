"""The Hugging Face Hub, which allows 500 calls of its API in five minutes, and more downloads."""

import pickle
import threading
from typing import Any

from pyarrow import fs

from raysafe.errors import MissingFileError
from raysafe.stores.files import File
from raysafe.stores.fsspec_store import FsspecStore
from raysafe.stores.store import Handle

_ASKING = threading.Lock()


class HubStore(FsspecStore):
    """Files on the Hugging Face Hub.

    The client keeps its listing while files are read, and takes it along into tasks.
    """

    names_worth_a_listing = 2  # To find one file, the client lists its folder anyway.

    def identity(self) -> bytes:
        """Without that listing, which changes with every file."""
        return pickle.dumps((self.client.endpoint, self.client.storage_options))

    def try_open(self, file: File) -> Handle:
        self._info(file.path)
        return super().try_open(file)

    def _info(self, path: str) -> dict[str, Any]:
        """One thread at a time, or else each would list a folder that the client has forgotten."""
        with _ASKING:
            return dict(self.client.info(path))

    def _now(self, file: File) -> File | fs.FileType:
        try:
            if self.call("read", file.path, lambda: self._is_served_as_listed(file)):
                return file
        except MissingFileError:
            pass
        return super()._now(file)

    def _is_served_as_listed(self, file: File) -> bool:
        """A download's ETag is the file's id in Git, or its SHA-256 if it is a large one."""
        import huggingface_hub
        from huggingface_hub.utils import EntryNotFoundError

        listed = self._info(file.path)
        if file.version is None or listed.get("blob_id") != file.version:
            return False
        url = self.client.url(file.path)
        try:
            served = huggingface_hub.get_hf_file_metadata(url, token=self.client.token)
        except EntryNotFoundError:
            return False
        return bool(served.etag == (listed["lfs"]["sha256"] if listed.get("lfs") else file.version))
