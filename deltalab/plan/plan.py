"""The plan: a plain value that the NumPy stream, the C, the RAM figures and the pictures share.

Work repeats with a period, normally the stride. Column numbers always count from the start of
the window that ends with the current period. The first periods end windows that begin before
the signal does: they fill the rings and decide nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple, cast

import numpy as np

from deltalab.cores import Target
from deltalab.cores.devices import Device, usual_device
from deltalab.kernels.kernel import FoldKernel, Kernel
from deltalab.model.geometry import Geometry, geometry_of
from deltalab.model.graph import Model
from deltalab.plan.carry import streamed_layers

# The deepest chain of calls, without what the kernels add. It leaves room above the most that GCC
# and Clang were seen to use on any core, with optimisation on.
FRAME_BYTES = 288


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

    batch: int  # samples between bursts of work
    folding: Folding = Folding.RESCAN
    keep: str | None = None  # the last layer that may keep a ring; later ones recompute
    twin: str | None = None  # a second pipeline from this layer redoes the oldest columns
    paired: bool = True  # two positions share each load of a weight
    tuned: bool = True  # DSP kernels where the compiler has them
    wide: bool = True  # more than two columns may share a call, which takes longer bursts
    edge_sums: bool = False  # edges may keep the sums of their taps on shared columns

    @property
    def most_columns(self) -> float:
        """In one call of a kernel."""
        return 1 if not self.paired else math.inf if self.wide else 2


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
    def while_waiting(self) -> "Run":
        """What is left of it in a period that decides nothing."""
        return self._replace(end=self.end - self.edges, edges=0)


@dataclass(frozen=True)
class Ring:
    """Slots that are reused in turn: one set for each phase, moving `advance` slots each round."""

    slots: int
    phases: int = 1
    advance: int = 0

    def slot(self, period, index):  # type: ignore[no-untyped-def]  # for numbers and arrays alike
        rounds, phase = divmod(period, self.phases)
        return phase * self.slots + (rounds * self.advance + index) % self.slots

    @property
    def size(self) -> int:
        return self.phases * self.slots


@dataclass(frozen=True)
class Store:
    """Where some of a layer's columns are: a ring of their own, or a place in the scratch."""

    columns: range
    ring: Ring
    scratch_offset: int | None  # None if the columns outlive the period


@dataclass(frozen=True)
class Fold:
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
        return self.shared.start + -(-warmup // self.totals.phases) * self.advance


class Member(NamedTuple):
    """One array of the C state."""

    name: str
    item_bytes: int
    length: int
    layer: int | None = None

    @property
    def bytes(self) -> int:
        return -(-self.item_bytes * self.length // 4) * 4


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    source: Model  # as the user gave it
    model: Model  # with the layers that the strategy adds
    target: Target  # the core on which this is the fastest plan; its C builds on every core
    stride: int
    period: int
    strategy: Strategy
    runs: tuple[Run, ...]
    stores: tuple[tuple[Store, ...], ...]  # for each layer, from its first columns to its last
    scratch_bytes: int
    folds: dict[int, Fold]
    kernels: dict[int, Kernel]  # for each layer that is computed
    spelled: frozenset[Run] = frozenset()  # runs whose columns each have code of their own
    ram_budget: int | None = None
    device: Device | None = None  # the part that it has to fit, if one was named

    @property
    def part(self) -> Device:
        return self.device or usual_device(self.target.name)

    @property
    def warmup(self) -> int:
        """Periods before the first decision."""
        return (self.model.window - 1) // self.period

    @property
    def paired(self) -> frozenset[int]:
        """The layers that compute several positions at a time."""
        several = (at for at, kernel in self.kernels.items() if kernel.columns_per_call > 1)
        return frozenset(several).difference(self.folds)

    @property
    def most_columns(self) -> int:
        """In one call of a kernel that is not a fold's."""
        return max((self.kernels[at].columns_per_call for at in self.paired), default=1)

    @cached_property
    def rings(self) -> dict[str, Ring]:
        """The ring of each layer that has one: of columns or, for a fold, of totals."""
        names = [layer.name for layer in self.model.layers]
        rings = {
            name: store.ring
            for name, own in zip(names, self.stores, strict=True)
            for store in own
            if store.scratch_offset is None
        }
        return rings | {names[index]: fold.totals for index, fold in self.folds.items()}

    @property
    def counts_warmup(self) -> bool:
        """Whether some layer must ignore the columns from before the first sample."""
        slides = any(fold.mode is Folding.SLIDE for fold in self.folds.values())
        return slides or self.model.carries_state

    @cached_property
    def members(self) -> tuple[Member, ...]:
        """The C state: counters, each layer's own arrays, and the space that they share."""
        counters = ["sample", "wait", "warmup"] if self.counts_warmup else ["sample", "wait"]
        phases = sorted({ring.phases for ring in self.rings.values()} - {1})
        counters += [f"phase_of_{count}" for count in phases]
        counters += [f"{name}_head" for name, r in self.rings.items() if r.advance % r.slots]
        workspaces = [kernel.workspace for kernel in self.kernels.values()]
        shared = [
            Member("patch", 2, max(each.patch for each in workspaces)),
            Member("sums", 4, max(each.sums for each in workspaces)),
            Member("scratch", 1, self.scratch_bytes),
        ]
        return (
            *(Member(name, 4, 1) for name in counters),
            *(member for member in shared if member.length),
            *(member for index in range(len(self.stores)) for member in self._members_of(index)),
        )

    def _members_of(self, index: int) -> Iterator[Member]:
        layer = self.model.layers[index]
        for store in self.stores[index]:
            if store.scratch_offset is None:
                yield Member(f"{layer.name}_ring", 1, store.ring.size * layer.features, index)
        if index in self.folds:
            name, item_bytes, length = self.fold_kernel(index).totals
            yield Member(name, item_bytes, self.folds[index].sets * length, index)
        if index in self.kernels:
            yield from (Member(*array, layer=index) for array in self.kernels[index].state)

    @cached_property
    def stack_bytes(self) -> int:
        """An allowance, not a proof."""
        return FRAME_BYTES + max(kernel.stack_bytes for kernel in self.kernels.values())

    @cached_property
    def state_bytes(self) -> int:
        return sum(member.bytes for member in self.members)

    @property
    def bytes_by_layer(self) -> Counter[str]:
        """State that outlives a decision: rings and running totals."""
        held = Counter[str]()
        for member in self.members:
            if member.layer is not None:
                held[self.model.layers[member.layer].name] += member.bytes
        return held

    @property
    def ram_bytes(self) -> int:
        """State, scratch and the bound on the stack: what a budget is held against."""
        return self.state_bytes + self.stack_bytes

    @cached_property
    def runs_by_sample(self) -> dict[int, list[Run]]:
        return {sample: list(own) for sample, own in groupby(self.runs, lambda run: run.sample)}

    @cached_property
    def steps(self) -> dict[tuple[int, Action, int], list[Run]]:
        """The runs that one C function serves, by their layer, action and read."""
        found = defaultdict(list)
        for run in self.runs:
            found[run.layer, run.action, run.read].append(run)
        return dict(found)

    @cached_property
    def geometry(self) -> list[Geometry]:
        return geometry_of(self.model)

    @cached_property
    def streamed(self) -> dict[int, int]:
        """The layers that run over the whole stream, and the columns that a period adds to each."""
        return {at: self.period // self.geometry[at].spacing for at in streamed_layers(self.model)}

    def fold_kernel(self, layer: int) -> FoldKernel:
        return cast(FoldKernel, self.kernels[layer])

    def repeats(self, run: Run) -> int:
        """How often a run happens for one decision."""
        return self.stride // self.period if run.always else 1

    def columns_done(self, run: Run) -> int:
        """Columns that a run handles; a spread column counts once for each window it goes to."""
        if run.action is not Action.SPREAD:
            return run.end - run.first
        fold = self.folds[run.layer]
        return sum((i - fold.shared.start) // fold.advance + 1 for i in range(run.first, run.end))

    def macs_of(self, run: Run) -> int:
        layer = self.model.layers[run.layer]
        if run.layer not in self.folds:
            macs = layer.op.macs
        elif run.action in (Action.ADD, Action.SPREAD):
            macs = layer.op.macs // layer.reads[0].kernel
        else:
            macs = 0
        return macs * self.columns_done(run) * self.repeats(run)

    @property
    def macs_per_decision(self) -> int:
        return sum(self.macs_of(run) for run in self.runs)

    @cached_property
    def _offsets(self) -> dict[str, int]:
        ends = accumulate(member.bytes for member in self.members)
        return {m.name: end - m.bytes for m, end in zip(self.members, ends, strict=True)}

    def offset_of(self, name: str) -> int:
        """Bytes from the start of the state to a member."""
        return self._offsets[name]

    def starts(self, layer: int, period: int, columns: np.ndarray) -> np.ndarray:
        """Where in the state some columns of the window that ends with `period` begin."""
        own, starts = self.model.layers[layer], None
        for store in self.stores[layer]:
            array = f"{own.name}_ring" if store.scratch_offset is None else "scratch"
            offset = self.offset_of(array) + (store.scratch_offset or 0)
            at = offset + store.ring.slot(period, columns - store.columns.start) * own.features
            starts = at if starts is None else np.where(columns < store.columns.start, starts, at)
        return np.asarray(starts)

    def __repr__(self) -> str:
        return (
            f"{self.model.name} at stride {self.stride}: {self.macs_per_decision:,} MACs per "
            f"decision, at most {self.ram_bytes:,} B of RAM"
        )
