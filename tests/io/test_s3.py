import gzip
import random
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyarrow import fs

import raysafe
from raysafe import FileError, SafeJSONDatasource
from tests.support.minio import SECRET, USER, Proxy, minio
from tests.support.reading import dataset_table, jsonl, read, rows_of

pytestmark = pytest.mark.skipif(not shutil.which("minio"), reason="minio is not on PATH")
ROWS = [{"id": i, "text": random.Random(i).randbytes(2000).hex()} for i in range(10_000)]
KEYS = 1100


def client(port, secret=SECRET):
    """The SDK's own retries are off, so that the faults reach raysafe."""
    return fs.S3FileSystem(
        access_key=USER,
        secret_key=secret,
        region="us-east-1",
        scheme="http",
        endpoint_override=f"127.0.0.1:{port}",
        allow_bucket_creation=True,
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=1),
    )


def uri(port, key, secret=SECRET):
    query = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
    return f"s3://{USER}:{secret}@corpus/{key}?{query}"


def upload(s3, key, data):
    with s3.open_output_stream(f"corpus/{key}", compression=None) as out:
        out.write(data)


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with minio(tmp_path_factory.mktemp("minio")) as port:
        s3 = client(port)
        s3.create_dir("corpus")
        objects = {f"many/{i % 3}/{i:04}.jsonl": jsonl([{"id": i}]) for i in range(KEYS)}
        objects["big.jsonl"] = jsonl(ROWS)
        objects["big.jsonl.gz"] = gzip.compress(objects["big.jsonl"], 1)
        objects["bad.jsonl"] = b'{"id": 1}\noops\n'
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda item: upload(s3, *item), objects.items()))
        yield port


@pytest.fixture
def proxy(port):
    with Proxy(port) as server:
        yield server
        server.shutdown()


def test_more_than_1000_keys_are_listed_in_a_few_requests(port, proxy):
    schema = pa.schema([("id", pa.int64())])
    named = [f"corpus/many/{i % 3}/{i:04}.jsonl" for i in range(KEYS)]
    for paths in ("s3://corpus/many/", "corpus/many/**/*.jsonl", named):
        proxy.requests.clear()
        source = SafeJSONDatasource(paths, filesystem=client(proxy.server_port), schema=schema)
        assert source.report.files == KEYS
        assert len(proxy.requests) <= 6
    assert sorted(row["id"] for row in read(uri(port, "many"), 4)) == list(range(KEYS))


@pytest.mark.parametrize("key", ["big.jsonl", "big.jsonl.gz"])
def test_faults_in_mid_read_lose_and_double_nothing(proxy, key):
    faults = [None, "cut", "503", None, "cut"]
    proxy.faults = faults.copy()
    source = SafeJSONDatasource(f"corpus/{key}", filesystem=client(proxy.server_port))
    assert not proxy.faults
    assert len(source.get_read_tasks(3)) == 3
    proxy.faults, proxy.requests = faults.copy(), []
    assert rows_of(source, 3) == ROWS
    assert not proxy.faults
    assert sum(method == "GET" for method, _, _ in proxy.requests) <= 18


def test_a_missing_key_and_denied_access_fail_at_once_without_credentials(proxy):
    for key, secret, cause in (
        ("gone.json", SECRET, "not exist"),
        ("big.jsonl", "wrong", "DENIED"),
    ):
        proxy.requests.clear()
        with pytest.raises(FileError, match=cause) as caught:
            read(uri(proxy.server_port, key, secret))
        assert len(proxy.requests) <= 3
        assert secret not in str(caught.value)


def test_a_replaced_object_is_refused(port):
    upload(client(port), "live.jsonl", b'{"id": 1}\n')
    source = SafeJSONDatasource(uri(port, "live.jsonl"))
    upload(client(port), "live.jsonl", b'{"id": 22}\n')
    with pytest.raises(FileError, match="changed"):
        rows_of(source)


def test_the_cache_knows_objects_and_no_saved_file_holds_credentials(port, tmp_path, cache_dir):
    time.sleep(2)  # A newer object might change again within the same second, and is not cached.
    for cached in (0, 1):
        source = SafeJSONDatasource(
            uri(port, "bad.jsonl"), on_bad_lines="skip", bad_lines_path=tmp_path
        )
        assert source.report.cached_files == cached
    saved = [*tmp_path.iterdir(), *cache_dir.iterdir()]
    assert len(saved) == 2
    assert not any(SECRET.encode() in path.read_bytes() for path in saved)


@pytest.mark.usefixtures("local_ray")
def test_through_ray_and_back(port):
    raysafe.write_json(raysafe.read_json(uri(port, "big.jsonl")), uri(port, "copy"))
    assert dataset_table(raysafe.read_json(uri(port, "copy"))).to_pylist() == ROWS
    options = {"on_bad_lines": "skip", "bad_lines_path": "s3://corpus/kept"}
    read("s3://corpus/bad.jsonl", filesystem=client(port), **options)
    assert [record["text"] for record in read(uri(port, "kept"))] == ["oops"]
