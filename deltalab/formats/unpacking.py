"""Finds the model in a file as it was published, or says what the file is instead."""

import codecs
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from deltalab import limits
from deltalab.errors import Command, Refused
from deltalab.typed import listed

Source = str | os.PathLike[str] | bytes
Named = tuple[str, bytes]  # a member's or an array's name, and the .tflite file in it

# What a file is instead of a model. {} stands for the command that converts.
_FROM_KERAS = (
    "load it in Keras, save tf.lite.TFLiteConverter.from_keras_model(model).convert() as a "
    ".tflite file, and on that run {}."
)
_FROM_TORCH = (
    "a PyTorch checkpoint, which needs the network's code: load it in PyTorch, write it with "
    "torch.onnx.export, and on that run {}."
)
_COMPILED = (
    "an Edge Impulse model compiled by EON, with no .tflite in it: deploy it again with the "
    "TensorFlow Lite engine, or download the int8 model from the project's dashboard."
)
_ONNX = rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a]"
# What a file is, by its first bytes.
_SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer to the model: run git lfs pull in a clone.",
    rb"\x89HDF": f"a Keras .h5 file: {_FROM_KERAS}",
    rb"\x80[\x02-\x05]\x8a\x0a|(?s:.{4})\0{4}\{\"": _FROM_TORCH,
    _ONNX: "an ONNX model: run {}.",
    rb"\x08\x01\x12": (
        "a SavedModel: save tf.lite.TFLiteConverter.from_saved_model(folder).convert() as a "
        ".tflite file, and on that run {}."
    ),
    rb"\x1f\x8b": "a gzip archive: unpack it.",
}
# What a zip archive is, by a member that it has.
_MEMBERS = {
    "model.weights.h5": f"a .keras file: {_FROM_KERAS}",
    "data.pkl": _FROM_TORCH,
    "archive_format": _FROM_TORCH,
}
_SOURCES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".hxx", ".ino", ".inc")
_STRING = rb'"(?:[^"\\\n]|\\.)*+"'
_BYTE = re.compile(rb"(-?(?:0[xX][0-9a-fA-F]{1,8}|[0-9]{1,4}))[uU]?\b")
_CAST = rb"\((?:(?:un)?signed )?(?:char|u?int8_t)\)"
_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError, ValueError)


def is_tflite(content: bytes) -> bool:
    return content[4:8] == b"TFL3"


def is_onnx(content: bytes) -> bool:
    return bool(re.match(_ONNX, content)) and not is_tflite(content)


def read_file(source: Source) -> tuple[bytes, str]:
    """A file's bytes, and a name for its model."""
    if isinstance(source, bytes):
        return source, "model"
    path = Path(source)
    limits.check_file(path, limits.PACKED_BYTES, "use a smaller model")
    try:
        return path.read_bytes(), path.stem
    except OSError as error:
        raise Refused(f"{path.name!r} cannot be read: {error.strerror}.") from None


def unpack(content: bytes, kind: str, is_kind: Callable[[bytes], bool]) -> tuple[bytes, list[str]]:
    """The one .tflite file in `content`, or else the one of that kind, with a note on that."""
    names: dict[bytes, str] = {}  # a model often comes both as a file and as an array
    for name, model in _models_in(content):
        if len(model) > limits.MODEL_BYTES:
            raise Refused(
                f"The model is over the limit of {limits.MODEL_BYTES:,} bytes: shrink it."
            )
        names.setdefault(model, name)
    if not names:
        raise Refused(_what_it_is(content).replace("{}", str(Command("convert"))))
    if len(names) == 1:
        return next(iter(names)), []
    fitting = list(filter(is_kind, names))
    if len(fitting) != 1:
        raise Refused(
            f"The file holds {len(names)} models, of which {len(fitting)} are {kind} "
            f"({_listed(list(names.values()))}): give the one that you mean in a file of its own."
        )
    taken = names.pop(fitting[0])
    others = _listed(list(names.values()))
    return fitting[0], [f"Took {taken!r}, the only {kind} model there, and passed over {others}."]


def _listed(names: list[str]) -> str:
    return listed([repr(name[-80:]) for name in names])


def _models_in(content: bytes) -> Iterator[Named]:
    if is_tflite(content):
        yield "", content
    elif content.startswith(b"PK"):
        for name, member in _members(content):
            models = [("", member)] if is_tflite(member) else _arrays(member)
            yield from ((f"{array} in {name}" if array else name, model) for array, model in models)
    else:
        yield from _arrays(content)


def _members(content: bytes) -> Iterator[Named]:
    """A zip archive's models and C sources in whole, and the first bytes of its other files."""
    room = limits.PACKED_BYTES
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for entry in archive.infolist():
                with archive.open(entry) as file:
                    member = file.read(64)
                    if is_tflite(member) or entry.filename.lower().endswith(_SOURCES):
                        room -= entry.file_size
                        member += file.read(entry.file_size) if room >= 0 else b""
                if room < 0:
                    break
                yield entry.filename, member
    except (*_DAMAGE, RuntimeError):  # the last for a password or an unknown compression
        raise Refused("The zip archive is damaged or locked: unzip it yourself.") from None
    if room < 0:
        raise Refused(
            f"Unzipped, the archive is over the limit of {limits.PACKED_BYTES:,} bytes: "
            "unzip it yourself, and give the model's file."
        )


def _arrays(source: bytes) -> Iterator[Named]:
    """The arrays of a C source that hold a model, as numbers or as string literals."""
    if source.startswith(codecs.BOM_UTF16_LE):  # as PowerShell saves what xxd prints
        source = source.decode("utf-16", "replace").encode()
    if b"\0" in source[:1024]:
        return
    source = source.removeprefix(codecs.BOM_UTF8)
    comment = rb"//[^\n]*|/\*(?s:.*?)(?:\*/|\Z)|\\\r?\n"
    code = re.sub(
        rb"(%b)|%b|%b" % (_STRING, comment, _CAST), lambda match: match[1] or b" ", source
    )
    name = b""
    tokens = rb"\b(\w++)\s*\[[^\[\]]*\]|((?:%b\s*)++)|(?:\{|\A)(\s*+[-\d][^{};]*)" % _STRING
    for declared, strings, numbers in map(re.Match.groups, re.finditer(tokens, code)):
        name = declared or name
        values = _from_strings(strings) if strings else _from_numbers(numbers or b"")
        if is_tflite(values):
            yield name.decode(), values


def _from_strings(literals: bytes) -> bytes:
    escapes = dict(zip(b"abfnrtv", b"\a\b\f\n\r\t\v", strict=True))

    def byte(escape: re.Match[bytes]) -> bytes:
        hexadecimal, octal, letter = escape.groups()
        if letter:
            return bytes([escapes.get(letter[0], letter[0])])
        return bytes([(int(hexadecimal, 16) if hexadecimal else int(octal, 8)) % 256])

    pattern = rb"\\(?:x([0-9a-fA-F]+)|([0-7]{1,3})|(.))"
    return b"".join(re.sub(pattern, byte, part[1:-1]) for part in re.findall(_STRING, literals))


def _from_numbers(numbers: bytes) -> bytes:
    def values(text: bytes) -> bytes:
        return bytes(_integer(match[1]) % 256 for match in _BYTE.finditer(text))

    if not is_tflite(values(numbers[:1024])):
        return b""
    if stray := re.search(rb"[^\s,]+", _BYTE.sub(b"", numbers)):
        raise Refused(
            f"The model's array holds {stray[0][:20].decode(errors='replace')!r} among its bytes: "
            "leave only the numbers in it."
        )
    return values(numbers)


def _integer(literal: bytes) -> int:
    return int(
        literal,
        16 if b"x" in literal.lower() else 8 if re.fullmatch(rb"-?0[0-7]+", literal) else 10,
    )


def _what_it_is(content: bytes) -> str:
    if not content:
        return "The model file is empty: export or copy it again."
    if not content.startswith(b"PK"):
        if what := _recognised(content):
            return f"The file is {what}"
        if len(content) > limits.MODEL_BYTES:
            return f"The file is no model, and over the limit of {limits.MODEL_BYTES:,} bytes."
        return (
            "The file is not a .tflite model, nor a C source or a zip archive that holds one: "
            "if it is a header that only declares the array, give the source that defines it."
        )
    members = list(_members(content))
    for name, _ in members:
        if what := _MEMBERS.get(PurePosixPath(name).name):
            return f"The file is {what}"
    for name, member in members:
        if what := _recognised(member):
            return f"The archive's {name[-80:]!r} is {what}"
    return "The zip archive holds no .tflite model, as a file or as a C array: give one that does."


def _recognised(content: bytes) -> str | None:
    if re.search(rb"TensorInfo_t tensorData|(tflite_learn_\w+|trained_model)_invoke\(", content):
        return _COMPILED
    return next((what for start, what in _SIGNATURES.items() if re.match(start, content)), None)
