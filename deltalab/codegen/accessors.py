"""The parts of the header that say what a frame and an output mean."""

import re

import numpy as np

from deltalab.kernels import text
from deltalab.model.ends import Metadata, Output
from deltalab.model.graph import Model


def ends_in_c(model: Model, name: str) -> dict[str, object]:
    return {
        "about_signal": _about_signal(model.metadata, name.upper()),
        "input_scale": _float(model.input.scale),
        "input_zero": model.input.zero_point,
        "output_scale": _float(model.output.scale),
        "output_zero": model.output.zero_point,
        **_frame(model, name),
        **_outputs(model.outputs, name.upper()),
        **_top(model.deciding),
    }


def _body(lines: list[str]) -> str:
    return "\n".join(text.indented(lines))


def _defines(comment: str, prefix: str, values: dict[str, object]) -> str:
    lines = [f"#define {prefix}_{key} {value}" for key, value in values.items()]
    return "\n".join(["", f"/* {comment} */", *lines, ""]) if lines else ""


def _frame(model: Model, name: str) -> dict[str, str]:
    """With a range for each channel, no function of one real value could be right."""
    quantisation = model.input
    prefix = name.upper()
    loop = f"for (int i = 0; i < {prefix}_FRAME_SIZE; i++)"
    if not quantisation.gains:
        body = text.block(loop, [f"frame[i] = {name}_quantise(values[i]);"])
        return {"about_ranges": "", "quantise": f"{name}_quantise", "quantise_frame": _body(body)}
    steps = [
        "volatile float product = values[i] * gains[i]; /* not fused with the sum */",
        f"frame[i] = {name}_quantise_scaled(product + offsets[i]);",
    ]
    body = [
        f"static const float gains[] = {prefix}_INPUT_GAINS, offsets[] = {prefix}_INPUT_OFFSETS;",
        *text.block(loop, steps),
    ]
    lists = {"GAINS": quantisation.gains, "OFFSETS": quantisation.offsets}
    about = _defines(
        "Each channel has a range of its own: INPUT_SCALE is that of real value * GAIN + OFFSET.",
        f"{prefix}_INPUT",
        {key: text.braces(*map(_float, values)) for key, values in lists.items()},
    )
    return {
        "about_ranges": about,
        "quantise": f"{name}_quantise_scaled",
        "quantise_frame": _body(body),
    }


def _outputs(outputs: tuple[Output, ...], prefix: str) -> dict[str, str]:
    def value(macro: str) -> str:
        return f"return {macro}_SCALE * (float)(output[index] - {macro}_ZERO_POINT);"

    values: dict[str, object] = {"COUNT": len(outputs)}
    body = []
    for number in range(len(outputs) - 1, 0, -1):
        macro = f"{prefix}_OUTPUT_{number}"
        body += text.block(f"if (index >= {macro}_OFFSET)", [value(macro)])
    for number, output in enumerate(outputs if body else ()):
        values[f"{number}_OFFSET"] = output.offset
        values[f"{number}_SIZE"] = output.size
        values[f"{number}_SCALE"] = _float(output.quantisation.scale)
        values[f"{number}_ZERO_POINT"] = f"({output.quantisation.zero_point})"
    comment = "The model's outputs follow each other. OUTPUT_SCALE is that of the first alone."
    return {
        "about_outputs": _defines(comment, f"{prefix}_OUTPUT", values) if body else "",
        "output_value": _body([*body, value(f"{prefix}_OUTPUT")]),
    }


def _top(output: Output) -> dict[str, str]:
    places = output.contenders
    first = places[0]
    last = places[-1]
    if output.size == 1:
        about = f"1 if the real value of output[{first}] is above {output.threshold:g}, and else 0."
        return {
            "about_top": about,
            "top": _body([f"return output[{first}] > {output.threshold_byte};"]),
        }
    current, best = (text.linear((first, ""), (places.step, index)) for index in ("i", "top"))
    larger = text.block(f"if (output[{current}] > output[{best}])", ["top = i;"])
    body = [
        "int top = 0;",
        *text.block(f"for (int i = 1; i < {len(places)}; i++)", larger),
        "return top;",
    ]
    among = f"output[{first}], output[{places[1]}] to output[{last}]"
    among = among if places.step > 1 else f"output[{first}] to output[{last}]"
    whose = "The last step's" if len(places) < output.size else "The"
    about = f"{whose} top class: which of {among} is the largest, from 0."
    return {"about_top": about, "top": _body(body)}


def _about_signal(metadata: Metadata, prefix: str) -> str:
    lists = {
        "CHANNEL_NAMES": metadata.channels,
        "CHANNEL_UNITS": metadata.units,
        "CLASS_NAMES": metadata.classes,
    }
    values: dict[str, object] = (
        {"SAMPLE_RATE": _float(metadata.sample_rate)} if metadata.sample_rate else {}
    )
    values |= {key: text.braces(*map(_string, names)) for key, names in lists.items() if names}
    return _defines("What the model says of its signal. The rate is in Hz.", prefix, values)


def _string(name: str) -> str:
    """A C literal, in which nothing can end a string, a line or a comment."""
    content = name.encode(errors="replace")
    escaped = re.sub(rb"[^\w ./^()+-]", lambda byte: b"\\%03o" % ord(byte[0]), content)
    return f'"{escaped.decode()}"'


def _float(value: float) -> str:
    return str(np.float32(value)) + "f"
