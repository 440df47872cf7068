"""The probability that a model writes a value and then ends it, whichever way it ends it.

    P(value) = P(the value's tokens) × P(what follows does not extend the value)

So `7`, `7.` and `7 pens` all count for 7, and `70` and `7.5` do not.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product
from math import prod

import numpy as np
from jaxtyping import Float

from course_utils.models.language_model import LanguageModel
from course_utils.models.vocabulary import Vocabulary
from course_utils.problems.answer_types import ValueBoundary
from course_utils.scoring.queries import Ids, Queries, TokenSet
from course_utils.scoring.scorer import evaluate_queries


@dataclass(frozen=True)
class Completion:
    """One way to write a value and end it: these tokens, and then any of `final_tokens`."""

    ids: tuple[int, ...]
    final_tokens: TokenSet


@dataclass(frozen=True, eq=False)
class ValueRequest:
    """A request for one value's probability after each of several contexts."""

    contexts: Sequence[Ids]
    value_ids: Sequence[int]
    boundary: ValueBoundary


def compute_value_probabilities(
    lm: LanguageModel, requests: Sequence[ValueRequest]
) -> list[Float[np.ndarray, " context"]]:
    """Return each request's probabilities, from one scorer call. Each sums over completions."""
    vocabulary = lm.vocabulary
    queries, shapes = [], []
    for request in requests:
        # Before a digit, the space after "Answer:" is a separate token, and is part of the label.
        label_length = int(vocabulary.texts[request.value_ids[0]] == " ")
        completions = list(list_completions(vocabulary, request.value_ids, request.boundary))
        shapes.append((len(request.contexts), len(completions)))
        for context, completion in product(request.contexts, completions):
            sequence = np.concatenate([context, np.array(completion.ids, dtype=int)])
            positions = np.arange(len(context) + label_length, len(sequence))
            queries.append(Queries(sequence, positions, completion.final_tokens))
    log_probs = (values.sum() for values in evaluate_queries(lm, queries))
    return [
        np.exp(np.fromiter(log_probs, float, prod(shape))).reshape(shape).sum(axis=1).clip(max=1)
        for shape in shapes
    ]


def list_completions(
    vocabulary: Vocabulary, value_ids: Sequence[int], boundary: ValueBoundary
) -> Iterator[Completion]:
    """Yield completions that exclude each other, so that their probabilities add up."""
    ids = tuple(map(int, value_ids))
    yield Completion(ids, find_ending_tokens(vocabulary, boundary))
    # A lone "." ends 7 unless a digit follows, so it needs one more token.
    for token in vocabulary.find_tokens(boundary.lookahead):
        ending = find_ending_tokens(vocabulary, boundary, written=vocabulary.texts[token])
        yield Completion((*ids, token), ending)
    # A value's last marks can share a token with its ending, as the "}" of "{2}" does in "}}".
    suffix = ""
    for index in reversed(range(len(ids))):
        suffix = vocabulary.texts[ids[index]] + suffix
        if any(character.isalnum() or character == "\ufffd" for character in suffix):
            break
        yield Completion(ids[:index], find_merged_endings(vocabulary, boundary, suffix))


@lru_cache(maxsize=64)
def find_ending_tokens(
    vocabulary: Vocabulary, boundary: ValueBoundary, written: str = ""
) -> TokenSet:
    """Return the tokens that end a value, when `written` already follows it."""
    members = np.array([not boundary.is_extension(written + text) for text in vocabulary.texts])
    if not written:  # these have completions of their own
        members[vocabulary.find_tokens(boundary.lookahead)] = False
    return TokenSet(members)


@lru_cache(maxsize=64)
def find_merged_endings(vocabulary: Vocabulary, boundary: ValueBoundary, suffix: str) -> TokenSet:
    """Return the tokens that hold both a value's `suffix` and text that ends the value."""
    members = [
        text.startswith(suffix)
        and text != suffix
        and not boundary.is_extension(text.removeprefix(suffix))
        for text in vocabulary.texts
    ]
    return TokenSet(np.array(members))
