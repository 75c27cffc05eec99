"""The plan: a plain value that the NumPy stream, the C, the RAM figures and the pictures share.

Work repeats with a period, normally the stride. Column numbers always count from the start of
the window that ends with the current period. The first periods end windows that begin before
the signal does: they fill the rings and decide nothing.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple, cast

import numpy as np

from deltalab.cores import Target
from deltalab.cores.devices import Device, usual_device
from deltalab.cores.flash import Flash
from deltalab.kernels.dot import DotKernel
from deltalab.kernels.kernel import Array, FoldKernel, Kernel
from deltalab.model.geometry import Geometry, geometry_of
from deltalab.model.graph import Model
from deltalab.plan.carry import streamed_layers

# The deepest chain of calls, without what the kernels add. It leaves room above the most that GCC
# and Clang were seen to use on any core, with optimisation on.
FRAME_BYTES = 288
WORKSPACE = {"patch": 2, "sums": 4, "weights": 4}  # what kernels share, and an item's bytes


class Folding(StrEnum):
    """How a fold gets from one window's totals to the next."""

    RESCAN = "rescan"  # it adds up every column again
    SLIDE = "slide"  # it adds the columns that enter, and removes those that leave
    PENDING = "pending"  # each new column goes into the totals of every window that will hold it


class Variant(StrEnum):
    """Whether windows share their columns (delta), and whether the assembly kernels run (tuned)."""

    PLAIN_WINDOW = "plain window"
    TUNED_WINDOW = "tuned window"
    PLAIN_DELTA = "plain delta"
    TUNED_DELTA = "tuned delta"


@dataclass(frozen=True)
class Strategy:
    """The choices that trade cycles against RAM. Every strategy is exact."""

    folding: Folding = Folding.RESCAN
    keep: str | None = None  # the last layer that may keep a ring; later ones recompute
    twin: str | None = None  # a second pipeline from this layer redoes the oldest columns
    tuned: bool = True  # DSP kernels where the compiler has them
    most_columns: float = math.inf  # in one call of a kernel; more need longer bursts
    chains: bool = True  # a batch norm's two steps are one layer
    edge_sums: bool = False  # edges may keep the sums of their taps on shared columns
    burst: int = 0  # samples between bursts of work


class Action(StrEnum):
    COMPUTE = "compute"  # write columns of the layer
    ADD = "add"  # a fold takes in columns of its source, for this window
    SPREAD = "spread"  # the same, for every pending window that holds them
    ADD_EDGE = "add_edge"  # a sliding sum takes them into totals of their own, for one decision
    REMOVE = "remove"  # a sliding sum lets go of them
    CLEAR = "clear"  # a fold's totals for this window start afresh


class Run(NamedTuple):
    """Do `action` on columns first..end once sample `sample` of the window has arrived."""

    sample: int
    layer: int
    action: Action
    first: int
    end: int
    always: bool  # False for work that only a decision needs
    read: int = 0  # which of a fold's reads supplies the columns
    edges: int = 0  # last columns that only a decision needs, although the run is done always

    @property
    def columns(self) -> range:
        return range(self.first, self.end)

    @property
    def while_waiting(self) -> "Run":
        """What is left of it in a period that decides nothing."""
        return self._replace(end=self.end - self.edges, edges=0)


class Ring(NamedTuple):
    """Slots that are reused in turn: one set for each phase, moving `advance` slots each round."""

    slots: int
    phases: int = 1
    advance: int = 0

    def slot(self, period, place):  # type: ignore[no-untyped-def]  # for numbers and arrays alike
        rounds, phase = divmod(period, self.phases)
        return phase * self.slots + (rounds * self.advance + place) % self.slots

    @property
    def size(self) -> int:
        return self.phases * self.slots


class Store(NamedTuple):
    """Where some of a layer's columns are: a ring of their own, or a place in the scratch."""

    columns: range
    ring: Ring
    scratch_offset: int = 0

    @property
    def is_kept(self) -> bool:
        """Whether the columns outlive the period."""
        return self.ring.advance > 0


class Fold(NamedTuple):
    """A layer that adds columns into totals one by one: a global pool, or flatten and dense."""

    mode: Folding
    shared: range  # the shared columns among its taps
    advance: int  # how many of them are new in a period
    totals: Ring
    edges_apart: bool = False  # one more set of totals follows the ring

    @property
    def sets(self) -> int:
        return self.totals.size + self.edges_apart

    def oldest_real(self, warmup: int) -> int:
        """While `warmup` periods remain, columns before this one are part of no real window."""
        return self.shared.start + math.ceil(warmup / self.totals.phases) * self.advance


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    source: Model  # as the user gave it
    target: Target  # the core on which this is the fastest plan; its C builds on every core
    stride: int
    period: int
    device: Device | None  # the part that it is tuned for and has to fit, if one was named
    model: Model  # with the layers that the strategy adds
    strategy: Strategy
    runs: tuple[Run, ...]
    stores: list[list[Store]]  # for each layer, from its first columns to its last
    scratch_bytes: int
    folds: dict[int, Fold]
    kernels: dict[int, Kernel]  # for each layer that is computed
    spelled: frozenset[Run] = frozenset()  # runs whose columns each have code of their own
    ram_budget: int | None = None

    @property
    def part(self) -> Device:
        return self.device or usual_device(self.target.name)

    @cached_property
    def flash(self) -> Flash:
        return self.part.flash()

    @property
    def warmup(self) -> int:
        """Periods before the first decision."""
        return (self.model.window - 1) // self.period

    @property
    def most_columns(self) -> int:
        """In one call of a kernel that is not a fold's."""
        others = self.kernels.keys() - self.folds.keys()
        return max((self.kernels[index].columns_per_call for index in others), default=1)

    @cached_property
    def rings(self) -> dict[str, Ring]:
        """The ring of each layer that has one: of columns or, for a fold, of totals."""
        names = [layer.name for layer in self.model.layers]
        rings = {
            name: store.ring
            for name, stores in zip(names, self.stores, strict=True)
            for store in stores
            if store.is_kept
        }
        return rings | {names[index]: fold.totals for index, fold in self.folds.items()}

    @property
    def counts_warmup(self) -> bool:
        """Whether some layer must ignore the columns from before the first sample."""
        slides = any(fold.mode is Folding.SLIDE for fold in self.folds.values())
        return slides or self.model.carries_state

    @property
    def counters(self) -> list[str]:
        counters = ["sample", "wait", "warmup"] if self.counts_warmup else ["sample", "wait"]
        phases = sorted({ring.phases for ring in self.rings.values()} - {1})
        counters += [f"phase_of_{count}" for count in phases]
        return counters + [
            f"{name}_head" for name, ring in self.rings.items() if ring.advance % ring.slots
        ]

    @cached_property
    def members(self) -> list[Array]:
        """The C state: counters, the space that layers share, and each layer's own arrays."""
        members = [Array(name, 4, 1) for name in self.counters]
        for name, item_bytes in WORKSPACE.items():
            length = max(kernel.workspace.get(name, 0) for kernel in self.kernels.values())
            members.append(Array(name, item_bytes, length))
        members.append(Array("scratch", 1, self.scratch_bytes))
        for index in range(len(self.stores)):
            members += self._arrays_of(index)
        return [member for member in members if member.length]

    def _arrays_of(self, index: int) -> Iterator[Array]:
        layer = self.model.layers[index]
        for store in self.stores[index]:
            if store.is_kept:
                yield Array(f"{layer.name}_ring", 1, store.ring.size * layer.features)
        if index in self.folds:
            totals = self.fold_kernel(index).totals
            yield totals._replace(length=self.folds[index].sets * totals.length)
        if index in self.kernels:
            yield from self.kernels[index].state

    @property
    def stack_bytes(self) -> int:
        """An allowance, not a proof."""
        return FRAME_BYTES + max(kernel.stack_bytes for kernel in self.kernels.values())

    @property
    def state_bytes(self) -> int:
        return sum(member.bytes for member in self.members)

    @property
    def bytes_by_layer(self) -> Counter[str]:
        """State that outlives a decision: rings and running totals."""
        held = Counter[str]()
        for index, layer in enumerate(self.model.layers):
            for array in self._arrays_of(index):
                held[layer.name] += array.bytes
        return held

    @cached_property
    def ram_bytes(self) -> int:
        """State, scratch and the bound on the stack: what a budget is held against."""
        return self.state_bytes + self.stack_bytes

    @cached_property
    def runs_by_sample(self) -> dict[int, list[Run]]:
        return {sample: list(runs) for sample, runs in groupby(self.runs, lambda run: run.sample)}

    @cached_property
    def steps(self) -> dict[tuple[int, Action, int], list[Run]]:
        """The runs that one C function serves, by their layer, action and read."""
        steps: dict = {}
        for run in self.runs:
            steps.setdefault((run.layer, run.action, run.read), []).append(run)
        return steps

    @property
    def geometry(self) -> list[Geometry]:
        return geometry_of(self.model)

    @cached_property
    def streamed(self) -> dict[int, int]:
        """The layers that run over the whole stream, and the columns that a period adds to each."""
        return {
            index: self.period // self.geometry[index].spacing
            for index in streamed_layers(self.model)
        }

    @property
    def dot_kernels(self) -> dict[int, DotKernel]:
        return {index: k for index, k in self.kernels.items() if isinstance(k, DotKernel)}

    @cached_property
    def table_bytes(self) -> int:
        return sum(kernel.table_bytes for kernel in self.dot_kernels.values())

    def fold_kernel(self, layer: int) -> FoldKernel:
        return cast(FoldKernel, self.kernels[layer])

    def repeats(self, run: Run) -> int:
        """How often a run happens for one decision."""
        return self.stride // self.period if run.always else 1

    @cached_property
    def bursts(self) -> Counter[int]:
        """How often a decision's work turns to each layer."""
        bursts = Counter[int]()
        for index, runs in groupby(self.runs, lambda run: run.layer):
            bursts[index] += max(map(self.repeats, runs))
        return bursts

    def columns_done(self, run: Run) -> int:
        """Columns that a run handles; a spread column counts once for each window it goes to."""
        if run.action is not Action.SPREAD:
            return len(run.columns)
        fold = self.folds[run.layer]
        return sum((column - fold.shared.start) // fold.advance + 1 for column in run.columns)

    def macs_of(self, run: Run) -> int:
        layer = self.model.layers[run.layer]
        macs = layer.op.macs * self.columns_done(run) * self.repeats(run)
        if run.layer not in self.folds:
            return macs
        return macs // layer.reads[0].kernel if run.action in (Action.ADD, Action.SPREAD) else 0

    @property
    def macs_per_decision(self) -> int:
        return sum(map(self.macs_of, self.runs))

    @cached_property
    def offsets(self) -> dict[str, int]:
        """Bytes from the start of the state to each member."""
        ends = accumulate(member.bytes for member in self.members)
        return {m.name: end - m.bytes for m, end in zip(self.members, ends, strict=True)}

    def starts(self, index: int, period: int, columns: np.ndarray) -> np.ndarray:
        """Where in the state some columns of the window that ends with `period` begin."""
        layer = self.model.layers[index]
        starts = None
        for store in self.stores[index]:
            base = self.offsets[f"{layer.name}_ring" if store.is_kept else "scratch"]
            slots = store.ring.slot(period, columns - store.columns.start)
            inside = base + store.scratch_offset + slots * layer.features
            starts = (
                inside
                if starts is None
                else np.where(columns < store.columns.start, starts, inside)
            )
        return np.asarray(starts)

    def __repr__(self) -> str:
        return (
            f"{self.model.name} at stride {self.stride}: {self.macs_per_decision:,} MACs per "
            f"decision, at most {self.ram_bytes:,} B of RAM"
        )
