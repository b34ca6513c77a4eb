/* A number that only grows, and that one thread waits on. Changing it costs a system call only when that
 * thread sleeps. */
#ifndef NNC_RUNTIME_COUNTER_H
#define NNC_RUNTIME_COUNTER_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    _Atomic uint64_t value;
    _Atomic uint32_t asleep; /* the futex: the waiter may be */
} Counter;

void nnc_counter_add(Counter *counter, uint64_t amount);
void nnc_counter_set(Counter *counter, uint64_t value);

/* Waits until the value is at least `target`, and returns it. It spins for under a millisecond, which
 * spans the gaps within a run and between runs that come back to back, and then sleeps. If the cores are
 * `crowded`, it offers its own to another thread at every turn. */
uint64_t nnc_counter_await(Counter *counter, uint64_t target, bool crowded);

#endif
