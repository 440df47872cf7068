"""Split work on many traces into groups that share forward passes and fit in the prefix tree."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from course_utils.models.language_model import LanguageModel
from course_utils.models.prefix_tree import count_shared_tokens
from course_utils.scoring.queries import Ids


def split_into_groups[T](
    lm: LanguageModel,
    items: Iterable[T],
    get_sequences: Callable[[T], Sequence[Ids]],
    max_size: int | None = None,
) -> Iterator[list[T]]:
    """Yield consecutive items whose sequences stay in the tree between one call and the next.

    An item that exceeds that limit is a group of its own. A full group is yielded before the next
    item is requested.
    """
    group: list[T] = []
    previous: tuple[int, ...] = ()
    token_count = 0
    for item in items:
        sequences = sorted(tuple(ids.tolist()) for ids in get_sequences(item))
        # The prefix that it shares with the previous item, such as the prompt, is stored once.
        token_count += count_added_tokens(previous, sequences)
        if group and token_count > lm.tree.retained_count:
            yield group
            group, token_count = [], count_added_tokens((), sequences)
        group.append(item)
        previous = sequences[-1] if sequences else previous
        if len(group) == max_size or token_count > lm.tree.retained_count:
            yield group
            group, previous, token_count = [], (), 0
    if group:
        yield group


def count_added_tokens(previous: tuple[int, ...], sequences: Sequence[tuple[int, ...]]) -> int:
    """Return the nodes that sorted `sequences` add to a tree that holds `previous`."""
    pairs = pairwise([previous, *sequences])
    return sum(len(ids) - count_shared_tokens(before, ids) for before, ids in pairs)
