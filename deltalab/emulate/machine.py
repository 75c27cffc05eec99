"""A bare-metal program in Unicorn, whose functions can be called and traced."""

import bisect
import contextlib
import io
import math
import mmap

import unicorn
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

from deltalab.cores import Target, target_of
from deltalab.emulate import timing
from deltalab.emulate.instructions import Instruction, split
from deltalab.emulate.tracer import Trace, Tracer
from deltalab.errors import Refused
from deltalab.interrupts import check_not_stopping, held_back

PAGE = 4096
STACK_BYTES = 2**20
STACK_TOP = 0x3F000000
HEAP = 0x60000000  # for arguments
SRAM = 0x20000000  # below it, what cannot be written is flash
RETURN = 0x1FFFF000
PAINT = b"\xa5"
WRITABLE = 1  # the flags of an ELF section
ALLOCATED = 2
EXECUTABLE = 4
TRANSLATION_BYTES = 2**26  # Unicorn would otherwise reserve a gigabyte for each CPU
_DATA = unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE  # a store to executable memory is slow
_ARGUMENTS = [getattr(arm_const, f"UC_ARM_REG_R{n}") for n in range(4)]


class Fault(Refused):
    """The program did what silicon would not, or what the timing model cannot count."""


class Machine:
    """With `strict`, unaligned multi-word accesses fault as on silicon even where not traced.

    With `origin`, the program is a raw image for that address, and otherwise an ELF file.
    """

    def __init__(
        self,
        program: bytes,
        core: str | Target = "M4",
        strict: bool = False,
        origin: int | None = None,
    ) -> None:
        self.core = target_of(core)
        # Unicorn ends the whole process if it finds no room, where this raises an OSError.
        mmap.mmap(-1, 2 * TRANSLATION_BYTES).close()
        # UC_MODE_MCLASS would silently force a Cortex-M33.
        self.cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
        model = self.core.cpu.removesuffix("plus").upper().replace("-", "_")
        self.cpu.ctl_set_cpu_model(getattr(arm_const, f"UC_CPU_ARM_{model}"))
        self.cpu.ctl_set_tcg_buffer_size(TRANSLATION_BYTES)  # type: ignore[attr-defined]
        self.symbols: dict[str, int] = {}
        self._functions = [(0, "no function")]
        try:
            flash = self._load_elf(program) if origin is None else self._load_image(program, origin)
        except (ELFError, unicorn.UcError) as error:
            what = "a linked bare-metal ELF file" if origin is None else f"an image for {origin:#x}"
            raise Refused(f"This is not {what} ({error}).") from None
        self.cpu.mem_map(RETURN, PAGE)
        self.cpu.mem_map(STACK_TOP - STACK_BYTES, STACK_BYTES, _DATA)
        self.write(STACK_TOP - STACK_BYTES, PAINT * STACK_BYTES)
        self._heap = HEAP
        self.tracer = Tracer(self.cpu, flash)
        self._decoded: dict[int, list[Instruction]] = {}
        if origin is not None:
            # The start-up code sets the variables, and then waits in vain for a clock.
            with contextlib.suppress(Fault):
                self.call(int.from_bytes(program[4:8], "little"), limit=10**7)
        if strict:
            self.tracer.watch_addresses()

    def _load_image(self, image: bytes, origin: int) -> range:
        self.cpu.mem_map(origin, (len(image) // PAGE + 1) * PAGE)
        self.write(origin, image)
        for start, size in ((SRAM, 2**24), (0x40000000, 2**29), (0xE0000000, 2**20)):
            self.cpu.mem_map(start, size, _DATA)  # RAM; and peripherals, which do nothing
        return range(origin, origin + len(image))

    def _load_elf(self, content: bytes) -> range:
        """Gives the addresses of the flash."""
        elf = ELFFile(io.BytesIO(content))
        table = elf.get_section_by_name(".symtab")
        if elf["e_machine"] != "EM_ARM" or elf["e_type"] != "ET_EXEC" or table is None:
            raise ELFError("it must be an Arm executable with its symbols")
        named = [s for s in table.iter_symbols() if s.name and s.name[0] != "$"]  # type: ignore[attr-defined]
        self.symbols = {s.name: s["st_value"] for s in named if s["st_info"]["type"] != "STT_FILE"}
        functions = [s for s in named if s["st_info"]["type"] == "STT_FUNC"]
        self._functions += sorted((s["st_value"] & ~1, s.name) for s in functions)
        sections = [s for s in elf.iter_sections() if s["sh_flags"] & ALLOCATED and s["sh_size"]]
        spans: list[list[int]] = []  # the first page, the end, and the protection of each
        flash = []
        self.flash_bytes = self.static_ram_bytes = 0
        sections.sort(key=lambda section: section["sh_addr"])
        for section in sections:
            start = section["sh_addr"]
            size = section["sh_size"]
            flags = section["sh_flags"]
            if not spans or start // PAGE > spans[-1][1]:
                spans.append([start // PAGE, 0, _DATA])
            spans[-1][1] = max(spans[-1][1], math.ceil((start + size) / PAGE))
            if flags & EXECUTABLE:
                spans[-1][2] |= unicorn.UC_PROT_EXEC
            if flags & WRITABLE:
                self.static_ram_bytes += size
            if section["sh_type"] != "SHT_NOBITS" and section.name != ".harness":
                self.flash_bytes += size
                if not flags & WRITABLE and start < SRAM:
                    flash += [start // PAGE * PAGE, start + size]
        for first, end, protection in spans:
            self.cpu.mem_map(first * PAGE, (end - first) * PAGE, protection)
        for section in sections:
            self.write(section["sh_addr"], section.data())
        return range(min(flash, default=0), max(flash, default=0))

    def allocate(self, content: bytes) -> int:
        """The address of a new buffer that holds `content`."""
        address = self._heap
        size = (len(content) // PAGE + 1) * PAGE
        self.cpu.mem_map(address, size, _DATA)
        self.write(address, content)
        self._heap += size + PAGE
        return address

    def read(self, address: int, size: int) -> bytes:
        return bytes(self.cpu.mem_read(address, size))

    def write(self, address: int, content: bytes) -> None:
        self.cpu.mem_write(address, content)

    @property
    def stack_bytes(self) -> int:
        """The deepest that the stack has been, read from its paint."""
        used = len(self.read(STACK_TOP - STACK_BYTES, STACK_BYTES).lstrip(PAINT))
        return used + -used % 4

    def function_at(self, address: int) -> str:
        return self._functions[bisect.bisect(self._functions, (address + 1, "")) - 1][1]

    def fault(self, what: str, address: int) -> Fault:
        return Fault(f"{what} in {self.function_at(address)}, at {address:#010x}.")

    def call(
        self, function: str | int, *arguments: int, limit: int = 10**9, keep: bool = False
    ) -> int:
        """A function's result. Some time after `limit` instructions, it counts as a runaway."""
        if isinstance(function, str) and function not in self.symbols:
            raise Refused(f"The ELF file has no function {function!r}.")
        entry = self.symbols[function] if isinstance(function, str) else function
        cpu = self.cpu
        on_stack = b"".join((int(n) % 2**32).to_bytes(4, "little") for n in arguments[4:])
        stack = STACK_TOP - (len(on_stack) + 7) // 8 * 8
        if on_stack:
            self.write(stack, on_stack)
        for register, value in zip(_ARGUMENTS, arguments, strict=False):
            cpu.reg_write(register, value)
        cpu.reg_write(arm_const.UC_ARM_REG_SP, stack)
        cpu.reg_write(arm_const.UC_ARM_REG_LR, RETURN | 1)
        self.tracer.start(limit, keep)
        check_not_stopping()
        try:
            with held_back():  # the tracer's callbacks swallow them
                cpu.emu_start(entry | 1, RETURN)
            problem = f"No return: a runaway loop of {limit:,} instructions, or a sleep,"
        except unicorn.UcError as error:
            problem = f"A fault ({error})"
            if error.errno == unicorn.UC_ERR_INSN_INVALID:
                for block in self.tracer.trace().blocks[-1:].tolist():
                    self.instructions(block)  # names the instruction, if it can
        if crooked := self.tracer.crooked:
            name = next(split(self.read(crooked, 4))).name
            raise self.fault(f"An unaligned {name.upper()}", crooked)
        if (stopped := cpu.reg_read(arm_const.UC_ARM_REG_PC)) != RETURN:
            raise self.fault(f"{problem} during the call", stopped)
        return self.result

    @property
    def result(self) -> int:
        """What the last call returned, as an int32."""
        return (self.cpu.reg_read(arm_const.UC_ARM_REG_R0) + 2**31) % 2**32 - 2**31

    def trace(self, function: str | int, *arguments: int, limit: int = 10**9) -> Trace:
        self.tracer.watch_addresses()
        self.call(function, *arguments, limit=limit, keep=True)
        trace = self.tracer.trace()
        return trace._replace(blocks=trace.blocks[trace.blocks >> 16 != RETURN])

    def instructions(self, block: int) -> list[Instruction]:
        """A traced block, if the core has each of its instructions and each has a timing."""
        if block in self._decoded:
            return self._decoded[block]
        address = block >> 16
        code = list(split(self.read(address, block & 0xFFFF)))
        for instruction in code:
            if instruction.kind is None:
                raise self.fault(f"No timing entry for {instruction.name.upper()}", address)
            if not timing.has(self.core, instruction):
                lacks = f"The {self.core.name} lacks this {instruction.name.upper()}"
                raise self.fault(lacks, address)
            address += instruction.size
        self._decoded[block] = code
        return code
