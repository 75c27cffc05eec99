/* FLASH and RAM are given on the command line. The smallest board has 16 KB of RAM. */
ENTRY(reset)

SECTIONS
{
    .text FLASH : { KEEP(*(.vectors)) *(.text .text.* .rodata .rodata.* .srodata*) }
    .bss RAM : { bss_start = .; *(.bss .bss.* .sbss* COMMON) bss_end = .; }
    stack_top = RAM + 16K;
    /DISCARD/ : { *(.ARM.exidx*) }
}
