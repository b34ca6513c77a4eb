// All that kernels know of the hardware. The rest of their text is plain C++17, so that a host compiler can
// run it against stand-ins for this section.
#ifdef __CUDACC__

#define DEVICE __device__ __forceinline__
#define UNROLLED_FOR _Pragma("unroll") for
#define ROLLED_FOR _Pragma("unroll 1") for

// An Op may say how many of its blocks must fit a multiprocessor. Otherwise the assembler guesses.
template <class Op, class = void> constexpr int resident_blocks = 0;
template <class Op> constexpr int resident_blocks<Op, decltype(void(Op::resident))> = Op::resident;

// From sm_90, a graph may start a kernel while the one before it runs. This waits until that one has ended
// and its writes are visible, and only then lets the next one start. It does not hold back loads through the
// read-only cache, so no kernel may use __restrict__ or __ldg.
DEVICE void take_turn()
{
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

// Grids and blocks have one dimension. A kernel's only parameter is its Op.
#define KERNEL(name, Op)                                                                                     \
    extern "C" __global__ void __launch_bounds__(Op::threads, resident_blocks<Op>) name(const Op op)         \
    {                                                                                                        \
        take_turn();                                                                                         \
        op.run();                                                                                            \
    }

DEVICE int thread_index()
{
    return threadIdx.x % 1024; // which shows the compiler that it is not negative
}

DEVICE int block_index()
{
    return blockIdx.x;
}

// Op::shared_bytes of them.
DEVICE void *shared_memory()
{
    extern __shared__ __align__(128) char bytes[];
    return bytes;
}

// Every thread of the block must come.
DEVICE void barrier()
{
    __syncthreads();
}

// The word of another lane. Every lane of the warp must come.
DEVICE unsigned shuffle_word(unsigned word, int lane)
{
    return __shfl_sync(0xffffffff, word, lane);
}

// Returns what was there.
template <class Word> DEVICE Word compare_and_swap(Word *place, Word expected, Word wanted)
{
    return atomicCAS(place, expected, wanted);
}

// For unsigned words, floats and doubles.
template <class T> DEVICE void add_atomically(T *place, T term)
{
    atomicAdd(place, term);
}

// Counts one of `expected` arrivals, and tells the last, which leaves the counter at 0 again. That one sees
// what the blocks of all the others wrote before their last barrier.
DEVICE bool arrives_last(unsigned *counter, unsigned expected)
{
    __threadfence();
    bool last = atomicInc(counter, expected - 1) == expected - 1;
    __threadfence();
    return last;
}

// Stores 16 aligned bytes in global memory. Left to itself, the compiler sometimes splits such a store.
DEVICE void store_words(void *place, const unsigned (&words)[4])
{
    asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(__cvta_generic_to_global(place)), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                   "r"(words[3])
                 : "memory");
}

// Starts to copy 16 aligned bytes, or to write zeros if they are not `present`. They have landed once they
// are committed and waited for; other threads need a barrier after that.
DEVICE void copy_async(void *shared, const void *global, bool present)
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"((unsigned)__cvta_generic_to_shared(shared)), "l"(global), "r"(present ? 16 : 0)
                 : "memory");
#else
    *(uint4 *)shared = present ? *(const uint4 *)global : uint4{};
#endif
}

DEVICE void commit_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits for all but the latest `pending` commits.
template <int pending> DEVICE void wait_for_copies()
{
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" : : "n"(pending) : "memory");
#endif
}

// Loads four matrices of 8 rows by 4 words from shared memory. Lane 8m + r points at row r of matrix m, and
// lane 4r + w gets word w of row r of each.
DEVICE void load_matrices(unsigned (&words)[4], const void *row)
{
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3])
                 : "r"((unsigned)__cvta_generic_to_shared(row))
                 : "memory");
}

// The warp adds A (16 rows) times B (8 columns) to C, over a depth of 8 words. Lane 4g + t holds
//   a: word t of rows g and g + 8, then word t + 4 of both;
//   b: words t and t + 4 of column g;
//   c: columns 2t and 2t + 1 of row g, then of row g + 8.
#define TENSOR_CORE(name, instruction)                                                                       \
    DEVICE void name(float(&c)[4], const unsigned(&a)[4], unsigned b0, unsigned b1)                          \
    {                                                                                                        \
        asm volatile(instruction " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"          \
                     : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                                        \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                        \
    }

TENSOR_CORE(multiply_f16, "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32")
TENSOR_CORE(multiply_bf16, "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32")
TENSOR_CORE(multiply_tf32, "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32")

// The integer ones come for each pair of signed and unsigned bytes, which their first arguments name. Sums
// wrap.
#define FOR_PAIRS_OF_BYTES(DEFINE)                                                                           \
    DEFINE(signed char, signed char, ".s8.s8")                                                               \
    DEFINE(signed char, unsigned char, ".s8.u8")                                                             \
    DEFINE(unsigned char, signed char, ".u8.s8")                                                             \
    DEFINE(unsigned char, unsigned char, ".u8.u8")

// With the same fragments as above.
#define MULTIPLY_BYTES(A, B, types)                                                                          \
    DEVICE void multiply_bytes(A, B, int(&c)[4], const unsigned(&a)[4], unsigned b0, unsigned b1)            \
    {                                                                                                        \
        asm volatile("mma.sync.aligned.m16n8k32.row.col.s32" types                                           \
                     ".s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"                  \
                     : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])                                        \
                     : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));                        \
    }

// A quarter of that, which is all that sm_75 has: 8 rows, and a depth of 4 words. Lane 4g + t holds word t of
// row g and of column g, and the sums of row g with columns 2t and 2t + 1.
#define MULTIPLY_QUARTER(A, B, types)                                                                        \
    DEVICE void multiply_quarter(A, B, int &c0, int &c1, unsigned a, unsigned b)                             \
    {                                                                                                        \
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32" types ".s32 {%0, %1}, {%2}, {%3}, {%0, %1};"     \
                     : "+r"(c0), "+r"(c1)                                                                    \
                     : "r"(a), "r"(b));                                                                      \
    }

FOR_PAIRS_OF_BYTES(MULTIPLY_BYTES)
FOR_PAIRS_OF_BYTES(MULTIPLY_QUARTER)

// To the nearest, with ties away from zero.
DEVICE unsigned round_to_tf32(float x)
{
    unsigned bits;
    asm("cvt.rna.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
    return bits;
}

DEVICE float decode_f16(unsigned short bits)
{
    float x;
    asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
    return x;
}

// These two round to the nearest, with ties to even.
DEVICE unsigned short encode_f16(float x)
{
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
}

DEVICE unsigned short encode_bf16(float x)
{
#if __CUDA_ARCH__ >= 800
    unsigned short bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
    return bits;
#else
    unsigned bits = __float_as_uint(x);
    return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

#endif
