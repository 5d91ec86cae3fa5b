"""The order of an epoch, as arithmetic."""

from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from raysafe.blocks.layout import offsets_of
from raysafe.corpus.order import Epoch, Runs, Seat, rows_by_corpus

RUN = st.tuples(st.integers(1, 200), st.floats(1, 300))
CORPORA = st.lists(st.lists(RUN, min_size=1, max_size=6), min_size=1, max_size=3)
SMALL = st.integers(1, 4)


def runs_of(sizes):
    lengths, row_bytes = map(np.array, zip(*sizes, strict=True))
    return Runs(offsets_of(lengths)[:-1], lengths, row_bytes)


def epochs(corpora, weights=None, ranks=1, workers=1, number=0, buffer_bytes=5000):
    runs = list(map(runs_of, corpora))
    counts = rows_by_corpus([each.rows for each in runs], weights, ranks)
    seats = (Seat(r, ranks, w, workers) for r in range(ranks) for w in range(workers))
    return [Epoch(runs, counts, buffer_bytes, 0, number, seat) for seat in seats]


def numbers_in(rounds):
    for lanes, order in rounds:
        spans = (span for lane in lanes for span in zip(lane.firsts, lane.lengths, strict=True))
        yield from np.concatenate([np.arange(at, at + n) for at, n in spans])[order].tolist()


def rows(epoch, done=0):
    taken = enumerate(epoch.taken_before(done))
    sources = [numbers_in(epoch.rounds(corpus, count)) for corpus, count in taken]
    return [(corpus, next(sources[corpus])) for corpus in epoch.owners(done)]


@given(CORPORA, SMALL, SMALL, SMALL)
def test_each_row_comes_once_and_all_ranks_are_alike(corpora, ranks, workers, number):
    given = {each.seat: rows(each) for each in epochs(corpora, None, ranks, workers, number)}
    seen = Counter(row for own in given.values() for row in own)
    wanted = {(at, n) for at, sizes in enumerate(corpora) for n in range(runs_of(sizes).rows)}
    assert seen.keys() == wanted and seen.total() - len(wanted) < ranks
    assert len({(seat.worker, len(own)) for seat, own in given.items()}) == workers


@given(CORPORA, SMALL, st.data())
def test_weights_are_exact_and_no_row_repeats_early(corpora, workers, data):
    weights = [data.draw(st.integers(1, 9)) for _ in corpora]
    lengths = [runs_of(sizes).rows for sizes in corpora]
    seen = Counter()
    for number in range(3):
        own = Counter(r for e in epochs(corpora, weights, 1, workers, number) for r in rows(e))
        seen += own
        assert own.total() == sum(lengths)
        for corpus, length in enumerate(lengths):
            share = sum(lengths) * weights[corpus] / sum(weights)
            assert abs(sum(own[corpus, n] for n in range(length)) - share) < 1
            for counted in (own, seen):
                assert np.ptp([counted[corpus, n] for n in range(length)]) <= 1


@given(CORPORA, SMALL, st.floats(0, 1), st.sampled_from([1, 5000, 1 << 30]))
def test_the_rest_of_an_epoch_is_the_same_from_any_place(corpora, ranks, share, buffer_bytes):
    epoch = epochs(corpora, [1, 2, 7][: len(corpora)], ranks, 2, 1, buffer_bytes)[0]
    whole = rows(epoch)
    done = round(share * len(whole))
    assert rows(epoch, done) == whole[done:]


@given(st.lists(RUN, min_size=1, max_size=30))
def test_a_round_fits_the_buffer_but_for_a_row_in_each_lane(sizes):
    for lanes, _ in epochs([sizes])[0].rounds(0, 0):
        held = sum((lane.lengths * lane.row_bytes).sum() for lane in lanes)
        assert held <= 5000 + 300 * len(lanes)


def test_files_that_cannot_be_cut_are_mixed_and_so_are_corpora():
    (epoch,) = epochs([[(1000, 100)] * 16, [(1000, 100)]], [3, 1], buffer_bytes=50_000)
    given = rows(epoch)
    for start in range(0, len(given) - 64, 64):
        batch = given[start : start + 64]
        assert len({number // 1000 for corpus, number in batch if corpus == 0}) >= 5
        assert 5 <= sum(corpus for corpus, _ in batch) <= 28


def test_a_rank_gets_other_rows_of_a_single_run_in_each_epoch():
    firsts = (epochs([[(1000, 100)]], ranks=2, number=number)[0] for number in range(4))
    assert len({frozenset(rows(epoch)) for epoch in firsts}) == 4
