/* A switch saves only the registers that a call preserves. swapcontext also makes a system call. */
#include "tests/cuda/fiber.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>

#ifdef NNC_ADDRESS_SANITIZER
#include <sanitizer/asan_interface.h>
#define ANNOTATE(call) call
static const void *host_stack;
static size_t host_stack_bytes;
#else
#define ANNOTATE(call)
#endif

enum { GUARD_BYTES = 64 << 10, SAVED_REGISTERS = 6 };

static void *host_saved;
static void (*fiber_entry)(void);

/* It leaves by a jump, which the processor learns to predict, where a return would always be mispredicted. */
void switch_stacks(void **from, void *to);
__asm__(".text\n"
        ".globl switch_stacks\n"
        ".hidden switch_stacks\n"
        "switch_stacks:\n"
        "    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15\n"
        "    mov %rsp, (%rdi)\n"
        "    mov %rsi, %rsp\n"
        "    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp\n"
        "    pop %rax\n"
        "    jmp *%rax\n");

static void begin(void)
{
    ANNOTATE(__sanitizer_finish_switch_fiber(NULL, &host_stack, &host_stack_bytes));
    fiber_entry();
}

/* Stacks begin at different places in their pages, or all would compete for the same few lines of the
 * cache. */
static char *new_stack(void)
{
    static size_t count;
    size_t bytes = GUARD_BYTES + FIBER_STACK_BYTES + GUARD_BYTES, stagger = count++ * 11 * 64 % GUARD_BYTES;
    char *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || mprotect(memory, GUARD_BYTES, PROT_NONE))
        abort();
    return memory + GUARD_BYTES + stagger;
}

void fiber_start(Fiber *fiber, void (*entry)(void))
{
    if (!fiber->stack)
        fiber->stack = new_stack();
    uintptr_t *top = (uintptr_t *)(fiber->stack + FIBER_STACK_BYTES);
    ANNOTATE(if (fiber->saved) ASAN_UNPOISON_MEMORY_REGION(fiber->saved, (char *)top - (char *)fiber->saved));
    top[-1] = 0; /* where a call would have left the address to return to */
    top[-2] = (uintptr_t)begin;
    fiber->saved = top - 2 - SAVED_REGISTERS;
    fiber_entry = entry;
}

void fiber_resume(Fiber *fiber)
{
    ANNOTATE(void *frames = NULL);
    ANNOTATE(__sanitizer_start_switch_fiber(&frames, fiber->stack, FIBER_STACK_BYTES));
    switch_stacks(&host_saved, fiber->saved);
    ANNOTATE(__sanitizer_finish_switch_fiber(frames, NULL, NULL));
}

void fiber_yield(Fiber *fiber)
{
    ANNOTATE(void *frames = NULL);
    ANNOTATE(__sanitizer_start_switch_fiber(&frames, host_stack, host_stack_bytes));
    switch_stacks(&fiber->saved, host_saved);
    ANNOTATE(__sanitizer_finish_switch_fiber(frames, NULL, NULL));
}

void fiber_leave(Fiber *fiber)
{
    ANNOTATE(__sanitizer_start_switch_fiber(NULL, host_stack, host_stack_bytes));
    switch_stacks(&fiber->saved, host_saved);
    __builtin_trap();
}
