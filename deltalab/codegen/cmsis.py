"""Per-window calls into the user's own CMSIS-NN library, as a baseline for the same meter.

The C has an export's names, but model_push takes a work buffer, whose size model_init returns,
and finds a whole window in the state.
"""

from collections import Counter

import numpy as np

from deltalab.codegen.source import joined
from deltalab.errors import Refused
from deltalab.kernels import text
from deltalab.model.fixedpoint import Requantiser, Scale
from deltalab.model.graph import Model, Read
from deltalab.model.ops import Across, Add, Conv, Depthwise, Lookup, Mul, Pool, Softmax, Weighted
from deltalab.plan.stores import Scratch


class Calls:
    """`upright` puts the time of one-dimensional layers on the height instead of the width."""

    def __init__(self, model: Model, upright: bool) -> None:
        self.model = model
        self.upright = upright
        self.arena = Scratch()
        self.constants: list[str] = []
        self.sizes: list[str] = []
        self.functions: list[str] = []
        layers = dict(enumerate(model.layers))
        last_use = {read.source: index for index in layers for read in layers[index].reads}
        sizes = Counter({index: x.columns * x.features for index, x in layers.items()})
        self.offsets = {
            index: self.arena.place(size, index, last_use.get(index, index))
            for index, size in sizes.most_common()  # the largest first packs them tighter
        }
        for index, layer in enumerate(model.layers[1:], 1):
            self.index = index
            self.layer = layer
            self.size = sizes[index]
            self.out = f"s->arena + {self.offsets[index]}"
            self.body: list[str] = []
            self._call()
            signature = f"DL_CALLED int {layer.name}(model_state *s, cmsis_nn_context *work)"
            self.functions.append(text.function(signature, [*self.body, "return 0;"]))

    def files(self) -> dict[str, str]:
        calls = [f"status |= {layer.name}(s, &work);" for layer in self.model.layers[1:]]
        push = ["cmsis_nn_context work = {buffer, size};", "int status = 0;", *calls]
        signature = "int model_push(model_state *s, void *buffer, int32_t size)"
        init = ["int32_t most = 0;", *(f"most = larger(most, {size});" for size in self.sizes)]
        parts = [
            '#include "arm_nnfunctions.h"\n#include "mean.h"',
            f"typedef struct {{\n    int8_t arena[{self.arena.size}];\n}} model_state;",
            "static int32_t larger(int32_t a, int32_t b) { return a > b ? a : b; }",
            *self.constants,
            *self.functions,
            text.function("int32_t model_init(void)", [*init, "return most;"]),
            text.function(signature, [*push, "return status;"]),
        ]
        return {"model.c": "\n\n".join(parts) + "\n", "mean.h": joined(["mean.h"])}

    def _constant(self, kind: str, value: str) -> str:
        name = f"{self.layer.name}_{len(self.constants)}"
        self.constants.append(f"static const cmsis_nn_{kind} {name} = {value};")
        return f"&{name}"

    def _array(self, kind: str, values: np.ndarray) -> str:
        name = f"{self.layer.name}_{len(self.constants)}"
        self.constants.append(
            "__attribute__((aligned(4))) " + text.array(kind, name, text.numbers(values))
        )
        return f"({kind} *){name}"

    def _dims(self, *sizes: int) -> str:
        return self._constant("dims", text.braces(*sizes))

    def _checked(self, function: str, *arguments: object) -> None:
        self.body += text.block(f"if ({function}({', '.join(map(str, arguments))}))", ["return 1;"])

    def _refuse(self) -> Refused:
        return Refused(
            f"There is no CMSIS-NN call here for {self.layer.name}: the baseline covers "
            "convolution, depthwise, dense, pooling, add, multiply, activations, mean, pad and "
            "softmax."
        )

    def _input(self, read: Read, pads_itself: bool = False) -> tuple[str, int, int]:
        """The address and columns of what a read covers, and the padding left to the kernel."""
        source = self.model.layers[read.source]
        span = (self.layer.columns - 1) * read.stride + read.reach + 1
        before = max(0, read.pad)
        skipped = max(0, -read.pad)
        columns = min(source.columns - skipped, span - before)
        after = span - before - columns
        size = source.features
        address = f"s->arena + {self.offsets[read.source] + skipped * size}"
        if (read.stride == 0 and not isinstance(self.layer.op, Mul)) or columns < 1:
            raise self._refuse()
        if read.fill is None or before == after == 0 or (pads_itself and 0 <= after - before <= 1):
            return address, columns, before
        padded = f"s->arena + {self.arena.place(span * size, self.index, self.index)}"
        amounts = self._dims(0, 0, before, 0), self._dims(0, 0, after, 0)
        self._checked(
            "arm_pad_s8", address, padded, read.fill, self._dims(1, 1, columns, size), *amounts
        )
        return padded, span, 0

    def _address(self, number: int = 0) -> str:
        return self._input(self.layer.reads[number])[0]

    def _call(self) -> None:
        read = self.layer.reads[0] if self.layer.reads else Read(0)
        plain = all(read.stride == 1 for read in self.layer.reads)
        match op := self.layer.op:
            case Conv() if self.layer.name.startswith("dense") and plain:
                self._dense(op)
            case Weighted() if not op.wide:
                self._sliding(op)
            case Pool(kind="sum") if self.layer.columns == 1 == read.dilation:
                address, columns, _ = self._input(read)
                self.body.append(
                    f"mean_of_rows({address}, {columns * op.across.width}, {self.layer.features}, "
                    f"{op.input_zero}, (dl_factor){text.factor(op.output.scale)}, "
                    f"(dl_range){text.clamp_range(op.output)}, {self.out});"
                )
            case Pool(kind="max" | "average") if read.dilation == op.across.dilation == 1:
                self._sliding(op)
            case Add(signs=(1, 1), squared=False) if plain:
                self._add(op)
            case Mul(constant=None) if read.stride == 1:
                self._multiply(op)
            case Lookup() if plain:  # the library has no call for most of these
                byte = f"({self._address()})[i] + 128"
                line = f"({self.out})[i] = ({self._array('int8_t', op.values)})[{byte}];"
                self.body += text.block(f"for (int i = 0; i < {self.size}; i++)", [line])
            case Softmax() if plain:
                rows = f"{self._address()}, {self.size // op.depth}, {op.depth}"
                least = -(31 * 2**26 >> int(op.scale.shift[0]))
                self.body.append(
                    f"arm_softmax_s8({rows}, {_factor(op.scale)}, {least}, {self.out});"
                )
            case _:
                raise self._refuse()

    def _scales(self, op: Weighted) -> list[str]:
        parts = op.output.scale.multiplier, op.output.scale.shift
        return [self._array("int32_t", np.resize(part, len(op.weights))) for part in parts]

    def _bias(self, op: Weighted) -> str:
        return f"{self._dims(1, 1, 1, len(op.weights))}, {self._array('int32_t', op.bias)}"

    def _dense(self, op: Conv) -> None:
        if self.layer.reads[0].dilation > 1:
            raise self._refuse()
        address = self._address()
        rows = self.layer.columns * op.across.width
        depth = op.weights[0].size
        outputs = len(op.weights)
        clamp = text.braces(op.output.low, op.output.high)
        per_channel = int(len(op.output.scale.shift) > 1)
        self._checked(
            "arm_fully_connected_wrapper_s8",
            "work",
            self._constant(
                "fc_params", text.braces(-op.input_zero, 0, op.output.zero_point, clamp)
            ),
            self._constant("quant_params", text.braces(*self._scales(op), per_channel)),
            self._dims(rows, 1, 1, depth),
            address,
            self._dims(depth, 1, 1, outputs),
            self._array("int8_t", op.weights),
            self._bias(op),
            self._dims(rows, 1, 1, outputs),
            self.out,
        )

    def _sliding(self, op: Weighted | Pool) -> None:
        layer = self.layer
        read = self.layer.reads[0]
        across = op.across
        pads_itself = isinstance(op, Weighted) and read.fill == op.input_zero
        address, columns, pad = self._input(read, pads_itself)
        order = 1 if self.upright or across != Across() else -1

        def dims(first: int, along: int, side: int, last: int) -> str:
            return self._dims(first, *(along, side)[::order], last)

        def tile(along: int, side: int) -> str:
            return text.braces(*(side, along)[::order])

        channels = self.model.layers[read.source].features // across.width
        outputs = layer.features // across.out_width
        source = dims(1, columns, across.width, channels)
        target = dims(1, layer.columns, across.out_width, outputs)
        kernel = dims(
            outputs if isinstance(op, Conv) else 1,
            read.kernel,
            across.kernel,
            outputs if isinstance(op, Depthwise) else channels // getattr(op, "groups", 1),
        )
        path = [tile(read.stride, across.stride), tile(pad, across.pad)]
        clamp = text.braces(op.output.low, op.output.high)
        if isinstance(op, Pool):
            function = "arm_max_pool_s8" if op.kind == "max" else "arm_avgpool_s8"
            params = self._constant("pool_params", text.braces(*path, clamp))
            if op.kind == "average":
                self.sizes.append(f"{function}_get_buffer_size(({target})->w, {channels})")
            self._checked(function, "work", params, source, address, kernel, target, self.out)
            return
        function = "arm_convolve_wrapper_s8"
        kind = "conv_params"
        head = [-op.input_zero, op.output.zero_point]
        weights = op.weights
        if isinstance(op, Depthwise):
            function = "arm_depthwise_conv_wrapper_s8"
            kind = "dw_conv_params"
            head = [*head, op.multiplier]
            weights = np.moveaxis(weights, 0, 2)
        fields = *head, *path, tile(read.dilation, across.dilation), clamp
        params = self._constant(kind, text.braces(*fields))
        self.sizes.append(f"{function}_get_buffer_size({params}, {source}, {kernel}, {target})")
        scales = self._constant("per_channel_quant_params", text.braces(*self._scales(op)))
        tables = kernel, self._array("int8_t", weights), self._bias(op)
        self._checked(function, "work", params, scales, source, address, *tables, target, self.out)

    def _add(self, op: Add) -> None:
        operands = [self._input(read)[0] for read in self.layer.reads]
        if op.constant is not None:
            operands.append(self._array("int8_t", np.tile(op.constant, self.layer.columns)))
        for zero_point, scale in zip(op.zero_points, op.scales, strict=True):
            operands.append(f"{-zero_point}, {_factor(scale)}")
        self._checked(
            "arm_elementwise_add_s8", *operands, 20, self.out, _output(op.output), self.size
        )

    def _multiply(self, op: Mul) -> None:
        """A second operand that stands still, as in squeeze-excite, takes a call a column."""
        stride = self.layer.reads[1].stride
        calls = 1 if stride == 1 else self.layer.columns
        size = self.size // calls
        operands = f"{self._address()} + i * {size}, {self._address(1)} + i * {stride * size}"
        offsets = f"{-op.zero_points[0]}, {-op.zero_points[1]}"
        out = f"{self.out} + i * {size}"
        self.body.append(f"for (int i = 0; i < {calls}; i++)")
        self._checked("arm_elementwise_mul_s8", operands, offsets, out, _output(op.output), size)


def _factor(scale: Scale) -> str:
    return f"{scale.multiplier[0]}, {scale.shift[0]}"


def _output(output: Requantiser) -> str:
    return f"{output.zero_point}, {_factor(output.scale)}, {output.low}, {output.high}"
