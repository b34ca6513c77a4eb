#include "codegen/cpu/fleet.h"

#include <string.h>

#include "support/text.h"

static bool names_machine(const char *triple, const char *machine)
{
    static const char *const systems[] = {"linux-gnu", "unknown-linux-gnu", "pc-linux-gnu",
                                          "linux",     "linux-musl",        "unknown-linux-musl"};
    for (int i = 0; i < LENGTH(systems); i++)
        if (strcmp(triple, format("%s-%s", machine, systems[i])) == 0)
            return true;
    return false;
}

static bool is_arm_triple(const char *triple)
{
    return triple && (names_machine(triple, "aarch64") || names_machine(triple, "arm64"));
}

bool is_known_triple(const char *triple)
{
    return is_arm_triple(triple) || names_machine(triple, "x86_64");
}

static bool is_better(const Cpu *a, const Cpu *b)
{
    return a->lanes != b->lanes ? a->lanes > b->lanes : a->features > b->features;
}

static void enlist(Fleet *fleet, Cpu cpu)
{
    EACH (other, *fleet)
        if (strcmp(other.name, cpu.name) == 0)
            return;
    PUSH(*fleet, cpu);
    for (Cpu *at = &fleet->at[fleet->count - 1]; at > fleet->at && is_better(&cpu, at - 1); at--) {
        at[0] = at[-1];
        at[-1] = cpu;
    }
}

static void enlist_portable(Fleet *fleet, bool arm, bool integers)
{
    static const char *const x86[] = {"cascadelake", "x86-64-v4", "alderlake", "x86-64-v3", "x86-64", NULL};
    static const char *const aarch64[] = {"neoverse-n1", "generic", NULL};
    for (const char *const *name = arm ? aarch64 : x86; *name; name++) {
        Cpu cpu = cpu_named(*name);
        cpu.tuning = "generic";
        if (integers || !cpu.extension)
            enlist(fleet, cpu);
    }
}

static void check_one_kind(Fleet fleet, const char *triple)
{
    EACH (cpu, fleet) {
        if (triple && is_arm(&cpu) != is_arm_triple(triple))
            fail("--cpu %s does not go with --triple %s", cpu.name, triple);
        if (is_arm(&cpu) != is_arm(fleet.at))
            fail("--cpu %s and %s cannot share an artifact: compile one for x86-64, and one for AArch64",
                 fleet.at[0].name, cpu.name);
    }
}

Fleet fleet_named(const char *names, const char *triple, bool integers)
{
    Fleet fleet = {0};
    char *rest = format("%s", names ? names : is_arm_triple(triple) ? "portable" : "native");
    for (const char *name; (name = strsep(&rest, ","));) {
        if (strcmp(name, "portable") == 0)
            enlist_portable(&fleet, is_arm_triple(triple), integers);
        else
            enlist(&fleet, cpu_named(name));
    }
    check_one_kind(fleet, triple);
    for (int i = 0; fleet.count > 1 && i < fleet.count; i++)
        fleet.at[i].leader = fleet.at;
    return fleet;
}

const char *fleet_text(Fleet fleet)
{
    Text text = {0};
    EACH (cpu, fleet)
        text_print(&text, "%s%s", cpu_at ? "," : "", cpu.name);
    return text_string(&text);
}

Cpu least_of(Fleet fleet)
{
    Cpu last = fleet.at[fleet.count - 1];
    return fleet.count > 1 ? cpu_named(last.baseline) : last;
}
