/* The most that one core can do: nothing but multiply-adds, or nothing but reading. machine.py compiles this
 * for the processor at hand, and times it on as many threads as it likes. */
#include <stdint.h>

#if defined(__AVX512F__)
enum { LANES = 16, CHAINS = 24 };
#elif defined(__AVX__)
enum { LANES = 8, CHAINS = 12 };
#elif defined(__aarch64__)
enum { LANES = 4, CHAINS = 24 };
#else
enum { LANES = 4, CHAINS = 12 };
#endif

/* A core keeps more reads in flight when they come from several places. */
enum { STREAMS = 4 };

typedef float Vector __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float))));

/* Callers ignore the results, which are there so that the compiler cannot. */
float multiply_add(int64_t flops, float factor);
float read_floats(const float *data, int64_t count);

static float total(const Vector *sums, int count)
{
    float sum = 0;
    for (int i = 0; i < count; i++)
        for (int lane = 0; lane < LANES; lane++)
            sum += sums[i][lane];
    return sum;
}

/* Enough independent chains to hide the latency of each, and few enough to stay in registers. */
float multiply_add(int64_t flops, float factor)
{
    Vector sums[CHAINS] = {0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] += (float)i;
    for (int64_t done = 0; done < flops; done += 2 * LANES * CHAINS)
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] = sums[i] * factor + factor;
    return total(sums, CHAINS);
}

float read_floats(const float *data, int64_t count)
{
    const Vector *vectors = (const Vector *)data;
    int64_t length = count / LANES / STREAMS;
    Vector sums[STREAMS] = {0};
    for (int64_t at = 0; at < length; at++)
#pragma GCC unroll 24
        for (int i = 0; i < STREAMS; i++)
            sums[i] += vectors[i * length + at];
    return total(sums, STREAMS);
}
