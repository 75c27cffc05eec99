"""Thumb instructions, reduced to what their timing depends on."""

import functools
import threading
from collections.abc import Iterator
from typing import NamedTuple

import capstone
from capstone import arm

from deltalab.cores import Kind

_KINDS = {
    Kind.ALU: """adc add addw adr and asr bfc bfi bic clz cmn cmp eor lsl lsr mov movs movt movw mvn
        neg nop orn orr rbit rev rev16 revsh ror rrx rsb sbc sbfx ssat sub subs subw sxtb sxth teq
        tst ubfx usat uxtb uxth mrs msr hint pld""",
    Kind.MULTIPLY: "mul",
    Kind.MULTIPLY_ADD: "mla mls",
    Kind.LONG_MULTIPLY: "smull smlal umull umlal",
    Kind.DIVIDE: "sdiv udiv",
    Kind.DSP: """pkhbt pkhtb qadd qadd16 qadd8 qasx qdadd qdsub qsax qsub qsub16 qsub8 sadd16 sadd8
        sasx sel shadd16 shadd8 shasx shsax shsub16 shsub8 ssat16 ssax ssub16 ssub8 sxtab sxtab16
        sxtah sxtb16 uadd16 uadd8 uasx uhadd16 uhadd8 uhasx uhsax uhsub16 uhsub8 uqadd16 uqadd8
        uqasx uqsax uqsub16 uqsub8 usad8 usada8 usat16 usax usub16 usub8 uxtab uxtab16 uxtah
        uxtb16""",
    Kind.DSP_MULTIPLY: """smlabb smlabt smlatb smlatt smlad smladx smlalbb smlalbt smlaltb smlaltt
        smlald smlaldx smlawb smlawt smlsd smlsdx smlsld smlsldx smmla smmlar smmls smmlsr smmul
        smmulr smuad smuadx smulbb smulbt smultb smultt smulwb smulwt smusd smusdx umaal""",
    Kind.FLOAT: "vabs vadd vcmp vcmpe vcvt vcvtb vcvtr vcvtt vmov vmrs vmsr vmul vneg vnmul vsub",
    Kind.FLOAT_MULTIPLY_ADD: "vfma vfms vfnma vfnms vmla vmls vnmla vnmls",
    Kind.FLOAT_DIVIDE: "vdiv vsqrt",
    Kind.LOAD: "ldr ldrb ldrh ldrsb ldrsh vldr",
    Kind.STORE: "str strb strh vstr",
    Kind.LOAD_MULTIPLE: "ldm ldmdb pop ldrd vldmia vldmdb vpop",
    Kind.STORE_MULTIPLE: "stm stmdb push strd vstmia vstmdb vpush",
    Kind.BRANCH: "b bl blx bx cbz cbnz",
    Kind.TABLE_BRANCH: "tbb tbh",
    Kind.IT: "it",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}
_LOADS = Kind.LOAD, Kind.LOAD_MULTIPLE, Kind.TABLE_BRANCH
_MULTIPLIES = Kind.MULTIPLY, Kind.MULTIPLY_ADD, Kind.LONG_MULTIPLY, Kind.DSP_MULTIPLY
_DECODER = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
_DECODER.detail = True
_DECODING = threading.Lock()


class Instruction(NamedTuple):
    name: str
    size: int
    kind: Kind | None  # None if it has no timing entry
    words: int = 0  # that a multiple load or store moves
    moved: int = 0  # bytes that it loads or stores, at base + offset + (index << shift)
    base: str | None = None
    index_register: str | None = None
    offset: int = 0
    shift: int = 0
    results: frozenset[str] = frozenset()  # the registers written, but for an updated base
    needs: frozenset[str] = frozenset()  # those read, but for an accumulator or a value to store
    late: bool = False  # on the M33, its result takes a second cycle
    sets_flags: bool = False
    updates_base: bool = False
    conditional: bool = False  # a branch with a condition of its own
    covers: int = 0  # the instructions that an IT makes conditional

    @property
    def loaded_bytes(self) -> int:
        return self.moved if self.kind in _LOADS else 0

    @property
    def jumps(self) -> bool:
        return self.kind in (Kind.BRANCH, Kind.TABLE_BRANCH) or "pc" in self.results


def split(code: bytes) -> Iterator[Instruction]:
    while code:
        size = 4 if code[1] >= 0xE8 else 2
        yield decode(code[:size])
        code = code[size:]


@functools.lru_cache(maxsize=2**16)
def decode(code: bytes) -> Instruction:
    with _DECODING:
        decoded = next(_DECODER.disasm(code, 0), None)
    if decoded is None:
        return Instruction(f"0x{code.hex()}", len(code), None)
    name = decoded.insn_name()
    if name in ("hint", "fmstat", "fconsts"):  # Capstone's own names for several
        name = decoded.mnemonic.partition(".")[0][:4]
    kind = None if ".f64" in decoded.mnemonic else _KIND_OF.get(name)
    registers = [decoded.reg_name(x.reg) for x in decoded.operands if x.type == arm.ARM_OP_REG]
    common = Instruction(
        name,
        len(code),
        kind,
        sets_flags=decoded.update_flags,
        conditional=name.startswith("cb") or decoded.cc not in (arm.ARM_CC_AL, arm.ARM_CC_INVALID),
        covers=len(decoded.mnemonic) - 1 if kind is Kind.IT else 0,
    )
    if kind in (*_LOADS, Kind.STORE, Kind.STORE_MULTIPLE):
        return _with_access(common, decoded, registers)
    read, written = (frozenset(map(decoded.reg_name, used)) for used in decoded.regs_access())
    if kind in _MULTIPLIES and len(registers) == 4:
        long = kind is Kind.LONG_MULTIPLY or name.startswith(("smlal", "smlsl", "umaal"))
        read = frozenset(registers[2:] if long else registers[1:3])
    shifts = kind is Kind.ALU and any(x.shift.type for x in decoded.operands)
    late = (kind in (*_MULTIPLIES, Kind.DSP) or shifts) and name[1:4] != "xtb"
    return common._replace(results=written, needs=read, late=late and not common.sets_flags)


def _with_access(
    common: Instruction, decoded: capstone.CsInsn, registers: list[str]
) -> Instruction:
    name = common.name
    index = None
    offset = shift = 0
    if memory := next((x for x in decoded.operands if x.type == arm.ARM_OP_MEM), None):
        base = decoded.reg_name(memory.mem.base)
        index = decoded.reg_name(memory.mem.index)
        offset = 0 if "], " in decoded.op_str else memory.mem.disp  # that is a post-index
        shift = memory.shift.value or memory.mem.lshift
    else:
        base = "sp" if name.endswith(("push", "pop")) else registers.pop(0)
    words = 0
    if common.kind in (Kind.LOAD_MULTIPLE, Kind.STORE_MULTIPLE):
        words = sum(2 if register[0] == "d" else 1 for register in registers)
    moved = 4 * words or {"b": 1, "h": 2}.get(name[-1], 4)
    return common._replace(
        words=words,
        moved=moved,
        base=base,
        index_register=index,
        offset=-moved if name.endswith(("db", "push")) else offset,
        shift=shift,
        results=frozenset(registers if common.kind in _LOADS else []),
        needs=frozenset(filter(None, (base, index))),
        late=common.kind is Kind.LOAD,
        updates_base=decoded.writeback,
    )


def disassemble(code: bytes, start: int) -> list[tuple[int, str]]:
    with _DECODING:
        lines = _DECODER.disasm_lite(code, start)
        return [(address, f"{name:8}{operands}".rstrip()) for address, _, name, operands in lines]
