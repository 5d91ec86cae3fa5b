import contextlib
import functools
import logging
import os

os.environ.update(
    RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",  # Ray then binds to 127.0.0.1.
    RAY_USAGE_STATS_ENABLED="0",
    AWS_EC2_METADATA_DISABLED="true",
    HF_HUB_OFFLINE="1",
)
os.environ.pop("RAY_ADDRESS", None)

import pytest
from hypothesis import HealthCheck, Phase, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate, Phase.shrink],
    max_examples=int(os.environ.get("RAYSAFE_TEST_EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def cache_dir(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("RAYSAFE_CACHE_DIR", str(folder))
    return folder


@pytest.fixture(scope="session")
def _stop_ray_at_the_end():
    import ray

    yield
    ray.shutdown()


@pytest.fixture
def local_ray(_stop_ray_at_the_end):
    """One local Ray, shared by the tests that ask for it."""
    import ray

    if not ray.is_initialized():
        ray.init("local", num_cpus=2, object_store_memory=3 << 30, include_dashboard=False)
    ray.data.DataContext.get_current().enable_progress_bars = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)


@pytest.fixture(scope="session")
def _stores(tmp_path_factory):
    """Starts each store when a test first asks for it."""
    from tests.support import stores

    with contextlib.ExitStack() as servers:

        @functools.cache
        def start(kind):
            if kind in ("s3fs", "adlfs"):
                real = start("s3" if kind == "s3fs" else "azure")
                return getattr(stores, f"through_{kind}")(real)
            arguments = [tmp_path_factory.mktemp("minio")] * (kind == "s3")
            return servers.enter_context(getattr(stores, kind)(*arguments))

        yield start


@pytest.fixture
def remote(request, _stores, monkeypatch):
    """S3, unless the test is parametrized with other stores."""
    monkeypatch.setattr("raysafe.stores.retries.FIRST_PAUSE_SECONDS", 0.001)
    store = _stores(getattr(request, "param", "s3"))
    store.requests()
    yield store
    store.fail("", [])


@pytest.fixture
def site(request, tmp_path, _stores, monkeypatch):
    """A folder on the local disk, unless the test is parametrized with other stores."""
    from pyarrow import fs

    from tests.support.outputs import Site

    kind = getattr(request, "param", "local")
    if kind == "local":
        return Site(tmp_path / "site", fs.LocalFileSystem(), fs.LocalFileSystem())
    monkeypatch.setattr("raysafe.stores.retries.FIRST_PAUSE_SECONDS", 0.001)
    store = _stores(kind)
    store.requests()
    return Site(store.path("site"), store.filesystem, store.writer).another()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that also runs on a disk is slow on a store. All tests of Ray share one process."""
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        if parameters.get("site", "local") != "local":
            item.add_marker(pytest.mark.slow)
        if "local_ray" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("ray"))
