"""The tables of Jajal et al., "Interoperability in Deep Learning" (ISSTA 2024)."""

import itertools
from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import TypeVar

import msgspec
import numpy as np

from harness.analysis.corpus import Corpus
from harness.analysis.sequences import Miner
from harness.graph.model import Array
from harness.judge.outcome import Outcome

Ops = tuple[str, ...]
Word = TypeVar("Word", str, Ops)

MIN_LENGTH = 3
MIN_MODELS = 2
MIN_BLOCK = 4
DEFAULT_MAX_LENGTH = 32
MAX_SEQUENCES = 20_000
MAX_MERGE_PAIRS = 250_000


class Baseline(StrEnum):
    """The set of models that the failing ones are compared with."""

    PASSING = "passing"
    SUITE = "suite"


class SharedSequence(msgspec.Struct, frozen=True):
    """An operator sequence, and how many failing models hold it."""

    ops: Ops
    failing: int


class StudyTable(msgspec.Struct, kw_only=True):
    """The failing models set against one other set."""

    against: Baseline
    target: str = ""
    outcome: Outcome | None = None
    sequences: list[SharedSequence]
    """Of three or more operators, in at least two failing models and in none of the other set."""
    up_to: int | None
    """Longer sequences were left out, at a limit. None if none were."""
    merged: list[Ops]
    merged_up_to: int | None
    """Longer sequences were left out of the merge, at a limit."""
    per_model: dict[str, int]
    """How many of the sequences each failing model holds."""
    ops_only_failing: list[str]
    ops_only_other: list[str]


def tabulate(corpus: Corpus, failed: Array, other: Array, against: Baseline, max_length: int) -> StudyTable:
    """Compares the cases that `failed` marks with those that `other` marks."""
    corpus = corpus.only((failed | other)[corpus.node_case])
    miner = Miner(corpus, failed, MIN_MODELS)
    sequences: list[SharedSequence] = []
    per_model, longest = np.zeros(corpus.cases, np.int64), 0
    for level in miner:
        if level.length > max_length:
            break
        if level.length >= MIN_LENGTH:
            only = level.select(level.support(other) == 0)
            if len(sequences) + len(only.ops) > MAX_SEQUENCES:
                break
            sequences.extend(map(SharedSequence, only.names(), only.support(failed).tolist()))
            per_model += np.bincount(only.holders.items, minlength=corpus.cases)
        longest = level.length
    mergeable = _mergeable([sequence.ops for sequence in sequences])
    in_failing, in_other = (_ops_of(corpus, cases) for cases in (failed, other))
    return StudyTable(
        against=against,
        sequences=sorted(sequences, key=lambda sequence: -sequence.failing),
        up_to=None if miner.complete else longest,
        merged=merge(mergeable),
        merged_up_to=None if len(mergeable) == len(sequences) else len(sequences[len(mergeable)].ops) - 1,
        per_model={corpus.labels[case]: int(per_model[case]) for case in np.flatnonzero(failed)},
        ops_only_failing=sorted(in_failing - in_other),
        ops_only_other=sorted(in_other - in_failing),
    )


def _ops_of(corpus: Corpus, cases: Array) -> set[str]:
    return {corpus.ops[op] for op in np.unique(corpus.node_op[cases[corpus.node_case]]).tolist()}


def _mergeable(sequences: list[Ops]) -> list[Ops]:
    """The sequences, which come shortest first, up to the greatest length at which few enough pairs share a block."""
    holders: dict[Ops, int] = {}
    pairs = 0
    for index, sequence in enumerate(sequences):
        partners = 0
        for block in _windows(sequence, MIN_BLOCK):
            partners |= holders.get(block, 0)
            holders[block] = holders.get(block, 0) | 1 << index
        pairs += partners.bit_count()
        if pairs > MAX_MERGE_PAIRS:
            return [shorter for shorter in sequences if len(shorter) < len(sequence)]
    return sequences


def merge(sequences: Iterable[Ops]) -> list[Ops]:
    """For each pair in sorted order, adds its common blocks and drops the pair. Repeats while the set shrinks."""
    given = set(sequences)
    letters = {op: chr(index) for index, op in enumerate(sorted({op for ops in given for op in ops}))}
    words = sorted("".join(letters[op] for op in ops) for ops in given)
    while len(merged := _merge_once(words)) < len(words):
        words = sorted(merged)
    names = list(letters)
    return [tuple(names[ord(letter)] for letter in word) for word in words]


def _merge_once(words: list[str]) -> set[str]:
    holders: dict[str, list[int]] = {}
    for index, word in enumerate(words):
        for block in set(_windows(word, MIN_BLOCK)):
            holders.setdefault(block, []).append(index)
    merged = set(words)
    for index, a in enumerate(words):
        partners = set(itertools.chain.from_iterable(holders[block] for block in _windows(a, MIN_BLOCK)))
        for b in (words[other] for other in sorted(partners) if other > index):
            merged.update(common_blocks(a, b))
            merged.discard(a)
            merged.discard(b)
    return merged


def common_blocks(a: str, b: str) -> list[str]:
    """The matching blocks of four or more that difflib finds, in a tenth of its time."""
    start, size = 0, MIN_BLOCK - 1
    for index in range(len(a) - size):
        while index + size < len(a) and a[index : index + size + 1] in b:
            start, size = index, size + 1
    if size < MIN_BLOCK:
        return []
    block = a[start : start + size]
    before, _, after = b.partition(block)
    left = common_blocks(a[:start], before) if min(start, len(before)) >= MIN_BLOCK else []
    right = common_blocks(a[start + size :], after) if len(after) >= MIN_BLOCK else []
    return [*left, block, *right]


def _windows(items: Word, size: int) -> Iterator[Word]:
    return (items[start : start + size] for start in range(len(items) - size + 1))
