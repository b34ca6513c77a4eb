/* A number that threads wait on. A waiter spins for under a millisecond, which spans the gaps within a run
 * and between runs that come back to back, and then sleeps. Changing the number costs a system call only
 * when someone sleeps. */
#ifndef NNC_RUNTIME_COUNTER_H
#define NNC_RUNTIME_COUNTER_H

#include <stdatomic.h>
#include <stdint.h>

typedef struct {
    _Atomic uint64_t value;
    _Atomic uint32_t asleep;  /* someone may be */
    _Atomic uint32_t wakings; /* the futex. Were it the flag, one sleeper could undo another's waking */
} Counter;

void nnc_counter_add(Counter *counter, uint64_t amount);

/* Waits until the value is at least `target`, and returns it. */
uint64_t nnc_counter_await(Counter *counter, uint64_t target);

#endif
