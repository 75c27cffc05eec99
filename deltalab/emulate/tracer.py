"""Records what Unicorn runs and reads, through firmware/harness/tracer.c."""

import ctypes
import functools
import weakref
from ctypes import c_bool, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy as np
import unicorn
from unicorn import arm_const
from unicorn.unicorn_py3.unicorn import uclib

from deltalab.cores import Kind
from deltalab.cores.flash import LINES, Misses
from deltalab.emulate.instructions import decode
from deltalab.emulate.toolchain import HARNESS, host_library
from deltalab.interrupts import stopping

SIZES = 16  # of cache: 1 line, 2 lines, and so on


def _fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class _Access(ctypes.Structure):
    _fields_ = (
        *_fields(c_uint32, "at offset"),
        *_fields(c_uint8, "base index shift result bytes"),
        *_fields(c_bool, "loads several"),
    )


class _Caches(ctypes.Structure):
    _fields_ = ("nodes", c_void_p), ("oldest", c_uint32 * SIZES), ("seen", c_uint32)


_Drain = ctypes.CFUNCTYPE(None)
_Describe = ctypes.CFUNCTYPE(None, c_uint32, c_uint32, ctypes.POINTER(_Access))


class _Log(ctypes.Structure):
    _fields_ = ("drain", _Drain), ("count", c_uint32), ("entries", ctypes.c_int64 * 16384)


class _Bus(ctypes.Structure):
    _fields_ = (
        ("read_register", c_void_p),
        ("describe", _Describe),
        *_fields(c_uint32, "flash_start flash_size crooked"),
        *_fields(c_uint64, "unaligned split_pairs"),
        ("uses", ctypes.c_int64 * (SIZES + 2) * (len(LINES) + 2)),
        ("caches", _Caches * (len(LINES) + 2)),
        ("next", c_uint32),
        ("load_before", _Access),
        ("flash_before", c_bool),
        ("known", _Access * 65536),
    )


class Trace(NamedTuple):
    """One call."""

    blocks: np.ndarray  # in order, each as address << 16 | size
    unaligned: int  # cycles lost to unaligned accesses
    split_pairs: int  # independent loads in a row, one from flash and one from RAM
    uses: np.ndarray  # of flash, for Tracer.misses


@functools.cache
def _hooks() -> ctypes.CDLL:
    return host_library({}, HARNESS / "tracer.c")


class Tracer:
    """Also stops a program that runs away."""

    def __init__(self, cpu: unicorn.Uc, flash: range) -> None:
        weak = weakref.proxy(self)  # a cycle would keep the CPU until the collector next runs
        self._cpu = cpu
        self._log = _Log(_Drain(lambda: weak._drain()))
        describe = _Describe(lambda *arguments: weak._describe(*arguments))
        read_register = ctypes.cast(uclib.uc_reg_read, c_void_p)
        self._bus = _Bus(read_register, describe, flash.start, len(flash))
        self._nodes: list[np.ndarray] = []
        self._hook(unicorn.UC_HOOK_BLOCK, _hooks().on_block, self._log)

    @property
    def _entries(self) -> np.ndarray:
        """Not stored: the collector cannot see through an array, and would never free the CPU."""
        return np.frombuffer(self._log.entries, np.int64)

    def _hook(self, kind: int, function: Any, data: ctypes.Structure) -> None:
        handle = ctypes.byref(ctypes.c_size_t())
        everywhere = c_uint64(1), c_uint64(0)
        uclib.uc_hook_add(self._cpu._uch, handle, kind, function, ctypes.byref(data), *everywhere)

    def watch_addresses(self) -> None:
        """From now on, which is slower."""
        if self._nodes:
            return
        for caches in self._bus.caches:
            # The margin is for an access that begins in flash and ends beyond it.
            self._nodes.append(np.zeros((self._bus.flash_size // 4 + 64, 3), np.uint32))
            caches.nodes = self._nodes[-1].ctypes.data
        self._hook(unicorn.UC_HOOK_CODE, _hooks().on_instruction, self._bus)
        self._cpu.ctl_flush_tb()  # type: ignore[attr-defined]

    def start(self, limit: int, keep: bool) -> None:
        bus = self._bus
        self._left = limit
        self._keep = keep
        self._kept: list[np.ndarray] = []
        self._log.count = bus.crooked = bus.unaligned = bus.split_pairs = 0
        ctypes.memset(bus.uses, 0, ctypes.sizeof(bus.uses))

    @property
    def crooked(self) -> int:
        """The address of an unaligned LDM, STM, LDRD or STRD in this call, or 0."""
        return self._bus.crooked

    def trace(self) -> Trace:
        blocks = np.concatenate([*self._kept, self._entries[: self._log.count]])
        return Trace(blocks, self._bus.unaligned, self._bus.split_pairs, np.array(self._bus.uses))

    def misses(self, uses: np.ndarray) -> Misses:
        """The work is taken to repeat, so a line's first use hits in a cache that holds all."""
        seen = [caches.seen for caches in self._bus.caches]
        too_small = 2 ** np.arange(SIZES) < np.array(seen)[:, None]
        in_larger = uses[:, SIZES:0:-1].cumsum(axis=1)[:, ::-1]
        *loads, fetches, jumps = (in_larger + np.where(too_small, uses[:, -1:], 0)).tolist()
        return Misses(loads, fetches, jumps)

    def _drain(self) -> None:
        if self._keep:
            self._kept.append(self._entries.copy())
        self._left -= int((self._entries & 0xFFFF).sum()) // 4  # no instruction is longer
        if self._left < 0 or stopping.is_set():
            self._cpu.emu_stop()

    def _describe(self, address: int, size: int, into: Any) -> None:
        access = decode(bytes(self._cpu.mem_read(address, size)))
        if not access.moved:
            into[0] = _Access(address + 1)
            return
        base = access.base
        offset = access.offset
        if base == "pc":
            base = None
            offset += address + 4 if access.index_register else address + 4 & ~3
        result = min(access.results, default=None) if access.kind is Kind.LOAD else None
        registers = _number(base), _number(access.index_register), access.shift, _number(result)
        sizes = access.moved, access.loaded_bytes > 0, access.words > 0
        into[0] = _Access(address + 1, offset, *registers, *sizes)


def _number(register: str | None) -> int:
    return getattr(arm_const, f"UC_ARM_REG_{register.upper()}") if register else 0
