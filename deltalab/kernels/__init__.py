"""The ways to compute a layer, each in a file named like its source in firmware/kernels."""

import functools

from deltalab.kernels.accumulate import AccumulateKernel
from deltalab.kernels.ahead import AheadKernel
from deltalab.kernels.band import BandKernel
from deltalab.kernels.conv import ConvKernel, PairKernel
from deltalab.kernels.depthwise import DepthwiseKernel
from deltalab.kernels.edge import EdgeKernel
from deltalab.kernels.elementwise import BinaryKernel, ChainKernel, TableKernel
from deltalab.kernels.gather import GatherKernel
from deltalab.kernels.kernel import FoldKernel, Kernel, Steady
from deltalab.kernels.log_softmax import LogSoftmaxKernel
from deltalab.kernels.matmul import MatMulKernel
from deltalab.kernels.pool import PoolFoldKernel, PoolKernel
from deltalab.kernels.recurrence import RecurrenceKernel
from deltalab.kernels.slide import SlideKernel
from deltalab.kernels.softmax import SoftmaxKernel
from deltalab.kernels.strip import StripKernel
from deltalab.kernels.zipped import ZippedKernel
from deltalab.model.graph import Layer

KERNELS: list[type[Kernel]] = [
    AccumulateKernel,
    AheadKernel,
    BandKernel,
    BinaryKernel,
    ChainKernel,
    ConvKernel,
    DepthwiseKernel,
    EdgeKernel,
    GatherKernel,
    LogSoftmaxKernel,
    MatMulKernel,
    PairKernel,
    PoolFoldKernel,
    PoolKernel,
    RecurrenceKernel,
    SlideKernel,
    SoftmaxKernel,
    StripKernel,
    TableKernel,
    ZippedKernel,
]


@functools.lru_cache(maxsize=4096)  # a kernel remembers what it found out about its weights
def kernels_for(
    layer: Layer, sources: tuple[Layer, ...], fold: bool, tuned: bool, steady: Steady | None
) -> list[Kernel]:
    """Every kernel that applies to a layer."""
    kinds = [kind for kind in KERNELS if issubclass(kind, FoldKernel) == fold]
    found = [
        kind(layer, layer.op, sources, tuned, steady)
        for kind in kinds
        if isinstance(layer.op, kind.serves)
    ]
    return [kernel for kernel in found if kernel.applies()]
