/* What a kernel that was compiled for the host gives the stand-in, and what it asks of it. C and C++ both
 * read this, with no other header. A `line` is that of the call in the kernel's text. */
#ifndef NNC_TESTS_CUDA_SERVICES_H
#define NNC_TESTS_CUDA_SERVICES_H

/* A module exports one for each kernel, under the kernel's name with "kernel_" before it. */
typedef struct {
    void (*run)(const void *parameter);
    int parameter_bytes, threads;
    const char *image, *image_end; /* the module in memory, which holds its constants */
} HostKernel;

enum { STAND_IN_F16, STAND_IN_BF16, STAND_IN_TF32 };

/* The bits of the form of an integer product. */
enum { STAND_IN_SIGNED_A = 1, STAND_IN_SIGNED_B = 2, STAND_IN_QUARTER = 4 };

#pragma GCC visibility push(default)

int stand_in_thread_index(void) __attribute__((const));
int stand_in_block_index(void) __attribute__((const));
void *stand_in_shared_memory(void) __attribute__((const));
void stand_in_barrier(int line);

unsigned stand_in_shuffle(unsigned word, int lane, int line);
void stand_in_load_matrices(unsigned *words, const void *row, int line);
/* `registers` holds the four of A, the two of B and the four of C, which it replaces. */
void stand_in_multiply(int format, unsigned *registers, int line);
/* The same for bytes. A quarter uses only the first of A and of B, and the first two of C. */
void stand_in_multiply_bytes(int form, unsigned *registers, int line);

unsigned long long stand_in_compare_and_swap(void *place, unsigned long bytes, unsigned long long expected,
                                             unsigned long long wanted);
unsigned stand_in_increment(unsigned *counter, unsigned limit);
void stand_in_store_words(void *global, unsigned first, unsigned second, unsigned third, unsigned fourth);
void stand_in_copy_async(void *to, const void *global, int present);
void stand_in_commit_copies(void);
void stand_in_wait_for_copies(int pending);

unsigned stand_in_round_to_tf32(float x) __attribute__((const));
float stand_in_decode_f16(unsigned short bits) __attribute__((const));
unsigned short stand_in_encode_f16(float x) __attribute__((const));
unsigned short stand_in_encode_bf16(float x) __attribute__((const));

/* The host compiler puts a call to one of these before each access to memory. */
#define STAND_IN_SIZES(SIZE) SIZE(1) SIZE(2) SIZE(4) SIZE(8) SIZE(16)
#define STAND_IN_DECLARE_CHECKS(bytes)                                                                       \
    void stand_in_read##bytes(const char *address);                                                          \
    void stand_in_write##bytes(const char *address);
STAND_IN_SIZES(STAND_IN_DECLARE_CHECKS)
void stand_in_read(const char *address, unsigned long bytes);
void stand_in_write(const char *address, unsigned long bytes);
void *stand_in_memcpy(void *to, const void *from, unsigned long bytes);
void *stand_in_memset(void *to, int value, unsigned long bytes);
void stand_in_ignore(void);

/* And it calls these in place of an operation that C++ leaves undefined. */
/* clang-format off */
#define STAND_IN_UNDEFINED(KIND)                                                                             \
    KIND(add_overflow_abort, "a signed sum overflows")                                                       \
    KIND(sub_overflow_abort, "a signed difference overflows")                                                \
    KIND(mul_overflow_abort, "a signed product overflows")                                                   \
    KIND(negate_overflow_abort, "a negation overflows")                                                      \
    KIND(divrem_overflow_abort, "an integer division is by zero or overflows")                               \
    KIND(shift_out_of_bounds_abort, "a shift is out of range")                                               \
    KIND(float_cast_overflow_abort, "a float does not fit the integer that it is converted to")              \
    KIND(out_of_bounds_abort, "an index is outside its array")                                               \
    KIND(missing_return, "a function returns no value")                                                      \
    KIND(builtin_unreachable, "unreachable code is reached")
/* clang-format on */
#define STAND_IN_DECLARE_UNDEFINED(name, text) void stand_in_##name(void);
STAND_IN_UNDEFINED(STAND_IN_DECLARE_UNDEFINED)
void stand_in_misaligned(void);

#pragma GCC visibility pop

#endif
