/* The most that one core can do: nothing but multiply-adds, or nothing but reading. machine.py compiles this
 * for the processor at hand, and times it on as many threads as it likes. */
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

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
typedef int32_t Words __attribute__((vector_size(sizeof(Vector))));

/* Callers ignore the results, which are there so that the compiler cannot. */
float multiply_add(int64_t flops, float factor);
int32_t multiply_bytes(int64_t operations, float seed);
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

/* Adds four products of bytes to each word, with the best instructions that there are. */
static Words add_products(Words sums, Words a, Words b)
{
#if defined(__AVX512VNNI__)
    return (Words)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b);
#elif defined(__AVX512F__)
    return sums +
           (Words)_mm512_madd_epi16(_mm512_maddubs_epi16((__m512i)a, (__m512i)b), _mm512_set1_epi16(1));
#elif defined(__AVXVNNI__)
    return (Words)_mm256_dpbusd_avx_epi32((__m256i)sums, (__m256i)a, (__m256i)b);
#elif defined(__AVX2__)
    return sums +
           (Words)_mm256_madd_epi16(_mm256_maddubs_epi16((__m256i)a, (__m256i)b), _mm256_set1_epi16(1));
#elif defined(__ARM_FEATURE_DOTPROD)
    return (Words)vdotq_s32((int32x4_t)sums, (int8x16_t)a, (int8x16_t)b);
#else
    for (int shift = 0; shift < 32; shift += 8)
        sums += (a >> shift & 0xFF) * (b >> shift & 0xFF);
    return sums;
#endif
}

/* Each chain feeds on its own sum, so that no product can be computed once and for all. */
int32_t multiply_bytes(int64_t operations, float seed)
{
    Words sums[CHAINS] = {0}, factor = (Words)((Vector){0} + seed), all = {0};
    for (int i = 0; i < CHAINS; i++)
        sums[i] += i;
    for (int64_t done = 0; done < operations; done += 2 * (int64_t)sizeof(Words) * CHAINS)
#pragma GCC unroll 24
        for (int i = 0; i < CHAINS; i++)
            sums[i] = add_products(sums[i], sums[i], factor);
    for (int i = 0; i < CHAINS; i++)
        all ^= sums[i];
    return all[0];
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
