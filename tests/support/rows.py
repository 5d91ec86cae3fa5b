"""Hypothesis strategies for JSON rows whose fields mostly keep one shape."""

from hypothesis import strategies as st

EDGES = [
    sign * (2**bits + step) for sign in (1, -1) for bits in (53, 63, 64) for step in (-1, 0, 1)
]
keys = st.sampled_from(["a", "b", "c", "é", "", 'q"', "a.b", "\\\0"])
leaves = [
    st.booleans(),
    st.integers(-9, 9),
    st.sampled_from(EDGES) | st.integers(0, 9),
    st.floats() | st.integers(-9, 9),
    st.text(max_size=8),
]
anything = st.recursive(
    st.one_of(st.none(), *leaves),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
    max_leaves=6,
)


def _objects(shapes):
    return st.dictionaries(keys, shapes, min_size=1, max_size=3).map(
        lambda fields: st.fixed_dictionaries({}, optional=fields)
    )


# Strategies that each draw values of one shape, so that most fields get a real type.
shapes = st.recursive(
    st.sampled_from([*leaves, anything]),
    lambda inner: (inner.map(lambda s: st.lists(s, max_size=3)) | _objects(inner)).map(
        lambda shape: st.one_of(shape, shape, st.none())
    ),
    max_leaves=5,
)
row_lists = _objects(shapes).flatmap(lambda row: st.lists(row, min_size=1, max_size=12))
