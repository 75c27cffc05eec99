"""What every kernel answers. The planner and the generator ask nothing else about a layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, TypeVar

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import Constants
from deltalab.model.graph import Layer, Read
from deltalab.model.ops import Across, Op

OwnOp = TypeVar("OwnOp", bound=Op)
SECOND_AXIS_BYTES = 192  # of stack, for what compilers spill in a layer that has one


class Array(NamedTuple):
    """Part of the C state."""

    name: str
    item_bytes: int
    length: int

    @property
    def bytes(self) -> int:
        return text.round_up(self.item_bytes * self.length)


class Steady(NamedTuple):
    """A layer's one new shared column in each period, which follows the last of its phase."""

    column: int
    phases: int
    beside_edges: bool
    runs: tuple[range, ...] = ()  # the columns of each, if edges may keep sums
    oldest_tap: int = 0  # where its source's ring starts

    def part_of(self, state: Array) -> str:
        """The address of this period's phase in an array that has a part for each."""
        if self.phases == 1:
            return f"s->{state.name}"
        return f"s->{state.name} + {state.length // self.phases} * s->phase_of_{self.phases}"


class CallSite(Protocol):
    """The C around a call, which computes column `i` of a layer."""

    constants: Constants
    kernels: "dict[int, Kernel]"  # of the whole plan
    out: str  # the column's address
    first_real: str  # the first column that is not from before the signal began
    first_edge: int  # the first column that sees padding at the window's end

    def tap(self, read: Read, tap: str = "") -> str:
        """The address of one tap, or of the padding."""

    def taps(self, read: Read) -> list[str]:
        """Lines that put the address of each tap into `taps`."""

    def pads(self, read: Read) -> bool:
        """Whether a tap can be padding. Its address is then null if the read has no fill."""


@dataclass(frozen=True, eq=False)
class Kernel(Generic[OwnOp]):
    """One way to compute a layer's columns. Its cycles are read off emulated profiles."""

    name: ClassVar[str]  # in a plan's table
    serves: ClassVar[Any]  # the type of op
    entry_cycles: ClassVar[int] = 15  # for each run, in and out of its function
    # Code for each column is fetched for each: so many bytes more for each that `spelling` counts.
    spelled_fetches: ClassVar[float] = 1.5

    layer: Layer
    op: OwnOp
    sources: tuple[Layer, ...]  # the layer behind each read
    tuned: bool  # assembly is allowed
    steady: Steady | None
    isa: Isa  # that its cycles are for
    fetch_waits: float  # for each byte of code that a call brings in from flash
    in_ram: int = 0  # the first channels, whose weights have a copy in the state
    borrows: bool = False  # that copy is made for each burst, in room that layers share

    def applies(self) -> bool:
        """Whether it can compute this layer, whose op is of the type that it serves."""
        return True

    @property
    def header(self) -> str:
        """Its source in firmware/kernels."""
        return self.__module__.rpartition(".")[2] + ".h"

    @cached_property
    def read(self) -> Read:
        return self.layer.reads[0]

    @cached_property
    def across(self) -> Across:
        return getattr(self.op, "across", Across())

    @cached_property
    def has_second_axis(self) -> bool:
        return self.across != Across()

    @property
    def columns_per_call(self) -> int:
        return 1

    @property
    def columns_at_once(self) -> int:
        """In one round of its loop over a run."""
        return self.columns_per_call

    # Memory

    @property
    def workspace(self) -> dict[str, int]:
        """Entries that a call needs in the arrays that all layers share, by their names."""
        return {}

    @property
    def state(self) -> list[Array]:
        return []

    @property
    def stack_bytes(self) -> int:
        """What it takes beyond the usual frames."""
        return SECOND_AXIS_BYTES if self.has_second_axis else 0

    # Cycles

    def by_isa(self, dsp: float, thumb2: float, thumb1: float) -> float:
        return {Isa.DSP: dsp, Isa.THUMB2: thumb2, Isa.THUMB1: thumb1}[self.isa]

    def cycles(self, columns: range) -> float:
        return len(columns) * (self.column_cycles() + self.addressing)

    def column_cycles(self) -> float:
        raise NotImplementedError

    @cached_property
    def addressing(self) -> float:
        """Cycles for finding a column and its taps. A layer's only column is at a fixed address."""
        reads = zip(self.layer.reads, self.sources, strict=True)
        addresses = sum(read.kernel for read, source in reads if source.columns > 1)
        addresses += self.layer.columns > 1
        if any(read.pad > 0 for read in self.layer.reads):  # an edge is in one of three places
            addresses *= 2
        return addresses * self.by_isa(9, 9, 16) + 2

    def spelling(self) -> tuple[float, int]:
        """The cycles that code of its own would save a column, and that code's bytes."""
        reads = zip(self.layer.reads, self.sources, strict=True)
        code = 120 + sum(read.kernel * (16 + 4 * source.features) for read, source in reads)
        return 10 + self.addressing / 2, code

    # C

    def define(self, site: CallSite) -> None:
        """Gives `site.constants` what all of its C refers to."""

    def start(self) -> list[str]:
        """C that sets up its state, once that has been zeroed."""
        return []

    def enter(self, index: int) -> list[str]:
        """C that comes first in each of its functions. `index` is the layer's."""
        return []

    def call(self, site: CallSite) -> list[str]:
        """The C that computes columns `first` up to `end`."""
        return text.each_column([f"const int8_t *in = {site.tap(self.read)};", *self.column(site)])

    def column(self, site: CallSite) -> list[str]:
        raise NotImplementedError


class FoldKernel(Kernel[OwnOp]):
    """One way to take a fold's columns into totals, a few at a time."""

    @property
    def totals(self) -> Array:
        """One window's totals."""
        raise NotImplementedError

    def spelling(self) -> tuple[float, int]:
        return 16, 20 + 4 * self.sources[0].features

    def take_cycles(self, columns: int, calls: int) -> float:
        raise NotImplementedError

    def clear_cycles(self) -> float:
        return self.totals.bytes * self.by_isa(0.3, 0.5, 2)

    def take(self, source: str, tap: str, sign: int) -> list[str]:
        """C that takes columns first..end of `source` into `totals`, or with sign -1 out."""
        raise NotImplementedError

    def merge(self, totals: str, others: str) -> str:
        """C that adds `others` to `totals`. Only a sum that can slide needs it."""
        raise NotImplementedError

    def clear(self, totals: str) -> str:
        raise NotImplementedError

    def finish(self, totals: str, out: str) -> str:
        raise NotImplementedError
