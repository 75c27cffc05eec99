/* Memory as the emulator lays it out. Nothing starts this program: its functions are called. */
EXTERN(model_init model_push model_instance push_frames)

SECTIONS
{
    . = 0x08000000;
    dl_start = .; /* linkers ask for an entry */
    .text : { *(.text .text.*) }
    .rodata : { *(.rodata .rodata.*) }
    .harness : { *(.harness) }
    . = 0x20000000;
    .data : { *(.data .data.*) }
    .bss : { *(.bss .bss.* COMMON) }
    /DISCARD/ : { *(.ARM.exidx*) *(.ARM.extab*) }
}
