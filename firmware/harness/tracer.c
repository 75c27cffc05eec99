/* Hooks for Unicorn, built for the host, since a call into Python for each block is too slow.
 * emulate/tracer.py mirrors these structures.
 *
 * Unicorn's memory hooks corrupt IT blocks, so an address is worked out from the registers.
 */
#include <stdbool.h>
#include <stdint.h>

enum { LOG = 16384, KNOWN = 65536, SIZES = 16, LINES = 4, CODE_GRAIN = 8 };

typedef struct {
    void (*drain)(void); /* takes the entries */
    uint32_t count;
    uint64_t entries[LOG];
} block_log;

void on_block(void *cpu, uint64_t address, uint32_t size, block_log *log)
{
    log->entries[log->count++] = address << 16 | size;
    if (log->count == LOG) {
        log->drain();
        log->count = 0;
    }
}

/* Caches of 1, 2, 4, ... lines at once, each of which drops the line that was used longest ago.
 * All lines are in one ring, by age, which node 0 closes. Tier t is the stretch of it that the
 * cache of 2^t holds and no smaller one does. */
typedef struct { uint32_t newer, older, tier_plus_1; } node;
typedef struct { node *nodes; uint32_t oldest[SIZES], seen; } caches;

/* The tier in which a line was. SIZES if it has dropped out of all, and SIZES + 1 if it is new. */
static uint32_t use(caches *c, uint32_t line)
{
    node *const all = c->nodes, *const own = &all[line + 1];
    const uint32_t was = own->tier_plus_1, seen = c->seen += !was;
    if (was == 1)
        return 0;
    if (was) {
        if (was <= SIZES && c->oldest[was - 1] == line + 1)
            c->oldest[was - 1] = own->newer;
        all[own->newer].older = own->older;
        all[own->older].newer = own->newer;
    }
    *own = (node){0, all[0].older, 1};
    all[all[0].older].newer = line + 1;
    all[0].older = line + 1;
    uint32_t tier = 0;
    for (; tier < SIZES && tier + 1 != was && seen > 1u << tier; tier++) {
        node *const dropped = &all[c->oldest[tier]];
        dropped->tier_plus_1 = tier + 2;
        c->oldest[tier] = dropped->newer;
    }
    if (!was && tier < SIZES) /* that cache is not yet too small */
        c->oldest[tier] = all[0].newer;
    return was ? was - 1 : SIZES + 1;
}

/* How an instruction finds its address. Registers have Unicorn's numbers, and 0 is none. */
typedef struct {
    uint32_t at, offset;
    uint8_t base, index, shift, result, bytes;
    bool loads, several;
} access;

typedef struct {
    int (*read_register)(void *cpu, int which, uint32_t *value);
    void (*describe)(uint32_t at, uint32_t size, access *into);
    uint32_t flash_start, flash_size;
    uint32_t crooked; /* an unaligned multi-word access, which faults on silicon */
    uint64_t unaligned, split_pairs;     /* in cycles */
    uint64_t uses[LINES + 2][SIZES + 2]; /* by tier: loads for each line size, fetches, jumps */
    caches data[LINES], code, targets;   /* data[i] has lines of 4 << i bytes */
    uint32_t next;
    access load_before;
    bool flash_before;
    access known[KNOWN];
} bus;

static void fetch(bus *b, uint32_t at, uint32_t size)
{
    const uint32_t first = (at - b->flash_start) / CODE_GRAIN;
    const uint32_t last = (at + size - 1 - b->flash_start) / CODE_GRAIN;
    if (at != b->next)
        b->uses[LINES + 1][use(&b->targets, first)]++;
    if (at != b->next || at % CODE_GRAIN == 0)
        b->uses[LINES][use(&b->code, first)]++;
    if (last != first)
        b->uses[LINES][use(&b->code, last)]++;
}

static void load_from_flash(bus *b, uint32_t offset, uint32_t bytes)
{
    for (int i = 0; i < LINES; i++)
        for (uint32_t line = offset >> (i + 2); line <= (offset + bytes - 1) >> (i + 2); line++)
            b->uses[i][use(&b->data[i], line)]++;
}

void on_instruction(void *cpu, uint64_t wide_at, uint32_t size, bus *b)
{
    const uint32_t at = (uint32_t)wide_at;
    const access before = b->load_before;
    const bool follows_load = before.loads && at == b->next;
    access *own = &b->known[at / 2 % KNOWN];
    if (own->at != at + 1)
        b->describe(at, size, own);
    if (at - b->flash_start < b->flash_size)
        fetch(b, at, size);
    b->next = at + size;
    b->load_before.loads = false;
    if (!own->bytes)
        return;

    uint32_t address = 0, index = 0;
    if (own->base)
        b->read_register(cpu, own->base, &address);
    if (own->index)
        b->read_register(cpu, own->index, &index);
    address += own->offset + (index << own->shift);
    const bool flash = address - b->flash_start < b->flash_size;
    if (own->loads && flash)
        load_from_flash(b, address - b->flash_start, own->bytes);
    if (own->several) {
        if (address % 4 && !b->crooked)
            b->crooked = at;
        return;
    }
    if (address % own->bytes)
        b->unaligned += own->bytes == 4 && address % 2 ? 2 : 1;
    if (own->loads) {
        /* The meter has let these two overlap, which they do only within one memory. */
        const bool independent = before.result != own->base && before.result != own->index;
        b->split_pairs += follows_load && independent && flash != b->flash_before;
        b->load_before = *own;
        b->flash_before = flash;
    }
}
