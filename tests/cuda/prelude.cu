// A kernel for each function of hardware.cuh, which comes before this text. prelude.py has what each must
// give.

template <int count> struct Threads {
    static constexpr int threads = count;

    static DEVICE int item()
    {
        return block_index() * count + thread_index();
    }
};

struct Indices : Threads<96> {
    int (*out)[2];

    DEVICE void run() const
    {
        out[item()][0] = block_index();
        out[item()][1] = thread_index();
    }
};
KERNEL(indices, Indices)

// Reverses each block's words, by way of as much shared memory as a kernel may have.
struct Reverse : Threads<256> {
    static constexpr int words = 99 * 256;
    unsigned (*data)[words];

    DEVICE void run() const
    {
        unsigned *shared = (unsigned *)shared_memory();
        ROLLED_FOR (int i = thread_index(); i < words; i += threads)
            shared[i] = data[block_index()][i];
        barrier();
        UNROLLED_FOR (int i = 0; i < words; i += threads)
            data[block_index()][i + thread_index()] = shared[words - 1 - i - thread_index()];
    }
};
KERNEL(reverse, Reverse)

struct Store : Threads<64> {
    unsigned (*out)[4];

    DEVICE void run() const
    {
        const unsigned first = 4 * item();
        store_words(out[item()], {first, first + 1, first + 2, first + 3});
    }
};
KERNEL(store, Store)

struct Shuffle : Threads<64> {
    unsigned *words;
    const int *lanes;

    DEVICE void run() const
    {
        words[item()] = shuffle_word(words[item()], lanes[item()]);
    }
};
KERNEL(shuffle, Shuffle)

// Every thread adds its term to one of seven totals.
template <class Word> struct Add : Threads<128> {
    Word *totals;
    const Word *terms;

    DEVICE void run() const
    {
        Word expected = 0, found;
        while ((found = compare_and_swap(&totals[item() % 7], expected, Word(expected + terms[item()]))) !=
               expected)
            expected = found;
    }
};
KERNEL(add_16, Add<unsigned short>)
KERNEL(add_32, Add<unsigned>)
KERNEL(add_64, Add<unsigned long long>)

template <class T> struct Tally : Threads<128> {
    T *totals;
    const T *terms;

    DEVICE void run() const
    {
        add_atomically(&totals[item() % 7], terms[item()]);
    }
};
KERNEL(tally_uint32, Tally<unsigned>)
KERNEL(tally_uint64, Tally<unsigned long long>)
KERNEL(tally_float32, Tally<float>)
KERNEL(tally_float64, Tally<double>)

// Each block leaves a row of parts, and the last of its group adds up the group's, as a split product does.
struct Join : Threads<128> {
    unsigned (*sums)[threads], (*parts)[threads];
    const unsigned (*terms)[threads];
    unsigned *counters;
    long long splits;

    DEVICE void run() const
    {
        bool &is_last = *(bool *)shared_memory();
        const int group = block_index() / splits, column = threads - 1 - thread_index();
        parts[block_index()][thread_index()] = terms[block_index()][thread_index()];
        barrier();
        if (thread_index() == 0)
            is_last = arrives_last(&counters[group], splits);
        barrier();
        for (int split = 0; is_last && split < splits; split++)
            sums[group][column] += parts[group * splits + split][column];
    }
};
KERNEL(join, Join)

struct alignas(16) Chunk {
    unsigned words[4];
};

// A pipeline of three stages, in which each thread stores the chunk that its opposite copied.
struct Pipeline : Threads<64> {
    static constexpr int stages = 3, steps = 20;
    Chunk (*out)[threads];
    const Chunk (*in)[threads];
    const bool (*present)[threads];

    DEVICE void run() const
    {
        auto stage = (Chunk(*)[threads])shared_memory();
        const int own = thread_index();
        for (int step = 0; step < steps + stages - 1; step++) {
            if (step < steps)
                copy_async(&stage[step % stages][own], &in[step][own], present[step][own]);
            commit_copies();
            wait_for_copies<stages - 1>();
            barrier();
            if (const int oldest = step - (stages - 1); oldest >= 0)
                out[oldest][own] = stage[oldest % stages][threads - 1 - own];
            barrier();
        }
    }
};
KERNEL(pipeline, Pipeline)

struct LoadMatrices : Threads<64> {
    unsigned (*out)[4];
    const Chunk *rows;
    const int *chosen;

    DEVICE void run() const
    {
        Chunk *shared = (Chunk *)shared_memory();
        shared[item()] = rows[item()];
        barrier();
        unsigned words[4];
        load_matrices(words, &shared[chosen[item()]]);
        for (int i = 0; i < 4; i++)
            out[item()][i] = words[i];
    }
};
KERNEL(matrices, LoadMatrices)

// A warp to each product, with the fragments that hardware.cuh describes. Both factors have their depth last.
#define PRODUCT(name, Sum, multiply)                                                                         \
    struct name##_op : Threads<64> {                                                                         \
        Sum (*c)[16][8];                                                                                     \
        const unsigned (*a)[16][8], (*b)[8][8];                                                              \
                                                                                                             \
        DEVICE void run() const                                                                              \
        {                                                                                                    \
            const int n = item() / 32, g = item() % 32 / 4, t = item() % 4;                                  \
            const unsigned left[4] = {a[n][g][t], a[n][g + 8][t], a[n][g][t + 4], a[n][g + 8][t + 4]};       \
            Sum sums[4];                                                                                     \
            for (int i = 0; i < 4; i++)                                                                      \
                sums[i] = c[n][g + i / 2 * 8][2 * t + i % 2];                                                \
            multiply(sums, left, b[n][g][t], b[n][g][t + 4]);                                                \
            for (int i = 0; i < 4; i++)                                                                      \
                c[n][g + i / 2 * 8][2 * t + i % 2] = sums[i];                                                \
        }                                                                                                    \
    };                                                                                                       \
    KERNEL(name, name##_op)

PRODUCT(product_f16, float, multiply_f16)
PRODUCT(product_bf16, float, multiply_bf16)
PRODUCT(product_tf32, float, multiply_tf32)

// A quarter makes only the first 8 rows, over the first half of the depth.
template <class A, class B> struct OfBytes {
    static DEVICE void whole(int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1)
    {
        multiply_bytes(A{}, B{}, c, a, b0, b1);
    }

    static DEVICE void quarter(int (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned)
    {
        multiply_quarter(A{}, B{}, c[0], c[1], a[0], b0);
    }
};

using int8 = signed char;
using uint8 = unsigned char;

#define PRODUCTS_OF_BYTES(A, B)                                                                              \
    PRODUCT(whole_##A##_##B, int, (OfBytes<A, B>::whole))                                                    \
    PRODUCT(quarter_##A##_##B, int, (OfBytes<A, B>::quarter))

PRODUCTS_OF_BYTES(int8, int8)
PRODUCTS_OF_BYTES(int8, uint8)
PRODUCTS_OF_BYTES(uint8, int8)
PRODUCTS_OF_BYTES(uint8, uint8)

#define CONVERSION(name, convert, To, From)                                                                  \
    struct name##_op : Threads<256> {                                                                        \
        To *out;                                                                                             \
        const From *in;                                                                                      \
                                                                                                             \
        DEVICE void run() const                                                                              \
        {                                                                                                    \
            out[item()] = convert(in[item()]);                                                               \
        }                                                                                                    \
    };                                                                                                       \
    KERNEL(name, name##_op)

CONVERSION(from_f16, decode_f16, float, unsigned short)
CONVERSION(to_f16, encode_f16, unsigned short, float)
CONVERSION(to_bf16, encode_bf16, unsigned short, float)
CONVERSION(to_tf32, round_to_tf32, unsigned, float)
