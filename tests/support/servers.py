"""Loopback servers that inject faults: a proxy, a web server, and models of GCS and the Hub.

They run in a process of their own, since pyarrow's GCS client holds the GIL while it waits.

python -m tests.support.servers proxy|web|gcs|hub [PORT BEHIND THE PROXY]
"""

import contextlib
import gzip
import hashlib
import http.client
import itertools
import json
import re
import sys
import time
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

CONTROL = "/.control"


class Faulty(BaseHTTPRequestHandler):
    """Each of `faults` is used up by the next request that matches `pattern`.

    The line of a request that copies an object ends in "copy".

    A fault is None, "cut" (half of the body), "slow" (4 s of silence), "whole" (the range is
    ignored), a status, or a status with a body and headers.
    """

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    state = {"faults": [], "pattern": "", "requests": []}  # noqa: RUF012

    def handle_any(self):
        self.body, self.url = self._body(), urlsplit(self.path)
        self.query = dict(parse_qsl(self.url.query))
        if self.path == CONTROL:
            before = json.dumps(self.state).encode()
            self.state.update(json.loads(self.body))
            return self.send(200, {}, before)
        line = f"{self.command} {self.path} {self.headers['Range'] or self.headers['x-ms-range']}"
        marked = f"{line} copy" if "x-amz-copy-source" in self.headers else line
        is_hit = self.state["faults"] and re.search(self.state["pattern"], marked)
        fault = self.state["faults"].pop(0) if is_hit else None
        if fault == "slow":
            time.sleep(4)
        if fault == "whole":
            del self.headers["Range"]
        if fault in (None, "cut", "slow", "whole"):
            status, headers, body = self.answer()
        else:
            status, text, *more = (fault, "") if isinstance(fault, int) else fault
            headers, body = dict(*more), text.encode()
        self.state["requests"].append([line, len(body), "x-amz-copy-source" in self.headers])
        return self.send(status, headers, body, fault == "cut")

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = handle_any

    def _body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def send(self, status, headers, body, is_cut=False):
        self.send_response_only(status)
        names = {name.lower() for name in headers}
        if "transfer-encoding" in names:
            body = b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body) if body else b"0\r\n\r\n"
        elif "content-length" not in names:
            headers = headers | {"Content-Length": len(body)}
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with contextlib.suppress(ConnectionError):  # A client may want only the headers.
            self.wfile.write(b"" if self.command == "HEAD" else body[: len(body) // (1 + is_cut)])
        self.close_connection |= is_cut

    def ranged(self, data, headers):
        """RFC 9110, 14.2 and 15.5.17."""
        span = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers["Range"] or "")
        if not span:
            return 200, headers, data
        if (start := int(span[1])) >= len(data):
            return 416, headers | {"Content-Range": f"bytes */{len(data)}"}, b""
        part = data[start : int(span[2] or len(data)) + 1]
        return (
            206,
            headers | {"Content-Range": f"bytes {start}-{start + len(part) - 1}/{len(data)}"},
            part,
        )

    def log_message(self, *_):
        pass


class Proxy(Faulty):
    def answer(self):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", int(sys.argv[2]))) as real:
            headers = {k: v for k, v in self.headers.items() if k.lower() != "transfer-encoding"}
            real.request(self.command, self.path, self.body or None, headers)
            reply = real.getresponse()
            if self.query.get("comp") == "lease" and reply.status >= 400:
                # pyarrow releases the lease of each blob that it has deleted, and now and then
                # waits a minute for the body of the error.
                return reply.status, {"x-ms-error-code": reply.getheader("x-ms-error-code")}, b""
            return reply.status, dict(reply.getheaders()), reply.read()


class Web(Faulty):
    """A server may ignore a range (RFC 9110, 14.2), and send no length (RFC 9112, 7.1)."""

    files = {}  # noqa: RUF012

    def answer(self):
        path = self.url.path
        if self.command == "PUT":
            self.files[path] = self.body
            return 201, {}, b""
        if path not in self.files:
            return 404, {}, b""
        if "signed" in path and (self.command != "GET" or self.url.query != "sig=a%2Fb/k=secret"):
            return 403, {}, b""
        data = self.files[path]
        headers = {"ETag": f'"{hashlib.sha256(data).hexdigest()}"'}
        if path.endswith("/"):
            headers["Content-Type"] = "text/html"
        if "no-length" in path:
            return 200, headers | {"Transfer-Encoding": "chunked"}, data
        return (200, headers, data) if "no-ranges" in path else self.ranged(data, headers)


class Hub(Web):
    """One dataset on the Hugging Face Hub, "o/d". A file with "large" in its name is in Git LFS."""

    def answer(self):
        path = unquote(self.url.path)
        if self.command == "PUT":
            return super().answer()
        if path.startswith("/api/datasets/o/d/tree/main"):
            entries = self.tree(path.removeprefix("/api/datasets/o/d/tree/main") + "/")
            if entries:
                return 200, {}, json.dumps(entries).encode()
        elif path.startswith("/api/datasets/o/d"):
            return 200, {}, b'{"id": "o/d"}'
        elif (name := path.removeprefix("/datasets/o/d/resolve/main")) in self.files:
            entry = self.entry(name)
            headers = {"ETag": f'"{entry.get("lfs", entry)["oid"]}"', "X-Repo-Commit": "c" * 40}
            return self.ranged(self.files[name], headers)
        return 404, {"X-Error-Code": "EntryNotFound"}, b""

    def tree(self, folder):
        entries = {}
        for name in self.files:
            parts = name.removeprefix(folder).split("/") if name.startswith(folder) else []
            for depth in range(len(parts))[
                : None if self.query["recursive"].lower() == "true" else 1
            ]:
                path = folder + "/".join(parts[: depth + 1])
                as_folder = {"type": "directory", "path": path[1:], "oid": "0"}
                entries[path] = self.entry(path) if path == name else as_folder
        return list(entries.values())

    def entry(self, name):
        data = self.files[name]
        entry = {"type": "file", "path": name[1:], "size": len(data)}
        if "large" in name:
            digest = hashlib.sha256(data).hexdigest()
            entry["lfs"] = {"oid": digest, "size": len(data), "pointerSize": 130}
        return entry | {"oid": hashlib.sha1(data).hexdigest()}


class Gcs(Faulty):
    """The JSON API, as far as pyarrow's client uses it."""

    objects, uploads, generations = {}, {}, itertools.count(1)

    def answer(self):
        route = re.fullmatch(
            r"(/upload)?/storage/v1/b/([^/]+)(/o)?(?:/([^/]+))?(?:/rewriteTo/b/\w+/o/(.+))?",
            self.url.path,
        )
        is_upload, self.bucket, has_objects, name, copy = route.groups()
        if is_upload:
            return self._upload()
        if not has_objects:
            return self._json({"kind": "storage#bucket", "id": self.bucket, "name": self.bucket})
        if name is None:
            return self._list()
        if (name := unquote(name)) not in self.objects:
            return 404, {}, b'{"error": {"code": 404, "message": "No such object"}}'
        metadata, data = self.objects[name]
        if self.query.get("generation", metadata["generation"]) != metadata["generation"]:
            return 404, {}, b""
        if copy:
            size = metadata["size"]
            done = {"done": True, "objectSize": size, "totalBytesRewritten": size}
            return self._json(done | {"resource": self._store({"name": unquote(copy)}, data)})
        if self.command == "DELETE":
            del self.objects[name]
            return 204, {}, b""
        if self.query.get("alt") != "media":
            return self._json(metadata)
        headers = {"x-goog-generation": metadata["generation"]}
        if metadata.get("contentEncoding") != "gzip":
            return self.ranged(data, headers)
        # cloud.google.com/storage/docs/transcoding: unpacked, without a length, whatever the range.
        headers |= {
            "Transfer-Encoding": "chunked",
            "x-guploader-response-body-transformations": "gunzipped",
        }
        return 200, headers, gzip.decompress(data)

    def _json(self, value, headers=None):
        return (
            200,
            {"Content-Type": "application/json"} | (headers or {}),
            json.dumps(value).encode(),
        )

    def _store(self, metadata, data):
        """Each new content has a new generation, and `size` counts the stored bytes."""
        now = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        known = {"bucket": self.bucket, "size": str(len(data)), "updated": now, "timeCreated": now}
        metadata = metadata | known | {"generation": str(next(self.generations))}
        self.objects[metadata["name"]] = metadata, data
        return metadata

    def _list(self):
        prefix, items, folders = self.query.get("prefix", ""), [], set()
        for name in sorted(name for name in list(self.objects) if name.startswith(prefix)):
            first, slash, rest = name[len(prefix) :].partition("/")
            if slash and "delimiter" in self.query:
                folders.add(f"{prefix}{first}/")
            if not (rest and "delimiter" in self.query) and name in self.objects:
                items.append(self.objects[name][0])
        return self._json({"items": items, "prefixes": sorted(folders)})

    def _upload(self):
        """An object appears only once the last part of a resumable upload has come."""
        if self.query.get("uploadType") == "multipart":
            parts = self.body.split(self.body.partition(b"\r\n")[0])
            metadata, data = (part.partition(b"\r\n\r\n")[2][:-2] for part in parts[1:3])
            return self._json(
                self._store({"name": self.query["name"]} | json.loads(metadata), data)
            )
        if "upload_id" not in self.query:
            number = str(next(self.generations))
            self.uploads[number] = (
                {"name": self.query.get("name")} | json.loads(self.body or "{}"),
                b"",
            )
            url = f"http://{self.headers['Host']}{self.url.path}?upload_id={number}"
            return self._json({}, {"Location": url})
        metadata, data = self.uploads[self.query["upload_id"]]
        start, total = re.fullmatch(
            r"bytes (\d+|\*)(?:-\d+)?/(.+)", self.headers["Content-Range"]
        ).groups()
        data = data if start == "*" else data[: int(start)] + self.body
        self.uploads[self.query["upload_id"]] = metadata, data
        if total == str(len(data)):
            return self._json(self._store(metadata, data))
        return 308, {"Range": f"bytes=0-{len(data) - 1}"} if data else {}, b""


if __name__ == "__main__":
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), {"proxy": Proxy, "web": Web, "gcs": Gcs, "hub": Hub}[sys.argv[1]]
    )
    server.handle_error = lambda *_: None  # Clients hang up.
    print(server.server_port, flush=True)
    server.serve_forever()
