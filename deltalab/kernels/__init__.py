"""The ways to compute a layer, each in a file named like its source in firmware/kernels."""

from deltalab.kernels import (
    accumulate,
    ahead,
    band,
    conv,
    depthwise,
    edge,
    elementwise,
    gather,
    log_softmax,
    matmul,
    pool,
    recurrence,
    slide,
    softmax,
    strip,
    zipped,
)
from deltalab.kernels.kernel import Kernel

KERNELS: list[type[Kernel]] = [
    accumulate.AccumulateKernel,
    ahead.AheadKernel,
    band.BandKernel,
    elementwise.BinaryKernel,
    conv.ConvKernel,
    depthwise.DepthwiseKernel,
    edge.EdgeKernel,
    gather.GatherKernel,
    log_softmax.LogSoftmaxKernel,
    matmul.MatMulKernel,
    conv.PairKernel,
    pool.PoolFoldKernel,
    pool.PoolKernel,
    recurrence.RecurrenceKernel,
    slide.SlideKernel,
    softmax.SoftmaxKernel,
    strip.StripKernel,
    elementwise.TableKernel,
    zipped.ZippedKernel,
]
