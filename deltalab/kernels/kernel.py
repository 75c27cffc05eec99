"""What every kernel answers. The planner and the generator ask nothing else about a layer."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, NamedTuple, Protocol, TypeVar

from deltalab.cores import Isa
from deltalab.kernels import text
from deltalab.kernels.constants import Constants
from deltalab.model.graph import Layer, Read
from deltalab.model.ops import Op

OwnOp = TypeVar("OwnOp", bound=Op)
SECOND_AXIS_BYTES = 192  # of stack, for what compilers spill in a layer that has one


def by_isa(isa: Isa, dsp: float, thumb2: float, thumb1: float) -> float:
    return {Isa.DSP: dsp, Isa.THUMB2: thumb2, Isa.THUMB1: thumb1}[isa]


class Workspace(NamedTuple):
    """Entries that a call needs in the two arrays that all layers share."""

    patch: int = 0  # int16
    sums: int = 0  # int32


class Array(NamedTuple):
    """Part of the state that is one layer's own."""

    name: str
    item_bytes: int
    length: int


class Steady(NamedTuple):
    """A layer's one new shared column in each period, which follows the last of its phase."""

    column: int
    phases: int
    beside_edges: bool
    runs: tuple[tuple[int, int], ...] = ()  # the first and end of each, if edges may keep sums
    oldest_tap: int = 0  # where its source's ring starts

    def own_part(self, state: Array) -> str:
        """The address of this period's phase in an array that has a part for each."""
        offset = state.length // self.phases * (self.phases > 1), f"s->phase_of_{self.phases}"
        return text.linear((1, f"s->{state.name}"), offset)


class CallSite(Protocol):
    """The C around a call, which computes column `i` of a layer."""

    constants: Constants
    kernels: "dict[int, Kernel]"  # of the whole plan
    out: str  # the column's address

    @property
    def first_real(self) -> str:
        """The first column that is not from before the signal began."""

    @property
    def first_edge(self) -> int:
        """The first column that sees padding at the window's end."""

    def tap(self, read: Read, tap: str = "") -> str:
        """The address of one tap, or of the padding."""

    def taps(self, read: Read) -> list[str]:
        """Lines that put the address of each tap into `taps`."""

    def pads(self, read: Read) -> bool:
        """Whether a tap can be padding. Its address is then null if the read has no fill."""

    def each_column(self, body: list[str]) -> list[str]:
        """`body` in a loop over the run's columns, which are `first` up to `end`."""


@dataclass(frozen=True, eq=False)
class Kernel(Generic[OwnOp]):
    """One way to compute a layer's columns."""

    name: ClassVar[str]  # in a plan's table
    header: ClassVar[str]  # its source in firmware/kernels
    serves: ClassVar[type[Op]]
    entry_cycles: ClassVar[int] = 15  # for each run, in and out of its function

    layer: Layer
    op: OwnOp
    sources: tuple[Layer, ...]  # the layer behind each read
    tuned: bool  # assembly is allowed
    steady: Steady | None
    resident: bool = False  # its weights are copied to RAM

    def applies(self) -> bool:
        """Whether it can compute this layer, whose op is of the type that it serves."""
        return True

    @property
    def columns_per_call(self) -> int:
        return 1

    @property
    def columns_at_once(self) -> int:
        """In one round of its loop over a run."""
        return self.columns_per_call

    def spelling(self, columns: int) -> tuple[float, float]:
        """The cycles that code for each of so many columns would save, and its bytes."""
        reads = zip(self.layer.reads, self.sources, strict=True)
        code = 120 + sum(read.kernel * (16 + 4 * source.features) for read, source in reads)
        return 10 * columns + self.addressing(Isa.DSP, columns) / 2, columns * code

    @property
    def workspace(self) -> Workspace:
        return Workspace()

    @property
    def state(self) -> list[Array]:
        return []

    @property
    def weight_bytes(self) -> int:
        """What `resident` would add to the state, or 0 if it has no use for that."""
        return 0

    @property
    def stack_bytes(self) -> int:
        """What it takes beyond the usual frames."""
        return 0

    def cycles(self, isa: Isa, first: int, end: int) -> float:
        """An estimate for columns first..end, read off emulated profiles."""
        return (end - first) * self.column_cycles(isa) + self.addressing(isa, end - first)

    def column_cycles(self, isa: Isa) -> float:
        raise NotImplementedError

    def start(self) -> list[str]:
        """C that sets up its state, once that has been zeroed."""
        return []

    def call(self, site: CallSite) -> list[str]:
        """The C that computes a run of columns. Its constants go to `site.constants`."""
        raise NotImplementedError

    def addressing(self, isa: Isa, columns: int) -> float:
        """Cycles for finding the columns and their taps."""
        each = by_isa(isa, 9, 9, 16)
        return columns * (self._addresses_in_rings * each + 2)

    @cached_property
    def _addresses_in_rings(self) -> float:
        """A layer of one column is at a fixed address. An edge can be in one of three places."""
        taps = sum(
            r.kernel * (x.columns > 1) for r, x in zip(self.layer.reads, self.sources, strict=True)
        )
        return (taps + (self.layer.columns > 1)) * (1 + any(r.pad > 0 for r in self.layer.reads))


class FoldKernel(Kernel[OwnOp]):
    """One way to take a fold's columns into totals, a few at a time."""

    @property
    def totals(self) -> Array:
        """One window's totals."""
        raise NotImplementedError

    def spelling(self, columns: int) -> tuple[float, float]:
        return 16 * columns, columns * (20 + 4 * self.sources[0].features)

    def take_cycles(self, isa: Isa, columns: int, run: int) -> float:
        raise NotImplementedError

    def clear_cycles(self, isa: Isa) -> float:
        return self.totals.length * self.totals.item_bytes * by_isa(isa, 0.3, 0.5, 2)

    def take(self, site: CallSite, source: str, tap: str, sign: int) -> list[str]:
        """C that takes columns first..end of `source` into `totals`, or with sign -1 out."""
        raise NotImplementedError

    def merge(self, site: CallSite, totals: str, others: str) -> list[str]:
        """C that adds `others` to `totals`. Only a sum that can slide needs it."""
        raise NotImplementedError

    def clear(self, site: CallSite, totals: str) -> list[str]:
        raise NotImplementedError

    def finish(self, site: CallSite, totals: str, out: str) -> list[str]:
        raise NotImplementedError
