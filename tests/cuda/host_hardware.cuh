// Takes the place of codegen/cuda/templates/hardware.cuh when a kernel's text is compiled for the host.
// It includes no standard header, which would take longer to read than most kernels take to compile.

extern "C" {
#include "services.h"

#define MATH(name, parameters)                                                                               \
    double name parameters(double) noexcept;                                                                 \
    float name##f parameters(float) noexcept;
#define ONE(T) (T)
#define TWO(T) (T, T)
#define THREE(T) (T, T, T)
// clang-format off
MATH(acos, ONE) MATH(acosh, ONE) MATH(asin, ONE) MATH(asinh, ONE) MATH(atan, ONE) MATH(atanh, ONE)
MATH(cbrt, ONE) MATH(ceil, ONE) MATH(cos, ONE) MATH(cosh, ONE) MATH(erf, ONE) MATH(erfc, ONE) MATH(exp, ONE)
MATH(exp2, ONE) MATH(expm1, ONE) MATH(fabs, ONE) MATH(floor, ONE) MATH(log, ONE) MATH(log10, ONE)
MATH(log1p, ONE) MATH(log2, ONE) MATH(nearbyint, ONE) MATH(rint, ONE) MATH(round, ONE) MATH(sin, ONE)
MATH(sinh, ONE) MATH(sqrt, ONE) MATH(tan, ONE) MATH(tanh, ONE) MATH(trunc, ONE)
MATH(atan2, TWO) MATH(copysign, TWO) MATH(fmax, TWO) MATH(fmin, TWO) MATH(fmod, TWO) MATH(hypot, TWO)
MATH(pow, TWO) MATH(remainder, TWO) MATH(fma, THREE)
// clang-format on
#undef MATH
#undef ONE
#undef TWO
#undef THREE

                        void *memcpy(void *, const void *, unsigned long) noexcept;
void *memset(void *, int, unsigned long) noexcept;

extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _end[] __attribute__((visibility("hidden")));
}

// The sanitizers' instrumentation calls the stand-in instead of their own libraries.
#define REDIRECT(from, to) asm(".set " #from ", " #to);
#define REDIRECT_CHECKS(bytes)                                                                               \
    REDIRECT(__tsan_read##bytes, stand_in_read##bytes)                                                       \
    REDIRECT(__tsan_write##bytes, stand_in_write##bytes)                                                     \
    REDIRECT(__asan_load##bytes##_noabort, stand_in_read##bytes)                                             \
    REDIRECT(__asan_store##bytes##_noabort, stand_in_write##bytes)
#define REDIRECT_UNDEFINED(name, text) REDIRECT(__ubsan_handle_##name, stand_in_##name)
STAND_IN_SIZES(REDIRECT_CHECKS)
STAND_IN_UNDEFINED(REDIRECT_UNDEFINED)
REDIRECT(__tsan_read_range, stand_in_read)
REDIRECT(__tsan_write_range, stand_in_write)
REDIRECT(__asan_loadN_noabort, stand_in_read)
REDIRECT(__asan_storeN_noabort, stand_in_write)
REDIRECT(__tsan_init, stand_in_ignore)
REDIRECT(__asan_handle_no_return, stand_in_ignore)
REDIRECT(__ubsan_handle_type_mismatch_v1_abort, stand_in_misaligned)
REDIRECT(memcpy, stand_in_memcpy)
REDIRECT(memset, stand_in_memset)

#define DEVICE inline __attribute__((always_inline))
#define UNROLLED_FOR for
#define ROLLED_FOR for

// With everything inlined, a thread's own variables need no checks.
#define KERNEL(name, Op)                                                                                     \
    __attribute__((flatten)) static void run_##name(const void *parameter)                                   \
    {                                                                                                        \
        const Op op = *static_cast<const Op *>(parameter);                                                   \
        op.run();                                                                                            \
    }                                                                                                        \
    extern "C" __attribute__((visibility("default")))                                                        \
    const HostKernel kernel_##name = {run_##name, sizeof(Op), Op::threads, __ehdr_start, _end};

DEVICE int thread_index()
{
    return stand_in_thread_index();
}

DEVICE int block_index()
{
    return stand_in_block_index();
}

DEVICE void *shared_memory()
{
    return stand_in_shared_memory();
}

DEVICE void barrier(int line = __builtin_LINE())
{
    stand_in_barrier(line);
}

DEVICE unsigned shuffle_word(unsigned word, int lane, int line = __builtin_LINE())
{
    return stand_in_shuffle(word, lane, line);
}

template <class Word> DEVICE Word compare_and_swap(Word *place, Word expected, Word wanted)
{
    return stand_in_compare_and_swap(place, sizeof(Word), expected, wanted);
}

// Fibers change only at barriers and the like, so nothing comes between the load and the store.
template <class T> DEVICE void add_atomically(T *place, T term)
{
    *place += term;
}

DEVICE bool arrives_last(unsigned *counter, unsigned expected)
{
    return stand_in_increment(counter, expected - 1) == expected - 1;
}

DEVICE void store_words(void *place, const unsigned (&words)[4])
{
    stand_in_store_words(place, words[0], words[1], words[2], words[3]);
}

DEVICE void copy_async(void *shared, const void *global, bool present)
{
    stand_in_copy_async(shared, global, present);
}

DEVICE void commit_copies()
{
    stand_in_commit_copies();
}

template <int pending> DEVICE void wait_for_copies()
{
    stand_in_wait_for_copies(pending);
}

// These two pass copies, so that the caller's arrays do not escape and so need no checks.
DEVICE void load_matrices(unsigned (&words)[4], const void *row, int line = __builtin_LINE())
{
    unsigned loaded[4];
    stand_in_load_matrices(loaded, row, line);
    __builtin_memcpy(words, loaded, sizeof loaded);
}

template <class Sum>
DEVICE void use_tensor_core(void (*multiply)(int, unsigned *, int), int form, Sum (&c)[4],
                            const unsigned (&a)[4], unsigned b0, unsigned b1, int line)
{
    unsigned registers[10];
    __builtin_memcpy(registers, a, sizeof a);
    registers[4] = b0;
    registers[5] = b1;
    __builtin_memcpy(registers + 6, c, sizeof c);
    multiply(form, registers, line);
    __builtin_memcpy(c, registers + 6, sizeof c);
}

#define TENSOR_CORE(name, format)                                                                            \
    DEVICE void name(float(&c)[4], const unsigned(&a)[4], unsigned b0, unsigned b1,                          \
                     int line = __builtin_LINE())                                                            \
    {                                                                                                        \
        use_tensor_core(stand_in_multiply, format, c, a, b0, b1, line);                                      \
    }

TENSOR_CORE(multiply_f16, STAND_IN_F16)
TENSOR_CORE(multiply_bf16, STAND_IN_BF16)
TENSOR_CORE(multiply_tf32, STAND_IN_TF32)

template <class A, class B>
constexpr int signs_of = (A(-1) < 0 ? STAND_IN_SIGNED_A : 0) | (B(-1) < 0 ? STAND_IN_SIGNED_B : 0);

template <class A, class B>
DEVICE void multiply_bytes(A, B, int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1,
                           int line = __builtin_LINE())
{
    use_tensor_core(stand_in_multiply_bytes, signs_of<A, B>, c, a, b0, b1, line);
}

template <class A, class B>
DEVICE void multiply_quarter(A, B, int &c0, int &c1, unsigned a, unsigned b, int line = __builtin_LINE())
{
    int c[4] = {c0, c1};
    use_tensor_core(stand_in_multiply_bytes, signs_of<A, B> | STAND_IN_QUARTER, c, {a}, b, 0, line);
    c0 = c[0];
    c1 = c[1];
}

DEVICE unsigned round_to_tf32(float x)
{
    return stand_in_round_to_tf32(x);
}

DEVICE float decode_f16(unsigned short bits)
{
    return stand_in_decode_f16(bits);
}

DEVICE unsigned short encode_f16(float x)
{
    return stand_in_encode_f16(x);
}

DEVICE unsigned short encode_bf16(float x)
{
    return stand_in_encode_bf16(x);
}
