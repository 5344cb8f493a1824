"""Kauffman's NK landscape, whose tables are random words that can be computed wherever they are read."""

import functools
from typing import ClassVar, NamedTuple, final

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float32, Int32, PRNGKeyArray, UInt32

from evojax_lab.bits import nk_maximum, nk_totals
from evojax_lab.bits.landscape import LOOKUP_OPERATIONS, Landscape
from evojax_lab.errors import InputError
from evojax_lab.numerics import draws
from evojax_lab.numerics.bitsets import WORD, to_bits
from evojax_lab.numerics.division import ratio
from evojax_lab.numerics.draws import substreams
from evojax_lab.numerics.hints import computed_once
from evojax_lab.numerics.jitted import jitted
from evojax_lab.settings.declarations import choice, count, flag
from evojax_lab.settings.tracing import Domain

LARGEST_TABULATED_N = 24  # up to which the fitness of every string is stored
_LARGEST_ENUMERATED_N = 30  # up to which the maximum is found by scoring every string
_LARGEST_RING_K = 10  # up to which the maximum under adjacent wiring is found by dynamic programming
_MOST_KEPT_ENTRIES = 2**21  # in the tables of all loci, if they are to be stored
_K_STEP = 4  # beyond `LARGEST_TABULATED_N`, a traced k shares a program with all up to its next multiple of this
_EXACT_BITS = 24  # a float32 holds every whole number of so many bits


class NKTable(NamedTuple):
    """One drawn NK landscape, or a batch of them.

    Attributes:
        loci: Row i has locus i, and then the k others that it depends on.
        seed: The two words from which `NK.contributions` come.
        divisor: A string's fitness is the sum of its whole-number contributions over this.
        fitness: That of every string, indexed with locus i as bit i. None for n above 24.
        maximum: The greatest mean contribution, or NaN unless the landscape is normalised.
        tables: Each locus's whole-number contributions, for n above 24 if k is small enough. Otherwise None.
        optimum: What `NK.optimum` gives, if a metric needs it in every generation. Otherwise None.
    """

    loci: Int32[Array, "*batch n inputs"]
    seed: UInt32[Array, "*batch words"]
    divisor: Float32[Array, "*batch"]
    fitness: Float32[Array, "*batch strings"] | None
    maximum: Float32[Array, "*batch"]
    tables: UInt32[Array, "*batch n entries"] | None = None
    optimum: Array | None = None


@final
class NK(Landscape):
    """Each locus contributes a U(0, 1) table entry, picked by its own bit and k others.

    Fitness is the mean contribution over the landscape's exact maximum. Contributions are whole numbers
    whose sum is exact in float32, so strings rank alike on every device. Up to n = 24 every string's
    fitness is tabulated. Beyond, each locus's table is kept if all fit, and else an entry is computed when it is read.

    >>> landscape = NK(n=8, k=2)
    >>> table = landscape.init(jax.random.key(0))
    >>> landscape.fitness(table, jnp.zeros((5, 8), jnp.int8)).shape
    (5,)
    """

    kind: ClassVar[str] = "nk"
    k: int = count(15, "stated", "NK: other loci that each locus depends on; less than n", low=0, high=4095)
    wiring: str = choice(("random", "adjacent"), "assumed", "NK: k distinct other loci, or the next k on a ring")
    normalise: bool = flag(True, "stated", "NK: divide fitness by the landscape's exact maximum")

    def __check_init__(self) -> None:
        if self.k >= self.n:
            raise InputError(f"landscape.k = {self.k}: must be from 0 to {self.n - 1}, as landscape.n = {self.n}")
        if self.normalise and not (self._is_narrow_ring or self._is_enumerable):
            raise InputError(
                f"landscape.n = {self.n}, landscape.k = {self.k}: the exact maximum of 2^{self.n} strings is out of "
                f"reach, so set landscape.normalise = false. It can be found for n up to {_LARGEST_ENUMERATED_N} with "
                f'k below {LARGEST_TABULATED_N}, and for any n with "adjacent" wiring and k up to {_LARGEST_RING_K}'
            )

    @property
    def max_k(self) -> int:
        """The k that sets the shapes of arrays. It is `k` itself, unless a run traces that to serve a sweep."""
        return self.greatest("k")

    def draw(self, key: PRNGKeyArray) -> NKTable:
        wiring_key, entry_key = substreams(key, 2)
        loci = self._wire(wiring_key)
        seed = jax.random.key_data(entry_key)[:2]
        entries = self._entries(seed)
        totals = nk_totals.tabulate(loci, entries, self.n) if self.n <= LARGEST_TABULATED_N else None
        if not self.normalise:
            greatest = jnp.uint32(self.n << self._entry_bits)
        elif totals is not None:
            greatest = totals.max()
        elif self._is_narrow_ring:
            greatest = nk_maximum.around_the_ring(self.n, self.max_k, entries)
        else:
            greatest = nk_maximum.by_enumeration(loci, entries)
        maximum = ratio(greatest, self.n << self._entry_bits) if self.normalise else jnp.float32(jnp.nan)
        fitness = None if totals is None else ratio(totals, greatest)
        tables = self._tables(seed) if self._keeps_tables else None
        return NKTable(loci, seed, greatest.astype(jnp.float32), fitness, maximum, tables)

    def optimum(self, environment: NKTable) -> Array | None:
        """Return a string of the greatest fitness, or None where the exact maximum is out of reach."""
        entries = self._entries(environment.seed)
        if environment.optimum is not None or not (self._is_narrow_ring or self._is_enumerable):
            return environment.optimum
        if environment.fitness is not None:
            return to_bits(jax.lax.argmax(environment.fitness, 0, jnp.uint32)[None], self.n)
        if self._is_narrow_ring:
            return nk_maximum.optimum_around_the_ring(self.n, self.max_k, entries).astype(jnp.int8)
        return to_bits(nk_maximum.optimum_by_enumeration(environment.loci, entries)[None], self.n)

    def with_optimum(self, environment: NKTable) -> NKTable:
        return environment._replace(optimum=self.optimum(environment))

    def inactive_settings(self) -> dict[str, str]:
        return self._inactive_unless(self.k, "k", "wiring")

    def traceable(self, platform: str) -> dict[str, Domain]:
        if self.n <= LARGEST_TABULATED_N:
            return {"landscape.k": range(self.n), "landscape.wiring": ("random", "adjacent")}
        # A few inputs too many cost little beside a lookup, but would slow a search for the maximum.
        rounded = max(-(-self.k // _K_STEP), 1) * _K_STEP
        if self.normalise or not _tables_fit(self.n, rounded):
            return {}
        return {"landscape.k": range(rounded + 1)}

    def packed_fitness(
        self, environment: NKTable, strings: UInt32[Array, "*agents words"]
    ) -> Float32[Array, "*agents"]:
        if environment.fitness is not None:
            return environment.fitness.at[strings[..., 0]].get(mode="promise_in_bounds")
        if environment.tables is not None:
            return ratio(nk_totals.from_tables(environment.loci, environment.tables, strings), environment.divisor)
        # No table is stored, so each entry is drawn again from the seed.
        alleles = jnp.moveaxis(to_bits(strings, self.n), -1, 0).astype(jnp.uint32)
        locus = jax.lax.broadcasted_iota(jnp.uint32, alleles.shape, 0)
        index = _indices(alleles, environment.loci[:, :WORD])
        # An index of more than a word is hashed down to one, a word at a time.
        for first in range(WORD, self.max_k + 1, WORD):
            index = _word(environment.seed, locus + first * self.n, index)
            index ^= _indices(alleles, environment.loci[:, first : first + WORD])
        entries = _word(environment.seed, locus, index) >> (WORD - self._entry_bits)
        return ratio(entries.sum(axis=0, dtype=jnp.uint32), environment.divisor)

    @jitted
    def contributions(self, environment: NKTable) -> Float32[Array, "n entries"]:
        """Return each locus's table of contributions, from 0 to 1. k must be small enough for them to fit in memory.

        Bit j of an index into row i is the allele at locus `environment.loci[i, j]`.
        """
        return self._tables(environment.seed).astype(jnp.float32) * 2.0**-self._entry_bits

    def costs(self) -> tuple[int, int]:
        if self.n <= LARGEST_TABULATED_N:
            return tabulated_costs(self.n)
        if not self.normalise:
            search_bytes = 0
        elif self._is_narrow_ring:
            search_bytes = 24 * 4**self.max_k  # for each beginning and each window
        else:
            search_bytes = 2**26  # for one block of strings
        wiring_bytes = 16 * self.n**2
        table_bytes = 24 * (self.n << self.max_k) if self._keeps_tables else 0
        per_entry = 15 if self._keeps_tables else 100  # operations to read one, or to draw one
        return search_bytes + wiring_bytes + table_bytes, self.n * (per_entry + 2 * self.max_k)

    @property
    def _keeps_tables(self) -> bool:
        """Whether strings are scored from each locus's stored table."""
        return self.n > LARGEST_TABULATED_N and _tables_fit(self.n, self.max_k)

    @property
    def _is_narrow_ring(self) -> bool:
        """Whether the maximum can be found by dynamic programming around the ring of loci."""
        is_ring = not self.is_traced("wiring") and self.wiring == "adjacent"
        return self.max_k == 0 or (is_ring and self.max_k <= _LARGEST_RING_K)

    @property
    def _is_enumerable(self) -> bool:
        """Whether the maximum can be found by scoring every string."""
        return self.n <= _LARGEST_ENUMERATED_N and self.max_k < LARGEST_TABULATED_N

    @property
    def _entry_bits(self) -> int:
        """The bits of a whole-number contribution: as many as leave a sum of n exact in float32."""
        return _EXACT_BITS - (self.n - 1).bit_length()

    def _entries(self, seed: UInt32[Array, " words"]) -> nk_totals.Entries:
        """Return the function that draws table entries from this seed, given loci and indices."""
        # A mask of the k + 1 bits of an index that count, so that a landscape does not depend on `max_k`.
        read = (jnp.uint32(2) << jnp.minimum(self.k, WORD - 1).astype(jnp.uint32)) - 1
        return jax.tree_util.Partial(functools.partial(_entry, self._entry_bits), seed, read)

    def _tables(self, seed: UInt32[Array, " words"]) -> UInt32[Array, "n entries"]:
        """Draw every entry of every locus's table, as whole numbers."""
        loci = jnp.arange(self.n, dtype=jnp.uint32)
        indices = jnp.arange(2 << self.max_k, dtype=jnp.uint32)
        return self._entries(seed)(loci[:, None], indices[None])

    def _wire(self, key: PRNGKeyArray) -> Int32[Array, "n inputs"]:
        """Draw the loci that each locus reads. Those past `k`, up to `max_k`, are n, which is no locus."""
        itself = jnp.arange(self.n, dtype=jnp.int32)[:, None]
        # The other loci are given as steps around the ring, in order or shuffled.
        ring = jnp.broadcast_to(jnp.arange(1, self.n, dtype=jnp.int32), (self.n, self.n - 1))
        shuffled = jax.lax.sort((draws.words(key, ring.shape), ring), num_keys=1)[1]
        steps = computed_once(jnp.where(self.wiring == "random", shuffled, ring)[:, : self.max_k])
        loci = jax.lax.rem(itself + jnp.pad(steps, ((0, 0), (1, 0))), np.int32(self.n))
        return jnp.where(jax.lax.broadcasted_iota(jnp.int32, loci.shape, 1) <= self.k, loci, self.n)


def tabulated_costs(n: int) -> tuple[int, int]:
    """Return `Landscape.costs` for a landscape that stores the fitness of every string of n loci."""
    return 16 * 2**n, LOOKUP_OPERATIONS


def _tables_fit(n: int, k: int) -> bool:
    return n * 2 << k <= _MOST_KEPT_ENTRIES


def _entry(bits: int, seed: Array, read: Array, locus: Array, index: Array) -> Array:
    """Draw the entries of `bits` bits at these indices of these loci's tables. `read` masks the indices."""
    return _word(seed, locus, index & read) >> (WORD - bits)


def _word(seed: Array, row: Array, column: Array) -> Array:
    return draws.threefry((seed[0], seed[1]), row, column)


def _indices(alleles: UInt32[Array, "n *agents"], loci: Int32[Array, "n inputs"]) -> UInt32[Array, "n *agents"]:
    """Return each locus's index into its table: the word whose bit j is the allele at `loci[locus, j]`."""

    def with_bit(index: Array, column: Array) -> tuple[Array, None]:
        return index << 1 | alleles.at[column].get(mode="promise_in_bounds"), None

    return jax.lax.scan(with_bit, jnp.zeros_like(alleles), loci.T, reverse=True)[0]
