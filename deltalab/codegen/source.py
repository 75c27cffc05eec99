"""Puts the files of an export together."""

import re
import textwrap
from collections.abc import Iterable
from itertools import groupby
from string import Template

from deltalab.assets import FIRMWARE
from deltalab.codegen.accessors import ends_in_c
from deltalab.codegen.layers import LayerWriter, step_call
from deltalab.errors import Refused
from deltalab.kernels import text
from deltalab.kernels.constants import Constants
from deltalab.kernels.kernel import Array
from deltalab.plan.plan import Plan

MARK = "Written by deltalab; a new export replaces this file."
_LOCAL_INCLUDE = re.compile(r'^#include "(.+)"\n', re.MULTILINE)
_RESERVED = """auto break case char const continue default do double else enum extern float for
    goto if inline int long register restrict return short signed sizeof static struct switch
    typedef union unsigned void volatile while stdbool stddef stdint dl DL Dl dL""".split()  # noqa: SIM905
_REMARKS = {
    "sample": "the next sample's place in the window",
    "wait": "periods until a decision",
    "warmup": "periods until the first one",
    "patch": "the inputs of one position, widened",
    "sums": "working totals",
    "weights": "whose they are, and a copy for one burst",
    "scratch": "columns that no later window uses",
}


def generate(plan: Plan, name: str = "model") -> dict[str, str]:
    """The text of each file, by its name."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name) or name in _RESERVED:
        raise Refused(
            f"The name {name!r} is not a free C identifier: use up to 64 letters, digits and "
            "underscores, not starting with a digit, and no keyword or standard header, "
            "nor dl, which is the kernels' prefix."
        )
    constants = Constants(name)
    headers = {"base.h", *(kernel.header for kernel in plan.kernels.values())}
    functions: list[str] = []
    for index, stores in enumerate(plan.stores):
        if stores:
            functions += LayerWriter(plan, index, constants).functions()
    fields = _interface(plan, name) | _schedule(plan) | {"functions": "\n\n".join(functions)}
    plain = "" if plan.strategy.tuned else "#define DL_DSP 0\n\n"
    files = {
        f"{name}.h": filled("model.h", fields),
        f"{name}.c": filled("model.c", fields),
        f"{name}_weights.h": _titled(f"The constants of {name}.c.", constants.source() + "\n"),
        f"{name}_kernels.h": _titled(f"The kernels of {name}.c.", plain + joined(sorted(headers))),
    }
    if constants.routines:
        files[f"{name}_dsp.S"] = _titled(
            f"The assembly routines of {name}.c.", _assembly(constants)
        )
    return files


def filled(template: str, fields: dict[str, object]) -> str:
    return Template((FIRMWARE / "templates" / template).read_text()).substitute(fields)


def _titled(title: str, body: str) -> str:
    return f"/* {title}\n * {MARK}\n */\n\n{body}"


def joined(names: Iterable[str]) -> str:
    """Kernel files as one text, each after those that it includes."""
    parts: dict[str, str] = {}

    def add(name: str) -> None:
        content = next(FIRMWARE.glob(f"*/{name}")).read_text()
        for included in _LOCAL_INCLUDE.findall(content):
            if included not in parts:
                add(included)
        parts.setdefault(name, _LOCAL_INCLUDE.sub("", content).replace("#pragma once\n", ""))

    for name in names:
        add(name)
    return "\n".join(parts.values())


def _assembly(constants: Constants) -> str:
    parts = [joined(sorted(constants.assembly))]
    for path, routines in constants.routines.items():
        lines = "\n".join(text.indented(routines.values()))
        condition = f"#if ({path}) || DL_EVERY_PATH /* the routines that this model uses */"
        parts.append(f"{condition}\n{lines}\n#endif\n")
    return "\n".join(parts)


def _interface(plan: Plan, name: str) -> dict[str, object]:
    model = plan.model
    promise = (
        "The recurrent state is carried on: each output equals that of the model run over the "
        "whole stream, which is a different function from the model on one window."
        if model.carries_state
        else "Each output equals that of the model on its window alone, byte for byte, in "
        "tflite-micro's arithmetic."
    )
    return {
        "name": name,
        "NAME": name.upper(),
        "mark": MARK,
        "summary": f"a decision on the last {model.window} samples, at stride {plan.stride}.",
        "notes": "\n *\n * " + "\n * ".join(textwrap.wrap(promise, 97)),
        "window": model.window,
        "stride": plan.stride,
        "frame_size": model.frame_size,
        "output_size": model.output_size,
        **ends_in_c(model, name),
        "state_bytes": plan.state_bytes,
        "stack_bytes": plan.stack_bytes,
        "digest": model.digest,
        "members": "\n".join(
            text.indented(_declaration(m, m.name in plan.counters) for m in plan.members)
        ),
        "output_layer": model.layers[-1].name,
        "output_columns": model.layers[-1].columns,
        "output_features": model.layers[-1].features,
    }


def _declaration(member: Array, is_counter: bool) -> str:
    if is_counter:
        line = f"{'' if member.name == 'sample' else 'u'}int32_t {member.name};"
    else:
        line = f"int{8 * member.item_bytes}_t {member.name}[{member.bytes // member.item_bytes}];"
    return f"{line} /* {_REMARKS[member.name]} */" if member.name in _REMARKS else line


def _schedule(plan: Plan) -> dict[str, object]:
    cases = []
    for sample, runs in plan.runs_by_sample.items():
        body = []
        for always, stretch in groupby(runs, key=lambda run: run.always):
            calls = [step_call(plan, run) for run in stretch]
            body += calls if always else text.block("if (!s->wait)", calls)
        cases += [f"case {sample}:", *text.indented([*body, "break;"])]
    return {
        "period": plan.period,
        "has_budget": int(plan.ram_budget is not None),
        "warmup": plan.warmup,
        "cases": "\n".join(text.indented(cases)),
        "slides": "".join(f"{line}\n" for line in text.indented(_slides(plan))),
        "starts": "".join(f"{line}\n" for line in text.indented(_starts(plan))),
    }


def _slides(plan: Plan) -> list[str]:
    lines = text.block("if (s->warmup)", ["s->warmup--;"]) if plan.counts_warmup else []
    for phases in sorted({ring.phases for ring in plan.rings.values()}):
        moves = [
            f"s->{name}_head = dl_ahead(s->{name}_head, {ring.advance % ring.slots}, {ring.slots});"
            for name, ring in plan.rings.items()
            if ring.phases == phases and ring.advance % ring.slots
        ]
        if phases > 1:
            phase = f"s->phase_of_{phases}"
            moves = text.block(f"if (++{phase} == {phases})", [f"{phase} = 0;", *moves])
        lines += moves
    return lines


def _starts(plan: Plan) -> list[str]:
    lines = ["s->warmup = WARMUP;"] if plan.counts_warmup else []
    return lines + [line for kernel in plan.kernels.values() for line in kernel.start()]
