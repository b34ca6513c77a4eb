/* Several processors that share one artifact. Each gets a program of its own, and equal weights are stored
 * once, so all must give their weights the same form. Three things see to that:
 *
 *   - Choices that change the numbers, such as Winograd's, go by the costs of one leader.
 *   - Panels have one width, a cache line. A wider tile reads several side by side.
 *   - A processor that needs other bytes alters a copy of each panel as it runs: see staging.h.
 *
 * Whatever still differs is only stored twice. */
#ifndef NNC_CODEGEN_CPU_FLEET_H
#define NNC_CODEGEN_CPU_FLEET_H

#include "codegen/cpu/cpu.h"
#include "support/list.h"

typedef LIST(Cpu) Fleet;

enum { SHARED_PANEL = 16 };

bool is_known_triple(const char *triple);

/* From --cpu and --triple, either of which may be NULL; best first. `portable` has processors for sums of
 * bytes only if there are `integers` to multiply. */
Fleet fleet_named(const char *names, const char *triple, bool integers);

/* Such as "x86-64-v3,x86-64". */
const char *fleet_text(Fleet fleet);

/* One whose code runs wherever that of any does. */
Cpu least_of(Fleet fleet);

static inline const Cpu *leader_of(const Cpu *cpu)
{
    return cpu->leader ? cpu->leader : cpu;
}

#endif
