"""How many tasks `read_datasource` gets, whatever number of blocks Ray guesses."""

import pytest
import ray.data

from raysafe import SafeJSONDatasource
from tests.support.reading import dataset_blocks, put

pytestmark = pytest.mark.usefixtures("local_ray")
MIB = 1 << 20


def source_of(folder, mebibytes):
    line = b'{"text": "%s"}\n' % (b"x" * 8000)
    return SafeJSONDatasource(put(folder, line * (int(mebibytes * MIB) // len(line))))


@pytest.fixture
def task_counts(monkeypatch):
    """The number of tasks in each answer that Ray gets."""
    counts, plan = [], SafeJSONDatasource.get_read_tasks

    def counting(*args, **options):
        tasks = plan(*args, **options)
        counts.append(len(tasks))
        return tasks

    monkeypatch.setattr(SafeJSONDatasource, "get_read_tasks", counting)
    return counts


@pytest.mark.parametrize("mebibytes", [11, 19, 22, 58, 97, 197, 199])
@pytest.mark.slow
def test_an_awkward_size_gets_a_few_large_tasks(tmp_path, mebibytes):
    source = source_of(tmp_path, mebibytes + 0.3)
    size = source.estimate_inmemory_data_size()
    tasks = source.get_read_tasks(min(size // MIB, 200))
    assert 4 <= len(tasks) <= 8
    assert sum(task.metadata.size_bytes for task in tasks) == size
    assert mebibytes <= size // MIB <= mebibytes + 3


def test_ray_runs_those_tasks(tmp_path, task_counts):
    source = source_of(tmp_path, 23.3)
    blocks = dataset_blocks(ray.data.read_datasource(source))
    assert sum(block.num_rows for block in blocks) == source.report.rows
    assert task_counts[-1] == 4


@pytest.mark.parametrize("asked", [11, 12, 13])
def test_a_block_count_near_rays_guess_is_honoured(tmp_path, asked):
    ds = ray.data.read_datasource(source_of(tmp_path, 11.3), override_num_blocks=asked)
    assert len(dataset_blocks(ds)) == asked


@pytest.mark.parametrize("asked", [None, 24])
@pytest.mark.parametrize(
    ("setting", "value"), [("read_op_min_num_blocks", 8), ("target_min_block_size", 4 * MIB)]
)
def test_a_setting_changed_on_the_dataset_does_not_multiply_blocks(tmp_path, asked, setting, value):
    ds = ray.data.read_datasource(source_of(tmp_path, 24.3), override_num_blocks=asked)
    setattr(ds.context, setting, value)
    assert len(dataset_blocks(ds)) == 24


@pytest.mark.parametrize(
    ("setting", "value", "asked"),
    [("read_op_min_num_blocks", 8, 8), ("target_max_block_size", MIB // 2, 24)],
)
def test_a_global_setting_changed_later_keeps_the_block_count(
    tmp_path, monkeypatch, setting, value, asked
):
    ds = ray.data.read_datasource(source_of(tmp_path, 24.3), override_num_blocks=asked)
    monkeypatch.setattr(ray.data.DataContext.get_current(), setting, value)
    assert len(dataset_blocks(ds)) == asked


def test_unlimited_blocks_still_get_a_few_tasks(tmp_path, monkeypatch, task_counts):
    monkeypatch.setattr(ray.data.DataContext.get_current(), "target_max_block_size", None)
    dataset_blocks(ray.data.read_datasource(source_of(tmp_path, 24.3)))
    assert task_counts[-1] == 4
