"""A log that is written to and rotated as real programs do it, on any store."""

import gzip
import os

from pyarrow import fs

SCHEMES = [
    {"create"},
    {"copytruncate"},
    {"create", "compress"},
    {"create", "compress", "delaycompress"},
    {"copytruncate", "compress", "delaycompress"},
    {"create", "dateext"},
    {"create", "dateext", "compress"},
    {"copytruncate", "dateext", "compress", "delaycompress"},
    {"create", "log4j", "compress"},
]
LINKED = {"link", "dateext", "compress"}  # As `rotatelogs -L` does it. It needs a local disk.


class Log:
    """`app.jsonl` in a folder, with the latest `kept` of its rotated files."""

    def __init__(self, site, scheme, kept=3, folder="logs"):
        self.site, self.scheme, self.kept, self.folder = site, scheme, kept, folder
        self.live = f"{folder}/app.jsonl"
        self.rotated, self.day = [], 0  # The latest first.
        self._start_day()

    def write(self, data):
        if not isinstance(self.site.plain, fs.LocalFileSystem):
            self.site.put(self.live, self.site.get(self.live) + data)
        elif data:
            with open(f"{self.site.top}/{self.live}", "ab") as file:
                file.write(data)

    def rotate(self):
        for _ in self.rotation():
            pass

    def rotation(self):
        """Rotates the log, and yields wherever a run might come between two steps."""
        site, latest = self.site, self._rotated_name()
        for name in self.rotated[self.kept - 1 :]:
            site.delete(name)
            yield
        del self.rotated[self.kept - 1 :]
        if not self.scheme & {"dateext", "log4j"}:
            for at, name in reversed(list(enumerate(self.rotated))):
                self.rotated[at] = name.replace(f".{at + 1}", f".{at + 2}")
                site.move(name, self.rotated[at])
                yield
        if "copytruncate" in self.scheme:
            text = site.get(self.live)
            for size in (0, len(text) * 2 // 3, len(text)):
                site.put(latest, text[:size])
                yield
        elif "link" in self.scheme:
            site.delete(self.live)
            yield
        else:
            site.move(self.live, latest)
            yield
        self.day += 1
        self._start_day()
        self.rotated.insert(0, latest)
        at = int("delaycompress" in self.scheme)
        if "compress" in self.scheme and at < len(self.rotated):
            name, self.rotated[at] = self.rotated[at], f"{self.rotated[at]}.gz"
            packed = gzip.compress(site.get(name))
            for size in (0, len(packed) // 2, len(packed)):
                site.put(self.rotated[at], packed[:size])
                yield
            site.delete(name)

    def _rotated_name(self):
        if "log4j" in self.scheme:
            return f"{self.folder}/app-2031-03-{self.day + 1:02}-1.jsonl"
        if "dateext" in self.scheme:
            return f"{self.live}-203103{self.day + 1:02}"
        return f"{self.live}.1"

    def _start_day(self):
        if "link" in self.scheme:
            self.site.put(self._rotated_name(), b"")
            os.link(*(f"{self.site.top}/{name}" for name in (self._rotated_name(), self.live)))
        else:
            self.site.put(self.live, b"")
