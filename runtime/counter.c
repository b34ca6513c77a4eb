#include "runtime/counter.h"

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

static void wake(Counter *counter)
{
    if (atomic_load(&counter->asleep) && atomic_exchange(&counter->asleep, 0))
        syscall(SYS_futex, &counter->asleep, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void nnc_counter_add(Counter *counter, uint64_t amount)
{
    atomic_fetch_add(&counter->value, amount);
    wake(counter);
}

void nnc_counter_set(Counter *counter, uint64_t value)
{
    atomic_store(&counter->value, value);
    wake(counter);
}

/* Returns the last value seen, which is below `target` if time ran out. */
static uint64_t spin(Counter *counter, uint64_t target, bool crowded)
{
    for (int64_t start = 0, yielded = 0;;) {
        for (int i = 0; i < (crowded ? 1 : PAUSES_PER_CLOCK_READ); i++) {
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
        if (crowded || now - yielded > YIELD_NS) {
            sched_yield();
            yielded = now;
        }
    }
}

uint64_t nnc_counter_await(Counter *counter, uint64_t target, bool crowded)
{
    uint64_t value = spin(counter, target, crowded);
    while (value < target) {
        /* Either the writer sees this flag, or we see its value. */
        atomic_store(&counter->asleep, 1);
        if (atomic_load(&counter->value) < target)
            syscall(SYS_futex, &counter->asleep, FUTEX_WAIT_PRIVATE, 1, NULL, NULL, 0);
        value = atomic_load(&counter->value);
    }
    return value;
}
