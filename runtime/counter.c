#include "runtime/counter.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/machine.h"

enum {
    SPIN_NS = 800000,
    YIELD_NS = 50000, /* the thread that we wait for may need this very core */
    PAUSES_PER_CLOCK_READ = 64,
};

void nnc_counter_add(Counter *counter, uint64_t amount)
{
    atomic_fetch_add(&counter->value, amount);
    if (atomic_load(&counter->asleep) && atomic_exchange(&counter->asleep, 0)) {
        atomic_fetch_add(&counter->wakings, 1);
        syscall(SYS_futex, &counter->wakings, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
    }
}

/* Returns the last value seen, which is below `target` if time ran out. */
static uint64_t spin(Counter *counter, uint64_t target)
{
    for (int64_t start = 0, yielded = 0;;) {
        for (int i = 0; i < PAUSES_PER_CLOCK_READ; i++) {
            uint64_t value = atomic_load_explicit(&counter->value, memory_order_acquire);
            if (value >= target)
                return value;
            pause_briefly();
        }
        int64_t now = now_ns();
        if (!start)
            start = yielded = now;
        if (now - start > SPIN_NS)
            return atomic_load(&counter->value);
        if (now - yielded > YIELD_NS) {
            sched_yield();
            yielded = now;
        }
    }
}

uint64_t nnc_counter_await(Counter *counter, uint64_t target)
{
    uint64_t value = spin(counter, target);
    while (value < target) {
        uint32_t wakings = atomic_load(&counter->wakings);
        /* Either the adder sees this flag, or we see its sum. */
        atomic_store(&counter->asleep, 1);
        if (atomic_load(&counter->value) < target)
            syscall(SYS_futex, &counter->wakings, FUTEX_WAIT_PRIVATE, wakings, NULL, NULL, 0);
        value = atomic_load(&counter->value);
    }
    return value;
}
