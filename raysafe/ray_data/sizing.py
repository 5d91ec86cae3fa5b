"""How many read tasks there are, and how large their blocks may be."""

from ray.data import DataContext

from raysafe.blocks.split import MAX_ARRAY_BYTES
from raysafe.ray_data.mapper import cluster_cpus
from raysafe.read.plan import Plan

_TASK_BYTES = 64 << 20
_MIN_TASK_BYTES = 1 << 20
_TASKS_PER_CPU = 2
_MOST_TASKS = 100_000  # Beyond this, tasks grow instead, and yield several blocks each.


def block_bytes(asked: int | None, context: DataContext) -> int:
    """The largest block that a task yields."""
    return min(asked or MAX_ARRAY_BYTES, context.target_max_block_size or MAX_ARRAY_BYTES)


def tasks_for(work: int, most: int) -> int:
    """Tasks large enough to be cheap, and enough of them to keep all CPUs busy to the end."""
    cpus = cluster_cpus()
    count = max(-(-work // _TASK_BYTES), min(_TASKS_PER_CPU * cpus, work // _MIN_TASK_BYTES), 1)
    return min(count if count < cpus else -(-count // cpus) * cpus, _MOST_TASKS, most)


def natural_task_count(plan: Plan) -> int:
    return tasks_for(int(plan.costs().sum()), len(plan.ranges))


def block_count(plan: Plan) -> int:
    """Also where there are few ranges, later steps get a block for each CPU: Ray splits ours."""
    rows = _MOST_TASKS if plan.rows is None else int(plan.rows.sum())
    return max(natural_task_count(plan), min(cluster_cpus(), rows), 1)


def task_count(parallelism: int, plan: Plan, size: int) -> int:
    """`parallelism`, unless it is what Ray would guess by itself: that makes tiny tasks,
    which take more than twice as long.

    Ray makes up for missing tasks by splitting each one's blocks. A divisor of `parallelism`
    therefore still gives that many blocks to a user who did ask for them.
    """
    if parallelism != _rays_guess(size):
        return parallelism
    natural = natural_task_count(plan)
    return natural if natural == _MOST_TASKS else _divisor_from(natural, parallelism)


def rounded_size(plan: Plan, size: int) -> int:
    """`size`, rounded up by the few MiB that give Ray's guess a divisor fit for `task_count`.

    Ray guesses one block a MiB for a small input. 97 MiB would otherwise be read by 97 tasks.
    """
    context = DataContext.get_current()
    if _rays_guess(size) >= context.read_op_min_num_blocks:
        return size
    natural = max(natural_task_count(plan), 1)
    while (guess := _rays_guess(size)) < context.read_op_min_num_blocks:
        if _divisor_from(natural, guess) <= 2 * natural:
            break
        size += context.target_min_block_size
    return size


def _rays_guess(size: int) -> int:
    """By the global settings, even where the dataset has others.

    Ray asks for tasks without the dataset's context to fix its split factor, then with it to run
    them. Two different answers would multiply or divide the number of blocks.
    """
    context = DataContext.get_current()
    guess = context.read_op_min_num_blocks
    if context.target_max_block_size:
        guess = min(guess, size // context.target_min_block_size)
        guess = max(guess, size // context.target_max_block_size)
    return int(guess)


def _divisor_from(lowest: int, number: int) -> int:
    return next((n for n in range(lowest, number) if number % n == 0), number)
