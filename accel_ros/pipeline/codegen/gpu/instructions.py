"""Rewrites a block's arithmetic with the functions of instructions.h. Every bit of the results stays.

A filter on bytes is bound by its instructions, and most of those take bytes out of words and multiply them.
A dot product does both for four bytes at once: those of a word, or those of a column, once four words that
lie one above the other are transposed. A warp is bound by its loads, so it loads words in place of bytes.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from accel_ros.pipeline.codegen.gpu.tiling import Block
from accel_ros.pipeline.language.expr import Bounds, Expr, constant, integer_bounds, make, rounded_to_byte
from accel_ros.pipeline.language.plane import is_warp

HEADER = Path(__file__).with_suffix(".h").read_text()
MIN_RUN = 6  # bytes: two pixels of three channels
_ANY_BITS = (-(2**31), 2**31 - 1)
_EVENLY_SPACED = 1 << 24  # the bit patterns of floats, up to here

# Selectors for `permute`, which names the bytes of its two words 0 to 3 and 4 to 7, lowest digit first.
_LOW_BYTE_ALONE = 0x4440  # if the second word is zero
_LOW_BYTES = 0x1140  # of both, and then zeros if the first word is a byte
_INTERLEAVED = (0x5140, 0x7362)  # their low halves, or their high ones
_HALVES = (0x5410, 0x7632)  # the low half of each, or the high one

Places = dict[Expr, tuple[Expr, int]]  # for a tap on a byte: a word, and the byte's index in it
Terms = dict[Expr, int]  # a sum of values, each with its weight
Quads = dict[Expr, list[int]]  # a sum of bytes: words, each with the weights of its four


def select(block: Block) -> list[list[Expr]]:
    """The block's rows. In them a `word` is one that the block has fetched, and a `call` is to the header."""
    fetched = {tap: (word, shift // 8) for tap, (word, shift) in block.words.items() if _reads_bytes(tap)}
    gathered = _runs(block)
    places = fetched | gathered
    sums = _Sums(block, fetched)
    new: dict[Expr, Expr] = {}
    for value in block.order:
        if value in gathered:
            word, index = gathered[value]
            new[value] = _call("permute", (0, 255), word, 0, _LOW_BYTE_ALONE + index)
        elif value.op == "tap" or not value.args:  # a tap stays whole, since `Reads` knows it by identity
            new[value] = value
        elif value.op == "float" and value.args[0] in places:
            new[value] = _call("byte_as_float", None, *places[value.args[0]])
        elif (unrounded := rounded_to_byte(value)) is not None:
            new[value] = _call("nearest_byte", (0, 255), new[unrounded])
        elif (total := sums.rewritten(value, new)) is not None:
            new[value] = total
        elif (blend := _blended(value, gathered, new)) is not None:
            new[value] = blend
        else:
            new[value] = make(value.op, tuple(new[arg] for arg in value.args), value.bounds)
    return [[new[value] for value in row] for row in block.rows]


class _Sums:
    """The block's integer sums with constant weights."""

    def __init__(self, block: Block, fetched: Places) -> None:
        results = [value for row in block.rows for value in row]
        uses = Counter([*results, *(arg for value in block.order for arg in value.args)])
        # A sum that only a larger sum uses is part of that one.
        self._inner = {
            arg
            for value in block.order
            if _is_sum(value)
            for arg in value.args
            if _is_sum(arg) and uses[arg] == 1
        }
        self._fetched = fetched
        self._columns: dict[Expr, dict[int, Expr]] = defaultdict(dict)  # words, by their row
        for word, _ in fetched.values():
            self._columns[_in_row_zero(word)][word.detail.dy] = word

    def rewritten(self, value: Expr, new: dict[Expr, Expr]) -> Expr | None:
        """None unless `value` is a whole sum, and our instructions serve it."""
        if not _is_sum(value) or value in self._inner:
            return None
        terms: Terms = Counter()
        start = 0
        for term, weight in self._terms(value):
            if term.op == "constant":
                start += weight * term.detail
            else:
                terms[term] += weight
        if abs(start) > _ANY_BITS[1]:
            return None
        if all(term in self._fetched for term in terms):
            return self._dot_products(terms, constant(start))
        if all(term.op == "high_product" and weight == 1 for term, weight in terms.items()):
            return _high_products(value, terms, constant(start), new)
        return None

    def _terms(self, whole: Expr) -> Iterator[tuple[Expr, int]]:
        stack = [(whole, 1)]
        while stack:
            value, weight = stack.pop()
            if value.op == "mul" and _is_sum(value):
                stack.append((value.args[0], weight * value.args[1].detail))
            elif value is whole or value in self._inner:
                stack += [(value.args[1], -weight if value.op == "sub" else weight), (value.args[0], weight)]
            else:
                yield value, weight

    def _dot_products(self, terms: Terms, total: Expr) -> Expr | None:
        choices = [self._quads(terms, self._fetched.__getitem__)]
        if len(terms) > 2:  # or a transposition costs more than it saves
            choices.append(self._quads(terms, self._transposed))
        quads = min(choices, key=len)
        if len(quads) >= len(terms):
            return None
        for word, weights in quads.items():
            if all(0 <= weight < 256 for weight in weights):
                function = "dot_unsigned"
            elif all(-128 <= weight < 128 for weight in weights):
                function = "dot_signed"
            else:
                return None
            as_bytes = bytes(weight % 256 for weight in weights)
            total = _call(function, _ANY_BITS, word, int.from_bytes(as_bytes, "little", signed=True), total)
        return total

    @staticmethod
    def _quads(terms: Terms, place_of: Callable[[Expr], tuple[Expr, int]]) -> Quads:
        quads: Quads = defaultdict(lambda: [0] * 4)
        for tap, weight in terms.items():
            word, index = place_of(tap)
            quads[word][index] += weight
        return quads

    def _transposed(self, tap: Expr) -> tuple[Expr, int]:
        """A word with four bytes of the tap's column, and the tap's index in it."""
        word, index = self._fetched[tap]
        column = self._columns[_in_row_zero(word)]
        row = (word.detail.dy - min(column)) % 4
        top = word.detail.dy - row
        present = [column[dy] for dy in range(top, top + 4) if dy in column]
        a, b, c, d = (column.get(dy, present[0]) for dy in range(top, top + 4))  # a gap gets no weight
        upper = _call("permute", _ANY_BITS, a, b, _INTERLEAVED[index // 2])
        lower = _call("permute", _ANY_BITS, c, d, _INTERLEAVED[index // 2])
        return _call("permute", _ANY_BITS, upper, lower, _HALVES[index % 2]), row


def _runs(block: Block) -> Places:
    """The bytes that a warp reads as part of a long run, in words that count from the run's start."""
    runs: dict[tuple, list[Expr]] = defaultdict(list)
    for tap in block.taps:
        if is_warp(tap) and _reads_bytes(tap):
            runs[tap.args, replace(tap.detail, dx=0)].append(tap)
    places = {}
    for run in runs.values():
        run.sort(key=lambda tap: tap.detail.dx)
        first = run[0]
        if len(run) >= MIN_RUN and run[-1].detail.dx - first.detail.dx == len(run) - 1:
            for n, tap in enumerate(run):
                places[tap] = make("run_word", first.args, _ANY_BITS, (first, len(run), n // 4)), n % 4
    return places


def _blended(value: Expr, gathered: Places, new: dict[Expr, Expr]) -> Expr | None:
    """A dot product, if `value` is a sum of two gathered bytes, each times a weight that is a byte too."""
    if value.op != "add" or any(product.op != "mul" for product in value.args):
        return None
    (a, weight_a), (b, weight_b) = (product.args for product in value.args)
    if a not in gathered or b not in gathered or not _is_byte(weight_a) or not _is_byte(weight_b):
        return None
    (word_a, index_a), (word_b, index_b) = gathered[a], gathered[b]
    pair = _call("permute", _ANY_BITS, word_a, word_b, _LOW_BYTES + 0x10 * index_b + index_a)
    weights = _call("permute", _ANY_BITS, new[weight_a], new[weight_b], _LOW_BYTES)
    return _call("dot_unsigned", value.bounds, pair, weights, 0)


def _reads_bytes(tap: Expr) -> bool:
    return bool(tap.detail.source.dtype == np.uint8)


def _is_byte(value: Expr) -> bool:
    return value.bounds is not None and 0 <= value.bounds[0] <= value.bounds[1] < 256


def _high_products(whole: Expr, products: Terms, total: Expr, new: dict[Expr, Expr]) -> Expr | None:
    operands = [whole, total, *(product.args[0] for product in products)]
    if not all(low >= 0 and high < _EVENLY_SPACED for low, high in map(integer_bounds, operands)):
        return None
    for product in products:
        total = _call("add_high_product", whole.bounds, *new[product].args, total)
    return total


def _is_sum(value: Expr) -> bool:
    if value.bounds is None:
        return False
    return value.op in ("add", "sub") or (value.op == "mul" and value.args[1].op == "constant")


def _in_row_zero(word: Expr) -> Expr:
    return make("word", word.args, None, replace(word.detail, dy=0))


def _call(function: str, bounds: Bounds | None, *arguments: Expr | int) -> Expr:
    return make("call", tuple(map(constant, arguments)), bounds, function)
