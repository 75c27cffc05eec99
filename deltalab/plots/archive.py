"""A report's C as a link to a zip file."""

import base64
import io
import re
import tempfile
import zipfile
from dataclasses import dataclass, field

from deltalab.answer import pages
from deltalab.answer.export import export
from deltalab.answer.page import Page, Shown
from deltalab.answer.report import Report
from deltalab.verify.self_test import fingerprint

# The kernel withdraws a link when a control changes, but a quick click could come first.
_WITHDRAW_AT_ONCE = (
    "document.oninput = event => event.target.closest('.deltalab-controls')"
    "?.closest('.jp-Notebook').querySelectorAll('.deltalab-controls .deltalab-link')"
    ".forEach(link => link.remove())"
)


@dataclass(frozen=True)
class Download(Shown):
    file: str
    content: bytes = field(repr=False)

    def _repr_html_(self) -> str:
        address = f"data:application/zip;base64,{base64.b64encode(self.content).decode()}"
        return (
            f'<style onload="{_WITHDRAW_AT_ONCE}"></style>'
            f'<p class="deltalab-link"><a download="{self.file}" href="{address}" '
            f'style="color:#0072B2"><b>Download {self.file}</b></a></p>'
        )


def download(
    report: Report, name: str = "model", *remarks: object, package: bool = False
) -> Download:
    """The export with its self-test, the model's file, and a text with the answer and `remarks`."""
    plan = report.plan
    check = report.parity.crashed or not report.parity
    with tempfile.TemporaryDirectory() as folder:
        paths = export(plan, folder, str(name), True, check, package)
        files = {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
    stem = re.sub(r"[^\w.-]+", "_", plan.model.name).strip("._")[:80] or "model"
    digest = f"SHA-256 of {stem}.tflite: {plan.source.digest}"
    about = Page(pages.answer(report), digest, *map(pages.page_of, remarks), pages.details(report))
    files |= {
        f"{stem}.tflite": plan.source.origin.content,
        f"{name}_about.txt": b"%b\n" % repr(about).encode(),
    }
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file, data in files.items():
            entry = f"{name}/{file}" if package else file  # Arduino wants a library in a folder
            archive.writestr(zipfile.ZipInfo(entry), data, zipfile.ZIP_DEFLATED)
    mark = fingerprint(report.measurement.code, plan.part)
    return Download(f"{stem}_stride_{plan.stride}_{mark}.zip", content.getvalue())
