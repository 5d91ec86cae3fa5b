"""Many runs do not leave as many files."""

import pytest

from raysafe.write.files import DataFile
from raysafe.write.manifest.runs import Run
from raysafe.write.small_files import groups_to_join
from tests.support.outputs import failing_at


@pytest.mark.parametrize("target", [{}, {"partition_by": ["k"]}, {"to": "jsonl"}], ids=str)
def test_small_files_are_joined_and_their_rows_stay_traced(site, target):
    for number in range(30):
        site.put(f"logs/{number}.jsonl", [{"id": number, "k": number % 2}])
        site.append(**target)
        assert len(site.parts()) <= (6 if "partition_by" in target else 3)
    site.put("logs/7.jsonl", [{"id": 77, "k": 1}])
    site.append(changed="replace", **target)
    assert site.ids() == [*range(7), *range(8, 30), 77]


def test_only_the_partitions_that_a_run_writes_to_are_touched(site):
    site.put("logs/a.jsonl", [{"id": 0, "k": 0}])
    site.append(partition_by=["k"])
    (old,) = site.parts()
    for number in range(1, 5):
        site.put(f"logs/{number}.jsonl", [{"id": number, "k": 1}])
        done = site.append(partition_by=["k"])
    assert (done.joined_files, site.parts()[0], len(site.parts())) == (4, old, 2)


@pytest.mark.slow
@pytest.mark.parametrize("site", ["local", "s3"], indirect=True)
def test_a_kill_at_any_step_of_a_join_doubles_no_row(site):
    for number in range(3):
        site.put(f"logs/{number}.jsonl", [{"id": number}])
        site.append()
    before = site.snapshot()
    site.put("logs/3.jsonl", [{"id": 3}])
    for step in range(99):
        for name, data in before.items():
            site.put(f"lake-{step}/{name}", data)
        with failing_at(step) as was_killed:
            site.append(f"lake-{step}")
        site.append(f"lake-{step}")
        assert site.ids(f"lake-{step}") == [0, 1, 2, 3]
        if not was_killed():
            break
    assert len(site.parts(f"lake-{step}")) == 1


def test_a_year_of_hourly_runs_rewrites_each_byte_a_few_times():
    files, rewritten, size = {}, 0, 200_000
    for run in range(24 * 365):
        files[run] = DataFile("", size, runs=[Run("a", 1)])
        for names in list(groups_to_join(files, [""])):
            joined = sum(files.pop(name).size for name in names)
            files[names[0]] = DataFile("", joined, runs=[Run("a", 1)])
            rewritten += joined
    assert len(files) < 220
    assert rewritten < 5 * 24 * 365 * size
