"""The moment–cumulant formulas on words, by recursion on the block of the first letter.

A word is a tuple of integers, one for each variable, and each word is worked out once. Classical
variables commute, so their words are kept sorted.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache
from math import comb, prod

from symrm.combinatorics.values import TERMS
from symrm.exact.scalars import Scalar, term_count
from symrm.exact.size_limits import Limit

Word = tuple[int, ...]
Functional = Callable[[Word], Scalar]

JOINT_KINDS = ("classical", "free", "boolean")

LETTERS = Limit("word_length", 200, "number of variables in a joint moment or cumulant")
STEPS = Limit("word_steps", 2_000_000, "number of steps for a joint moment or cumulant")

_MANY_TERMS = 5_000


class WorkCount:
    """Counts the steps of one computation, and stops it at the limit."""

    def __init__(self) -> None:
        self._spent, self._allowed = 0, STEPS.value

    def spend(self, steps: int, letters: int = 0) -> None:
        """Count steps on words of about so many letters, which take longer to copy and look up."""
        self._spent += steps * (16 + letters) // 16
        if self._spent > self._allowed:
            STEPS.require(self._spent, "The work was stopped there.")

    def counted(self, total: Scalar) -> Scalar:
        """Return a partial sum, once the work on its terms is counted."""
        if (terms := term_count(total)) > 1:
            TERMS.require(terms)
            self.spend(terms // 8)
        return total


def _block_count(word: Word, kind: str) -> int:
    if kind == "classical":
        return prod(count + 1 for count in Counter(word).values())
    ending_in: dict[int, int] = {}
    for letter in word:
        ending_in[letter] = 1 + sum(ending_in.values())
    return sum(ending_in.values()) if kind == "free" else len(word)


def require_feasible(word: Word, kind: str) -> None:
    """Refuse at once a word that has too many distinct blocks."""
    advice = "Where most cumulants vanish, use max_order or mixed_moment."
    STEPS.require(_block_count(word, kind) * len(word), advice)


def moments_of_words(cumulant: Functional, kind: str, longest: int) -> Functional:
    """Return the moments, given cumulants that vanish on words of more than `longest` letters."""
    effort = WorkCount()

    @cache
    def moment(word: Word) -> Scalar:
        total: Scalar = 0 if word else 1
        for block, weight, rest in _first_blocks(word, kind, moment, longest, effort):
            if value := cumulant(block):
                total = effort.counted(total + value * weight * moment(rest))
        return total

    return moment


def cumulants_of_words(moment: Functional, kind: str) -> Functional:
    """Return the cumulants, given the moments of words that are not empty."""
    effort = WorkCount()

    @cache
    def cumulant(word: Word) -> Scalar:
        total = moment(word)
        splits = _first_blocks(word, kind, moment, len(word) - 1, effort)
        terms = [
            (block, weight * moment(rest) if rest else weight) for block, weight, rest in splits
        ]
        if len(terms) > _MANY_TERMS:  # each block is split in turn: see what that will cost
            STEPS.require(sum(_block_count(block, kind) for block, value in terms if value))
        for block, value in terms:
            if value:
                total = effort.counted(total - value * cumulant(block))
        return total

    return cumulant


def _first_blocks(
    word: Word, kind: str, moment: Functional, longest: int, effort: WorkCount
) -> Iterator[tuple[Word, Scalar, Word]]:
    """Yield the terms of m(word) = Σ κ(block)·weight·m(rest) for blocks up to `longest`."""
    if not word or longest < 1:
        return
    if kind == "boolean":
        for cut in range(1, min(len(word), longest) + 1):
            yield word[:cut], 1, word[cut:]
    elif kind == "classical":
        splits: list[tuple[Word, int, Word]] = [(word[:1], 1, ())]
        done = 1
        for count in Counter(word[1:]).values():
            later, shorter, splits = word[done:], splits, []
            for block, weight, rest in shorter:
                if len(block) == longest:
                    yield block, weight, rest + later
                    continue
                for j in range(min(count, longest - len(block)) + 1):
                    splits.append(
                        (block + later[:j], weight * comb(count, j), rest + later[j:count])
                    )
            done += count
            effort.spend(len(splits), len(word))
        yield from splits
    else:
        # reached[i] holds the blocks that end at position i, weighted by the moments of their gaps.
        reached: list[dict[Word, Scalar]] = [{word[:1]: 1}, *({} for _ in word[1:])]
        for start, blocks in enumerate(reached, 1):
            rest = word[start:]
            yield from ((block, weight, rest) for block, weight in blocks.items())
            growing = [(block, weight) for block, weight in blocks.items() if len(block) < longest]
            effort.spend(len(blocks) + (len(word) - start) * bool(growing), len(word))
            for stop in range(start, len(word)) if growing else ():
                if gap := moment(word[start:stop]) if stop > start else 1:
                    effort.spend(len(growing), longest // 2)
                    target, letter = reached[stop], word[stop : stop + 1]
                    for block, weight in growing:
                        longer = block + letter
                        target[longer] = target.get(longer, 0) + weight * gap
