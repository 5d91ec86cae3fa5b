"""Each store on loopback, with made-up keys, behind a server that counts and injects faults."""

import base64
import contextlib
import http.client
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import fsspec
import pytest
from pyarrow import fs

from tests.support.servers import CONTROL

USER, SECRET = "madeupuser", "made-up-secret"
AZURE_KEY = base64.b64encode(SECRET.encode()).decode()
BUCKET = "corpus"


@dataclass
class Remote:
    kind: str
    port: int
    filesystem: object = None
    writer: object = None  # A pyarrow filesystem on the same server.

    def path(self, key):
        return f"http://127.0.0.1:{self.port}/{key}" if self.kind == "http" else f"{BUCKET}/{key}"

    def uri(self, key, secret=SECRET):
        query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{self.port}"
        return f"s3://{USER}:{secret}@{BUCKET}/{key}?{query}"

    def put(self, key, data, **metadata):
        if self.kind == "http":
            self._request("PUT", f"/{key}", data)
        else:
            with self.writer.open_output_stream(self.path(key), None, metadata=metadata) as out:
                out.write(data)
        return self.path(key)

    def names(self, folder):
        infos = self.writer.get_file_info(fs.FileSelector(self.path(folder), True, True))
        return sorted(
            info.path.removeprefix(self.path(f"{folder}/")) for info in infos if info.is_file
        )

    def fail(self, pattern, faults):
        """Returns the earlier faults that are left over."""
        return self._control(pattern=pattern, faults=faults)["faults"]

    def requests(self):
        """Since the last call: each one's line, the bytes of its reply, and whether it copied."""
        return self._control(requests=[])["requests"]

    def _control(self, **state):
        return json.loads(self._request("POST", CONTROL, json.dumps(state)))

    def _request(self, method, path, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body)
            return connection.getresponse().read()


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def _process(command, **options):
    with subprocess.Popen(list(map(str, command)), **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def _ours(*arguments):
    command = [sys.executable, "-m", "tests.support.servers", *arguments]
    with _process(command, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as process:
        yield int(process.stdout.readline())


@contextlib.contextmanager
def _behind_a_proxy(program, arguments, environment, is_ready):
    if not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")
    port = free_port()
    command = [program, *(str(each).format(port=port) for each in arguments)]
    with _process(command, env=os.environ | environment, stdout=subprocess.DEVNULL) as server:
        while not is_ready(_status(port)):
            assert server.poll() is None
            time.sleep(0.1)
        with _ours("proxy", port) as proxy:
            yield proxy


def _status(port):
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link,
    ):
        link.request("GET", "/minio/health/cluster")
        return link.getresponse().status


@contextlib.contextmanager
def s3(folder):
    """The SDK's own retries are off, so that the faults reach raysafe."""
    settings = {"ROOT_USER": USER, "ROOT_PASSWORD": SECRET, "UPDATE": "off", "BROWSER": "off"}
    environment = {f"MINIO_{name}": value for name, value in settings.items()} | {
        "HOME": str(folder)
    }
    arguments = ["server", "--quiet", "--address", "127.0.0.1:{port}", folder / "data"]
    with _behind_a_proxy("minio", arguments, environment, lambda status: status == 200) as port:
        client = fs.S3FileSystem(
            access_key=USER,
            secret_key=SECRET,
            region="us-east-1",
            scheme="http",
            endpoint_override=f"127.0.0.1:{port}",
            allow_bucket_creation=True,
            retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
        )
        client.create_dir(BUCKET)
        yield Remote("s3", port, client, client)


def through_s3fs(remote):
    pytest.importorskip("s3fs")
    client = fsspec.filesystem(
        "s3",
        key=USER,
        secret=SECRET,
        endpoint_url=f"http://127.0.0.1:{remote.port}",
        client_kwargs={"region_name": "us-east-1"},
        config_kwargs={"retries": {"total_max_attempts": 1}},
    )
    return Remote("s3fs", remote.port, client, remote.writer)


@contextlib.contextmanager
def azure():
    arguments = ["--blobHost", "127.0.0.1", "--blobPort", "{port}", "--inMemoryPersistence"]
    arguments += ["--silent", "--skipApiVersionCheck", "--disableTelemetry"]
    environment = {"AZURITE_ACCOUNTS": f"{USER}:{AZURE_KEY}"}
    with _behind_a_proxy("azurite-blob", arguments, environment, bool) as port:
        client = fs.AzureFileSystem(
            USER,
            account_key=AZURE_KEY,
            blob_storage_authority=f"127.0.0.1:{port}",
            dfs_storage_authority=f"127.0.0.1:{port}",
            blob_storage_scheme="http",
            dfs_storage_scheme="http",
        )
        client.create_dir(BUCKET)
        yield Remote("azure", port, client, client)


def through_adlfs(remote):
    pytest.importorskip("adlfs")
    text = f"AccountName={USER};AccountKey={AZURE_KEY};BlobEndpoint=http://127.0.0.1:{remote.port}/{USER}"
    return Remote(
        "adlfs", remote.port, fsspec.filesystem("abfs", connection_string=text), remote.writer
    )


@contextlib.contextmanager
def gcs():
    with _ours("gcs") as port:
        client = fs.GcsFileSystem(
            access_token=SECRET,
            credential_token_expiration=datetime.now() + timedelta(days=1),
            project_id="made-up",
            default_bucket_location="us-east1",
            endpoint_override=f"127.0.0.1:{port}",
            scheme="http",
            retry_time_limit=timedelta(seconds=1),
        )
        yield Remote("gcs", port, client, client)


@contextlib.contextmanager
def web():
    with _ours("web") as port:
        yield Remote("http", port)


@contextlib.contextmanager
def hub():
    with _ours("hub") as port:
        yield Remote("http", port)
