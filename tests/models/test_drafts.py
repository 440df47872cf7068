"""Drafts for speculative decoding. generation/test_engine.py tests their verification."""

from hypothesis import given
from hypothesis import strategies as st

from course_utils.models.drafts import MATCH_LENGTHS, build_draft, find_repeated_suffix


@given(st.lists(st.sampled_from([0, 0xD800, 0xDC00, 0xFEFF, 151_935]), min_size=1, max_size=60))
def test_repeated_suffix_equals_exhaustive_search(ids):
    matches = [
        (length, end)
        for length in MATCH_LENGTHS
        for end in range(length, len(ids))
        if ids[end - length : end] == ids[-length:]
    ]
    assert find_repeated_suffix(ids) == max(matches, default=(0, len(ids)))


def test_draft_continues_the_earlier_occurrence():
    assert build_draft([1, 2, 3, 4, 5, 6, 9, 1, 2, 3, 4], 1, on_cpu=True)[:3] == [5, 6, 9]


def test_draft_continues_a_loop_past_the_end_of_the_text():
    assert build_draft([1, 2] * 20, 1, on_cpu=True)[:6] == [1, 2, 1, 2, 1, 2]


def test_no_draft_without_a_match_or_for_a_short_match_in_a_full_batch():
    assert build_draft([1, 2, 3], 1, on_cpu=True) == []
    assert build_draft([1, 2, 1], 32, on_cpu=True) == []
    assert build_draft([1, 2, 1], 1, on_cpu=True)[:1] == [2]
