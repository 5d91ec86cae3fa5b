"""The one comparison of what two listings say of a file."""

import pytest

from raysafe.stores.stamps import Change, Stamp, change_between

HERE, THERE = "0a0a0a0a", "0b0b0b0b"
SECOND = 10**9


@pytest.mark.parametrize(
    ("then", "now", "change"),
    [
        ((1, 5, f"7 9 {HERE}"), (1, 5, f"7 9 {HERE}"), Change.NONE),
        ((1, 5, f"7 9 {HERE}"), (1, 5, f"7 9 {THERE}"), Change.NONE),  # A shared disk.
        ((1, 5, f"7 9 {HERE}"), (1, 5, f"7 10 {HERE}"), Change.SEEN),  # Its time was set back.
        ((1, 5, f"7 9 {HERE}"), (1, 5, f"8 9 {HERE}"), Change.SEEN),
        ((1, 5, f"7 9 {HERE}"), (1, 5, f"8 9 {THERE}"), Change.UNKNOWN),  # A node's own copy.
        ((1, 5, f"7 9 {HERE}"), (1, 4, f"8 9 {THERE}"), Change.SEEN),
        ((1, 5, "etag"), (1, 6, "etag"), Change.NONE),
        ((1, 5, "etag"), (1, 5, "other"), Change.SEEN),
        ((1, 5, "etag"), (2, 5, "etag"), Change.SEEN),
        ((1, SECOND + 5, "etag"), (1, SECOND, None), Change.NONE),
        ((1, SECOND + 5, None), (1, SECOND + 6, None), Change.SEEN),
        ((1, None, None), (1, None, None), Change.UNKNOWN),
    ],
)
def test_what_two_stamps_show(then, now, change):
    assert change_between(Stamp(*then), Stamp(*now)) is change


def test_a_hashed_stamp_is_the_same_on_every_machine():
    here, there, later = (Stamp(1, 5, v).hashed() for v in (f"7 9 {HERE}", f"7 9 {THERE}", "7 10"))
    assert here == there != later
