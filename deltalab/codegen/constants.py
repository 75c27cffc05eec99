"""The constant tables of a model, and the assembly kernels that they name."""

import numpy as np

from deltalab.codegen import packing, text
from deltalab.model.fixedpoint import Requantiser
from deltalab.model.graph import Layer
from deltalab.model.lstm import SIGMOID, Lstm
from deltalab.model.ops import (
    Across,
    Add,
    Binary,
    Conv,
    Depthwise,
    Extremum,
    Mul,
    Pool,
    Prelu,
    Weighted,
)
from deltalab.plan.plan import Plan
from deltalab.plan.state import fold_taps, input_channels, pair_spacing, runs_as_conv, total_bytes


class Constants:
    """Collects definitions while the layers' functions are written. Methods give C names."""

    def __init__(self, plan: Plan, prefix: str) -> None:
        self.plan, self.prefix = plan, prefix
        self.definitions: list[str] = []
        self.kernels: dict[str, str] = {}  # symbol: the macro line that makes it
        self._paddings: dict[int, int] = {}
        self._named: dict[tuple[str, object], str] = {}

    def text(self) -> str:
        paddings = [
            text.array("uint32_t", _padding_name(fill), text.words(np.full(size + -size % 4, fill)))
            for fill, size in self._paddings.items()
        ]
        declarations = ["\n".join(f"dl_kernel {name};" for name in self.kernels)]
        return "\n\n".join([*(declarations if self.kernels else []), *paddings, *self.definitions])

    def padding(self, fill: int, size: int) -> str:
        self._paddings[fill] = max(size, self._paddings.get(fill, 0))
        return _padding_name(fill)

    def array(self, kind: str, name: str, items: list[str]) -> str:
        """Equal tables are stored once: unrolled recurrences and twins repeat theirs."""
        if (kind, tuple(items)) not in self._named:
            self._named[kind, tuple(items)] = name
            self.definitions.append(text.array(kind, name, items))
        return self._named[kind, tuple(items)]

    def struct(
        self, kind: str, name: str, fields: dict[str, object], dsp: dict[str, object] | None = None
    ) -> str:
        if (kind, name) not in self._named:
            self._named[kind, name] = name
            self.definitions.append(text.struct(kind, name, fields, dsp or {}))
        return f"&{name}"

    def filter(self, name: str, op: Weighted, index: int) -> str:
        """The dl_filter for layer `index`, or for an LSTM's recurrent weights."""
        if ("dl_filter", name) in self._named:
            return f"&{name}"
        op = packing.as_conv(op) if runs_as_conv(op) else op
        fields: dict[str, object] = {
            "taps": op.weights.shape[1],
            "inputs": input_channels(op),
            "outputs": len(op.weights),
            "across": text.across(op.across),
            "range": text.clamp_range(op.output),
        }
        if _pads(op.across):
            fields["padding"] = self.padding(op.input_zero, input_channels(op))
        rows = packing.rows_of(op)
        if isinstance(op, Depthwise):
            weights = [("int8_t", text.numbers(rows.weights))]
        else:
            weights = [("uint8_t", text.numbers(packing.portable_weights(rows.weights)))]
        channels = [_channels(np.stack([rows.bias, rows.multiplier, rows.shift], axis=1))]
        dsp: dict[str, object] = {}
        if tuned := self.plan.strategy.tuned and self._tuned(op, index):
            dsp, packed_weights, packed_channels = tuned
            weights.append(("uint32_t", text.words(packed_weights)))
            channels += [] if packed_channels is None else [_channels(packed_channels)]
        fields["weights"] = self._by_path(f"{name}_weights", weights)
        fields["channels"] = self._by_path(
            f"{name}_channels", [("dl_channel", items) for items in channels]
        )
        return self.struct("dl_filter", name, fields, dsp)

    def _by_path(self, name: str, forms: list[tuple[str, list[str]]]) -> str:
        """A table in its plain form and, if there is a second, in the DSP path's."""
        if len(forms) == 1:
            return self.array(forms[0][0], name, forms[0][1])
        key = ("both", tuple((kind, *items) for kind, items in forms))
        if key not in self._named:
            plain, dsp = (text.array(kind, name, items) for kind, items in forms)
            self._named[key] = name
            self.definitions.append(f"#if DL_DSP\n{dsp}\n#else\n{plain}\n#endif")
        return self._named[key]

    def _tuned(
        self, op: Weighted, index: int
    ) -> tuple[dict[str, object], np.ndarray, np.ndarray | None] | None:
        """The kernels, weights and channels of the DSP path, where the assembly can serve."""
        accumulates = index in self.plan.folds or (isinstance(op, Conv) and op.wide)
        rows = packing.rows_of(op) if accumulates else packing.for_assembly(op)
        if rows is None:
            return None
        signed = op.output.low < op.output.zero_point
        if isinstance(op, Depthwise):
            taps, order = rows.weights.shape[1], packing.depthwise_order(op)
            if op.multiplier > 255 or taps >= 2**14:  # the kernel's immediate operands
                return None
            kernel = self._kernel("depthwise", taps, op.multiplier, signed=signed)
            channels = packing.assembly_channels(rows)[order.ravel()]
            return {"full": kernel}, rows.weights[order].swapaxes(1, 2), channels
        taps = op.weights.shape[1]
        packed = packing.can_pack(rows.weights, taps, fold_taps(op) if accumulates else taps)
        kernels: dict[str, object] = {}
        outputs = len(op.weights)
        for field, count in (("full", 8 * (outputs >= 8)), ("rest", outputs % 8)):
            if count and accumulates:
                kernels[field] = self._kernel("accumulate", count, packed=packed)
            elif count:
                kernels[field] = self._kernel("dot", count, packed=packed, signed=signed)
        if packed and index in self.plan.paired:
            spacing = pair_spacing(self.plan.model, self.plan.paired)
            kernels["pair"] = self._kernel("pair", 2 * spacing, signed=signed)
            kernels["pair_spacing"] = spacing
        weights = packing.dot_weights(rows.weights, input_channels(op) % 4 == 0, packed)
        return kernels, weights, None if accumulates else packing.assembly_channels(rows)

    def _kernel(self, kind: str, *sizes: int, **flags: bool) -> str:
        traits = [flag for flag, chosen in flags.items() if chosen]
        symbol = "_".join(map(str, [self.prefix, kind, *sizes, *traits]))
        arguments = ", ".join(map(str, [symbol, *sizes, *map(int, flags.values())]))
        self.kernels[symbol] = f"{kind}_kernel {arguments}"
        return symbol

    def pool(self, layer: Layer, op: Pool) -> str:
        fields: dict[str, object] = {
            "kind": f"DL_{op.kind.upper()}",
            "taps": layer.reads[0].kernel,
            "channels": layer.features // op.across.out_width,
            "total_bytes": total_bytes(layer),
            "across": text.across(op.across),
            "range": text.clamp_range(op.output),
        }
        if op.kind == "sum":
            fields |= {"input_zero": op.input_zero, "factor": text.factor(op.output.scale)}
        return self.struct("dl_pool", layer.name, fields)

    def binary(self, layer: Layer, op: Binary) -> str:
        def output(requantiser: Requantiser) -> dict[str, object]:
            return {
                "zero_points": text.braces(*op.zero_points),
                "factor": text.factor(requantiser.scale),
                "range": text.clamp_range(requantiser),
            }

        fields: dict[str, object]
        if isinstance(op, Add):
            inputs = text.braces(*map(text.factor, op.scales))
            fields = {"kind": "DL_ADD", "signs": text.braces(*op.signs), "inputs": inputs}
            fields |= output(op.output)
        elif isinstance(op, Mul):
            fields = {"kind": "DL_MUL"} | output(op.output)
        elif isinstance(op, Prelu):
            inputs = text.braces(text.factor(op.positive.scale))
            fields = {"kind": "DL_PRELU", "inputs": inputs} | output(op.negative)
        else:
            assert isinstance(op, Extremum)
            fields = {"kind": "DL_LARGER" if op.largest else "DL_SMALLER"}
        return self.struct("dl_binary", layer.name, fields | {"count": layer.features})

    def lstm(self, layer: Layer, op: Lstm, index: int) -> str:
        fields: dict[str, object] = {
            "recurrent": self.filter(f"{layer.name}_recurrent", op.recurrent, index),
            "sigmoid": self.array("uint16_t", "sigmoid_table", text.numbers(SIGMOID)),
            "forget": text.factor(op.forget_scale),
            "admit": text.factor(op.input_scale),
            "emit": text.factor(op.hidden.scale),
            "zero_point": op.hidden.zero_point,
            "cell_shift": op.cell_shift,
            "cell_low": "INT16_MIN" if op.cell_clip is None else -op.cell_clip,
            "cell_high": "INT16_MAX" if op.cell_clip is None else op.cell_clip,
        }
        return self.struct("dl_lstm", layer.name, fields)


def _padding_name(fill: int) -> str:
    return f"padding_of_{'minus_' * (fill < 0)}{abs(fill)}"


def _pads(a: Across) -> bool:
    last = (a.out_width - 1) * a.stride - a.pad + (a.kernel - 1) * a.dilation
    return a.pad > 0 or last >= a.width


def _channels(table: np.ndarray) -> list[str]:
    def literal(value: int) -> str:
        return "INT32_MIN" if value == -(2**31) else str(value)

    return [f"{{{bias}, {{{first}, {literal(second)}}}}}" for bias, first, second in table.tolist()]
