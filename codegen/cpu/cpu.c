#include "codegen/cpu/cpu.h"

#include <llvm-c/Core.h>
#include <llvm-c/TargetMachine.h>
#include <string.h>

#include "runtime/abi.h"
#include "support/text.h"

#define X86 "x86_64-unknown-linux-gnu"
#define ARM "aarch64-unknown-linux-gnu"

enum { V2 = NNC_ABI_X86_64_V2, V3 = V2 | NNC_ABI_X86_64_V3, V4 = V3 | NNC_ABI_X86_64_V4, KIB = 1024 };

typedef struct {
    const char *needs; /* LLVM's names of the features that this row adds to the one before of its kind */
    const char *processors; /* that belong here */
    Cpu cpu;
} InstructionSet;

/* A tile's sums leave registers for its vectors of the right operand, and for the left one's elements, which
 * LLVM loads early. Without a fused multiply-add the products need registers too. */
static const InstructionSet sets[] = {
    {"",
     "x86-64 core2 k8",
     {NULL,
      X86,
      "x86-64",
      NULL,
      0,
      4,
      16,
      false,
      false,
      256 * KIB,
      {{2, 4}, {3, 2}, {6, 1}},
      BYTES_WIDENED,
      {{3, 2}, {3, 2}, {6, 1}}}},
    {"cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3",
     "x86-64-v2 nehalem westmere sandybridge ivybridge silvermont goldmont tremont btver2",
     {NULL,
      X86,
      "x86-64-v2",
      NULL,
      V2,
      4,
      16,
      false,
      true,
      256 * KIB,
      {{2, 4}, {3, 2}, {6, 1}},
      BYTES_IN_PAIRS,
      {{3, 2}, {3, 2}, {5, 1}}}},
    {"avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave",
     "x86-64-v3 haswell broadwell skylake alderlake raptorlake meteorlake sierraforest znver1 znver2 znver3",
     {NULL,
      X86,
      "x86-64-v3",
      NULL,
      V3,
      8,
      16,
      true,
      true,
      512 * KIB,
      {{6, 2}, {4, 3}, {8, 1}},
      BYTES_IN_PAIRS,
      {{3, 2}, {3, 2}, {6, 1}}}},
    {"avx512f avx512bw avx512cd avx512dq avx512vl",
     "x86-64-v4 skylake-avx512 cascadelake cooperlake icelake-client icelake-server tigerlake sapphirerapids "
     "emeraldrapids graniterapids znver4 znver5",
     {NULL,
      X86,
      "x86-64-v4",
      NULL,
      V4,
      16,
      32,
      true,
      true,
      1024 * KIB,
      {{6, 4}, {8, 3}, {8, 2}},
      BYTES_IN_PAIRS,
      {{6, 2}, {4, 3}, {8, 1}}}},
    {"neon",
     "generic cortex-a53 cortex-a55 cortex-a57 cortex-a72 cortex-a73 cortex-a76 cortex-a78 cortex-x1 "
     "neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 ampere1",
     {NULL,
      ARM,
      "generic",
      NULL,
      0,
      4,
      32,
      true,
      true,
      512 * KIB,
      {{5, 4}, {7, 3}, {8, 2}},
      BYTES_WIDENED,
      {{3, 4}, {4, 3}, {6, 2}}}},
};

/* With one of these, a step of an integer product is one instruction, as a float one is. */
static const struct {
    const char *baseline, *name;
    uint64_t feature;
    ByteProducts bytes;
    const char *processors;
} extensions[] = {
    {"x86-64-v3", "avxvnni", NNC_ABI_X86_64_AVX_VNNI, BYTES_UNSIGNED,
     "alderlake raptorlake meteorlake sierraforest"},
    {"x86-64-v4", "avx512vnni", NNC_ABI_X86_64_AVX512_VNNI, BYTES_UNSIGNED,
     "cascadelake cooperlake icelake-client icelake-server tigerlake sapphirerapids emeraldrapids "
     "graniterapids znver4 znver5"},
    {"generic", "dotprod", NNC_ABI_ARM_DOTPROD, BYTES_SIGNED,
     "cortex-a55 cortex-a76 cortex-a78 cortex-x1 neoverse-n1 neoverse-n2 neoverse-v1 neoverse-v2 ampere1"},
};

static bool lists(const char *words, const char *word)
{
    return strstr(format(" %s ", words), format(" %s ", word)) != NULL;
}

static void dispose_message(void *message)
{
    LLVMDisposeMessage(message);
}

static const char *take_message(char *message)
{
    if (!message)
        fail("out of memory");
    defer(dispose_message, message);
    return message;
}

static bool has_features(const char *present, const char *needs)
{
    for (const char *word = needs; *word;) {
        int length = (int)strcspn(word, " ");
        if (!strstr(present, format("+%.*s,", length, word)))
            return false;
        word += length + (word[length] == ' ');
    }
    return true;
}

/* `present` has this machine's features; without it, the processor's name decides. */
static Cpu extended(Cpu cpu, const char *present)
{
    for (int i = 0; i < LENGTH(extensions); i++) {
        if (strcmp(cpu.baseline, extensions[i].baseline) == 0 &&
            (present ? has_features(present, extensions[i].name)
                     : lists(extensions[i].processors, cpu.name))) {
            cpu.extension = extensions[i].name;
            cpu.features |= extensions[i].feature;
            cpu.bytes = extensions[i].bytes;
            memcpy(cpu.byte_tiles, cpu.tiles, sizeof cpu.tiles);
        }
    }
    cpu.instruction = cpu.bytes;
    cpu.register_lanes = cpu.lanes;
    return cpu;
}

static Cpu native_cpu(void)
{
    const char *triple = take_message(LLVMGetDefaultTargetTriple());
    if (strncmp(triple, "x86_64", strlen("x86_64")) != 0)
        fail("nnc runs code on x86-64 only, and this machine is %s", triple);
    const char *present = format("%s,", take_message(LLVMGetHostCPUFeatures()));
    int level = 0;
    while (level + 1 < LENGTH(sets) && has_features(present, sets[level + 1].needs))
        level++;
    Cpu cpu = sets[level].cpu;
    cpu.name = cpu.tuning = take_message(LLVMGetHostCPUName());
    return extended(cpu, present);
}

bool is_arm(const Cpu *cpu)
{
    return strcmp(cpu->triple, ARM) == 0;
}

/* In instructions, of which a float multiply-add takes two unless it is fused. */
double byte_word_cost(const Cpu *cpu)
{
    static const double instructions[] = {
        [BYTES_WIDENED] = 6, [BYTES_IN_PAIRS] = 2.5, [BYTES_UNSIGNED] = 1, [BYTES_SIGNED] = 1};
    return instructions[cpu->bytes] / (cpu->has_fma ? 1 : 2);
}

bool integer_products_pay(const Cpu *cpu)
{
    return byte_word_cost(cpu) < sizeof(int32_t);
}

Cpu cpu_tiled_like(Cpu cpu, const char *name)
{
    Cpu other = cpu_named(name);
    cpu.lanes = other.lanes;
    cpu.registers = other.registers;
    cpu.cache_bytes = other.cache_bytes;
    memcpy(cpu.tiles, other.tiles, sizeof cpu.tiles);
    cpu.bytes = other.bytes;
    memcpy(cpu.byte_tiles, other.byte_tiles, sizeof cpu.byte_tiles);
    return cpu;
}

Cpu cpu_named(const char *name)
{
    if (!name || strcmp(name, "native") == 0)
        return native_cpu();
    Text known = {0};
    for (int level = 0; level < LENGTH(sets); level++) {
        if (!strchr(name, ' ') && lists(sets[level].processors, name)) {
            Cpu cpu = sets[level].cpu;
            cpu.name = name;
            cpu.tuning = strcmp(name, cpu.baseline) == 0 ? "generic" : name;
            return extended(cpu, NULL);
        }
        text_print(&known, " %s", sets[level].processors);
    }
    fail("unknown processor '%s'; --cpu takes native, portable, or a list of these:%s", printable(name),
         text_string(&known));
}
