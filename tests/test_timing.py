"""The meter against instruction sequences counted by hand."""

import gc
import signal
import weakref

import numpy as np
import pytest
from support import COMPILERS

import deltalab as dl
from deltalab.cores.devices import Device
from deltalab.emulate import toolchain, tracer
from deltalab.emulate.machine import Fault, Machine
from deltalab.emulate.meter import Meter

SEQUENCES = {
    "nothing": "",
    "alu": "adds r1, r2; lsls r1, #2; muls r1, r2",
    "dsp": "smlad r1, r2, r3, r1; sxtb16 r1, r1; smull r1, r2, r3, r3; mla r1, r2, r3, r1",
    "long": "smull r1, r2, r3, r3; mla r1, r2, r3, r1",
    "loads": "ldr r1, [r0]; ldrb r2, [r0, #4]; ldr r3, [r0, #8]",
    "chase": "str r0, [r0]; ldr r1, [r0]; ldr r2, [r1]",
    "walk": "ldr r1, [r0], #4; ldr r2, [r0], #4",
    "late": "adds r0, #4; ldr r1, [r0]",
    "stores": "movs r1, #4; str r2, [r0]; str r2, [r0, r1]",
    "several": "push {r4-r6}; ldm r0!, {r4, r5}; pop {r4-r6}",
    "double": "ldrd r2, r3, [r0]; strd r2, r3, [r0]",
    "divide": "movs r1, #3; udiv r1, r1, r1",
    "loop": "movs r1, #5; 1: subs r1, #1; bne 1b",
    "next": "b 1f; 1:",
    "folded": "cmp r0, r0; ite eq; moveq r1, #1; movne r1, #2",
    "unfolded": "cmp.w r0, #1; it eq; moveq r1, #1",
    "stay": "cmp r0, #0; it eq; bxeq lr",
    "call": "push {lr}; bl nothing; pop {pc}",
    "table": "movs r1, #1; tbb [pc, r1]; .byte 1, 2; nop; nop",
    "zero": "cbz r0, 1f; nop; 1:",
    "spill": "vmov s0, r1; vmov r2, s0",
    "float": "vadd.f32 s0, s0, s0",
    "floats": "vmov.f32 s1, #2.0; vfma.f32 s0, s1, s1; vdiv.f32 s0, s0, s1; vcmp.f32 s0, s1; "
    "vmrs APSR_nzcv, fpscr",
    "barrier": "dmb",
    "crooked": "adds r0, #1; ldrd r2, r3, [r0]",
    "wild": "movs r0, #8; ldr r0, [r0]",
    "endless": "1: b 1b",
    "sleep": "wfi",
    "mixed": "ldr r1, =nothing; movs r2, #0; ldr r1, [r0]; ldr r2, =loads; ldr r3, [r0]",
    "odd": "ldr r1, [r0, #1]; nop; ldr r1, [r0, #2]; nop; strh r1, [r0, #1]",
    "leap": "push {lr}; nop; ldr pc, [sp], #4",
    "chain": "smlad r1, r2, r3, r1; smlad r1, r2, r3, r1; adds r1, #1",
    "paired": "movs r1, #2; 1: subs r1, #1; add r2, r3; bne 1b",
    "bytes": "ldr r3, =block; 1: mov r1, r0; 2: cmp r1, #0; it ne; ldrbne.w r12, [r3, r1]; "
    "subs r1, #1; bpl 2b; subs r2, #1; bne 1b",
    "words": "ldr r3, =block + 64; ldmdb r3, {r0-r2}; ldr r0, [r3], #64; movs r1, #8; "
    "ldr r0, [r3, r1, lsl #3]; ldrd r0, r1, [r3, #-124]",
    "fifth": "ldr r0, [sp]",
}


@pytest.fixture(scope="module")
def elf():
    lines = [".syntax unified", ".thumb", ".fpu fpv4-sp-d16", ".text"]
    for name, code in ({"model_push": "", "model_init": ""} | SEQUENCES).items():
        lines += [f".global {name}", f".type {name}, %function", f"{name}:", code, "bx lr"]
    lines += [".ltorg", ".balign 32", "block: .space 1024"]
    files = {"model.c": "typedef int model_state;", "sequences.S": "\n".join(lines) + "\n"}
    return toolchain.cross_compile(files)


@pytest.mark.parametrize(
    ("core", "name", "instructions", "cycles", "stalls"),
    [
        ("M4", "nothing", 1, 3, 1),
        ("M4", "alu", 4, 3 + 3, 1),
        ("M4", "dsp", 5, 4 + 3, 1),
        ("M4", "loads", 4, 2 + 1 + 1 + 3, 1),
        ("M4", "chase", 4, 1 + 2 + 2 + 3, 1),
        ("M4", "walk", 3, 2 + 1 + 3, 1),
        ("M3", "walk", 3, 2 + 1 + 3, 2),
        ("M4", "late", 3, 1 + 2 + 3, 2),
        ("M4", "stores", 4, 1 + 1 + 2 + 3, 1),
        ("M4", "several", 4, 4 + 3 + 4 + 3, 1),
        ("M4", "double", 3, 3 + 3 + 3, 1),
        ("M4", "divide", 3, 1 + 7 + 3, 6),
        ("M4", "loop", 12, 1 + 5 + 4 * 3 + 1 + 3, 5),
        ("M4", "next", 2, 3 + 3, 2),
        ("M4", "folded", 5, 1 + 0 + 2 + 3, 1),
        ("M4", "unfolded", 4, 1 + 1 + 1 + 3, 1),
        ("M4", "stay", 4, 1 + 0 + 1 + 3, 1),
        ("M4", "call", 4, 2 + 3 + 3 + 4, 3),
        ("M4", "table", 4, 1 + 4 + 1 + 3, 1 + 3 + 1),
        ("M4", "leap", 3, 2 + 1 + 4, 2),
        ("M4", "mixed", 6, 2 + 1 + 2 + 1 + 1 + 3, 2 + 1),
        ("M4", "odd", 6, 2 + 1 + 2 + 1 + 1 + 3, 2 + 1 + 1 + 1),
        ("M33", "loads", 4, 3 + 1, 0),
        ("M33", "chase", 4, 1 + 1 + 2 + 1, 0),
        ("M33", "several", 4, 3 + 2 + 3 + 1, 0),
        ("M33", "chain", 4, 1 + 1 + 2 + 2, 0),
        ("M33", "loop", 12, 1 + 5 + 4 * 2 + 0 + 1, 0),
        ("M33", "paired", 8, 1 + 2 * 2 + 1 + 0 + 1, 0),
        ("M4", "spill", 3, 2 + 3, 1),
        ("M4", "floats", 6, 1 + 3 + 14 + 1 + 1 + 3, 1),
        ("M3", "long", 3, 5 + 2 + 3, 3),
        ("M0+", "loads", 4, 3 * 2 + 2, 0),
        ("M0+", "stores", 4, 1 + 2 + 2 + 2, 0),
        ("M0+", "loop", 12, 1 + 5 + 4 * 2 + 1 + 2, 0),
        ("M0+", "call", 4, 2 + 3 + 2 + 4, 0),
    ],
)
def test_hand_counted_sequences(elf, core, name, instructions, cycles, stalls):
    found = dl.time_function(elf, name, bytes(16), core=core)
    assert (found.instructions, found.cycles, found.stalls) == (instructions, cycles, stalls)
    assert sum(found.by_kind.values()) == sum(found.by_owner.values()) == cycles


@pytest.mark.parametrize(
    ("core", "name", "words"),
    [
        ("M3", "dsp", "lacks this SMLAD"),
        ("M0+", "folded", "lacks this IT"),
        ("M0+", "zero", "lacks this CBZ"),
        ("M0+", "divide", "UDIV|fault"),
        ("M4", "barrier", "No timing entry for DMB"),
        ("M4", "crooked", "unaligned LDRD"),
        ("M4", "wild", "fault"),
        ("M4", "endless", "runaway loop"),
        ("M4", "sleep", "or a sleep"),
    ],
)
def test_faults_name_the_function_and_address(elf, core, name, words):
    with pytest.raises(Fault, match=f"({words}).* in {name}, at 0x0800"):
        dl.time_function(elf, name, bytes(16), core=core, limit=1000)


def test_flash_reads_profile_and_hot_loop(elf):
    assert dl.time_function(elf, "loads", bytes(16)).flash_reads == 1 + 9 / 8
    assert dl.time_function(elf, "call").by_owner == {"call": 9, "nothing": 3}
    machine = Machine(elf)
    meter = Meter(machine)
    meter.add(machine.trace("loop"))
    assert [(line.text.split()[0], line.cycles) for line in meter.hot_loop()] == [
        ("subs", 1),
        ("bne", 3),
    ]


def waits(elf, name, *arguments, line=8, cache=0, code_cache=4096):
    caches = {"data_cache_bytes": cache, "code_cache_bytes": code_cache}
    part = Device("part", "M4", 1, 1, 1, wait_states=5, flash_line_bytes=line, **caches)
    found = dl.time_function(elf, name, *arguments, device=part)
    return found.device_cycles - found.cycles - found.stalls


@pytest.mark.parametrize(
    ("line", "cache", "misses"),
    [(8, 0, 1 + 3 * 32), (32, 0, 1 + 3 * 8), (8, 128, 1 + 3 * 32), (8, 256, 1 + 32), (4, 512, 0)],
)
def test_three_passes_over_256_bytes_of_flash(elf, line, cache, misses):
    """The literal is one more line, so 256 B of cache do not hold all from call to call."""
    assert waits(elf, "bytes", 255, 0, 3, line=line, cache=cache) == 5 * misses


def test_every_way_to_address_flash_and_none_to_ram(elf):
    assert waits(elf, "words", line=4) == 5 * (1 + 3 + 1 + 1 + 2)
    assert waits(elf, "words", line=32, cache=64) == 5 * (1 + 1 + 1 + 1 + 1)
    assert waits(elf, "loads", bytes(16)) == 0


def test_jumps_wait_unless_their_targets_are_cached(elf):
    assert waits(elf, "call") == 0 < 5 * 2 <= waits(elf, "call", code_cache=0)


def test_a_raw_image_runs_after_its_start_up_code():
    # The reset code stores 3 in RAM and spins. The function, at 0x14, counts that down.
    vectors, reset = [0, 0x2000, 9, 0x0800], [0x2101, 0x0749, 0x2203, 0x600A, 0xE7FE, 0]
    function = [0x2101, 0x0749, 0x680A, 0x3A01, 0xD1FD, 0x4770]
    image = np.array(vectors + reset + function, "<u2").tobytes()
    found = dl.time_function(image, 0x08000014, origin=0x08000000, device="STM32G0B1")
    assert found.instructions == 3 + 3 * 2 + 1 and found.device_cycles >= found.cycles == 14


def test_ctrl_c_during_a_run_is_not_lost(elf, monkeypatch):
    def interrupted(code):
        signal.raise_signal(signal.SIGINT)
        return decode(code)

    decode = tracer.decode
    monkeypatch.setattr(tracer, "decode", interrupted)
    with pytest.raises(KeyboardInterrupt):
        dl.time_function(elf, "loop")


def test_a_machine_that_is_done_with_is_freed(elf):
    machine = Machine(elf)
    meter, cpu = Meter(machine), weakref.ref(machine.cpu)
    meter.add(machine.trace("loop"))
    gc.disable()
    del machine, meter
    alive = cpu()
    gc.enable()
    assert alive is None


def test_arguments_and_painted_stack(elf):
    machine = Machine(elf)
    machine.call("several", machine.allocate(bytes(8)))
    assert machine.stack_bytes == 12
    assert machine.call("fifth", 1, 2, 3, 4, 55) == 55


def test_what_is_no_elf_or_no_function_is_refused(elf):
    with pytest.raises(dl.Refused, match="not a linked bare-metal ELF"):
        dl.time_function(b"text", "f")
    with pytest.raises(dl.Refused, match="no function 'f'"):
        dl.time_function(elf, "f")


@pytest.mark.parametrize("size", [1, 2, 3])
def test_the_harness_runs_after_constants_of_any_size(size):
    source = f"""
        typedef int model_state;
        const char table[{size}] = {{7}};
        void model_init(void) {{}}
        int model_push(int at) {{ return ((const volatile char *)table)[at]; }}"""
    machine = Machine(toolchain.cross_compile({"model.c": source}, "M0+"), "M0+")
    assert machine.symbols["push_frames"] % 4 < 2
    assert machine.call("push_frames", machine.allocate(np.uint32([0, 0, 0, 1, 0]).tobytes())) == 7


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_users_float_function_is_compiled_run_and_timed(compiler):
    source = """int energy(const float *x, int count) {
        float sum = 0;
        while (count--) sum += x[count] > 0 ? x[count] * x[count] : 1;
        return -(int)(sum / x[2]);
    }"""
    values = np.float32([-1, 3, 2, 4]).tobytes()
    hard, soft = (
        dl.time_function(dl.compile_c(source, core, compiler), "energy", values, 4, core=core)
        for core in ("M4", "M3")
    )
    assert hard.result == soft.result == -15
    assert hard.by_kind["float divide"] == 14 and hard.cycles < soft.cycles / 4
    with pytest.raises(dl.Refused, match=r"cell\.c:1:\d+: error"):
        dl.compile_c("int f() { return x; }", compiler=compiler)


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_cell_may_use_an_exports_names(compiler):
    elf = dl.compile_c("int model_push(int x) { return x + 1; }", compiler=compiler)
    assert dl.time_function(elf, "model_push", 3).result == 4
