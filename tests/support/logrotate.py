"""A log that is written to and rotated as logrotate does it, on any store."""

import gzip

SCHEMES = [
    {"create"},
    {"copytruncate"},
    {"create", "compress"},
    {"create", "compress", "delaycompress"},
    {"copytruncate", "compress", "delaycompress"},
    {"create", "dateext"},
    {"create", "dateext", "compress"},
    {"copytruncate", "dateext", "compress", "delaycompress"},
]


class Log:
    """`logs/app.jsonl`, with the latest `kept` of its rotated files."""

    def __init__(self, site, scheme, kept=3):
        self.site, self.scheme, self.kept = site, scheme, kept
        self.rotated, self.day = [], 0  # The latest first.
        site.put("logs/app.jsonl", b"")

    def write(self, data):
        self.site.put("logs/app.jsonl", self.site.get("logs/app.jsonl") + data)

    def rotate(self):
        self.day += 1
        for name in self.rotated[self.kept - 1 :]:
            self.site.delete(name)
        del self.rotated[self.kept - 1 :]
        latest = f"logs/app.jsonl-203103{self.day:02}"
        if "dateext" not in self.scheme:
            latest = "logs/app.jsonl.1"
            for at, name in reversed(list(enumerate(self.rotated))):
                self.rotated[at] = name.replace(f".{at + 1}", f".{at + 2}")
                self.site.move(name, self.rotated[at])
        if "copytruncate" in self.scheme:
            self.site.put(latest, self.site.get("logs/app.jsonl"))
        else:
            self.site.move("logs/app.jsonl", latest)
        self.site.put("logs/app.jsonl", b"")
        self.rotated.insert(0, latest)
        at = int("delaycompress" in self.scheme)
        if "compress" in self.scheme and at < len(self.rotated):
            name, self.rotated[at] = self.rotated[at], f"{self.rotated[at]}.gz"
            self.site.put(self.rotated[at], gzip.compress(self.site.get(name)))
            self.site.delete(name)
