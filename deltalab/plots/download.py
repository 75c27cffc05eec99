"""An answer's C as a link to a zip file."""

import base64
import html
import io
import re
import zipfile

from deltalab.answer.page import Page, Shown
from deltalab.codegen.source import generate
from deltalab.plan.plan import Plan
from deltalab.verify.self_test import with_self_test


class Download(Shown):
    """`about` goes into a text file. `with_model` adds the .tflite file, if it is a new one."""

    def __init__(self, plan: Plan, name: str, about: str, with_model: bool = False) -> None:
        self.plan, self.name = plan, name
        stem = re.sub(r"[^\w.-]+", "_", plan.model.name).strip("._")[:80] or "model"
        self.file = f"{stem}_stride_{plan.stride}.zip"
        files: dict[str, str | bytes] = {**with_self_test(generate(plan, name), plan, name)}
        files[f"{name}_about.txt"] = f"{about}\n"
        if with_model:
            files[f"{stem}.tflite"] = plan.source.origin.content
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            for file, data in files.items():
                archive.writestr(zipfile.ZipInfo(file), data, zipfile.ZIP_DEFLATED)
        self.content = content.getvalue()

    def __repr__(self) -> str:
        name, upper = self.name, self.name.upper()
        return (
            f'#include "{name}.h"\n\n'
            f"static {name}_state state;  /* call {name}_init(&state) at start-up */\n\n"
            f"void on_sample(const float values[{upper}_FRAME_SIZE])\n"
            "{\n"
            f"    int8_t frame[{upper}_FRAME_SIZE], output[{upper}_OUTPUT_SIZE];\n"
            f"    for (int i = 0; i < {upper}_FRAME_SIZE; i++)\n"
            f"        frame[i] = {name}_quantise(values[i]);\n"
            f"    if ({name}_push(&state, frame, output))\n"
            "        on_decision(output);\n"
            "}\n"
        )

    def still(self) -> dict[str, str]:
        return Page(f"Run the cell to download {self.file}.").still()

    def _repr_html_(self) -> str:
        address = f"data:application/zip;base64,{base64.b64encode(self.content).decode()}"
        return (
            f'<p><a download="{self.file}" href="{address}" style="color:#0072B2">'
            f"<b>Download {self.file}</b></a> and compile every .c and .S file in it.</p>"
            '<details><summary style="cursor:pointer">How to call it</summary>'
            f'<pre style="line-height:1.3">{html.escape(repr(self))}</pre></details>'
        )
