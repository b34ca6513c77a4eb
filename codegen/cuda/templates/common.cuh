// Types, the scalar operations that C++ leaves open, and ways for threads to share a result.

using i8 = signed char;
using u8 = unsigned char;
using i16 = short;
using u16 = unsigned short;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

struct f16 {
    u16 bits;
};

struct bf16 {
    u16 bits;
};

// The context's nnc_abi_cuda_control.
struct Control {
    u64 failed;
    i64 message, first, second;
    unsigned counters[1024];
};

constexpr int warp_size = 32;

// Keeps the bytes that both types have. Any others are zero.
template <class To, class From> DEVICE To bit_cast(From x)
{
    To to = {};
    memcpy(&to, &x, sizeof to < sizeof x ? sizeof to : sizeof x);
    return to;
}

// ---- Vectors: what a thread loads or stores at once ----

template <class T, int lanes> struct alignas(sizeof(T) * lanes < 16 ? sizeof(T) * lanes : 16) Vector {
    T lane[lanes];

    DEVICE T &operator[](int i)
    {
        return lane[i];
    }

    DEVICE const T &operator[](int i) const
    {
        return lane[i];
    }
};

template <int lanes, class T> DEVICE Vector<T, lanes> splat(T x)
{
    Vector<T, lanes> all;
    UNROLLED_FOR (int i = 0; i < lanes; i++)
        all[i] = x;
    return all;
}

template <int lanes, class T> DEVICE Vector<T, lanes> load_vector(const T *first, bool present = true)
{
    Vector<T, lanes> x = {};
    if (present)
        x = *(const Vector<T, lanes> *)first;
    return x;
}

// Each lane so many times, as a word is for the codes that are packed in it.
template <int times, class T, int lanes> DEVICE Vector<T, times * lanes> repeat(Vector<T, lanes> x)
{
    Vector<T, times * lanes> all;
    UNROLLED_FOR (int i = 0; i < times * lanes; i++)
        all[i] = x[i / times];
    return all;
}

template <class Stored, class T, int lanes> DEVICE void store_vector(Stored *first, Vector<T, lanes> x)
{
    Vector<Stored, lanes> stored;
    UNROLLED_FOR (int i = 0; i < lanes; i++)
        stored[i] = x[i];
    if constexpr (sizeof stored == 16)
        store_words(first, bit_cast<Vector<u32, 4>>(stored).lane);
    else
        *(Vector<Stored, lanes> *)first = stored;
}

// Loads that sit in branches of their own wait for each other. So templates do not skip what is past an end:
// they load the last again, and drop it.
template <class Index, class Count> DEVICE Count at_most_last(Index i, Count count)
{
    return i < count ? Count(i) : count - 1;
}

// ---- Scalar operations ----

template <class T> DEVICE T infinity()
{
    return bit_cast<float>(0x7f800000u);
}

// These two give NaN if either operand is.
template <class T> DEVICE T minimum(T a, T b)
{
    return b < a || b != b ? b : a;
}

template <class T> DEVICE T maximum(T a, T b)
{
    return a < b || b != b ? b : a;
}

template <class T> DEVICE T wrapping_add(T a, T b)
{
    return T(u64(a) + u64(b));
}

template <class T> DEVICE T wrapping_sub(T a, T b)
{
    return T(u64(a) - u64(b));
}

template <class T> DEVICE T wrapping_mul(T a, T b)
{
    return T(u64(a) * u64(b));
}

template <class T> DEVICE T wrapping_neg(T a)
{
    return T(0 - u64(a));
}

template <class T> constexpr bool is_signed = T(-1) < T(1);

template <class T> DEVICE T wrapping_abs(T a)
{
    return a > 0 ? a : wrapping_neg(a);
}

template <class T> DEVICE T wrapping_div(T a, T b)
{
    return b == 0 ? T(0) : is_signed<T> && b == T(-1) ? wrapping_neg(a) : T(a / b);
}

template <class T> DEVICE T wrapping_rem(T a, T b)
{
    return wrapping_sub(b == 0 ? T(0) : a, wrapping_mul(wrapping_div(a, b), b));
}

template <class T> DEVICE T shift_left(T a, T b)
{
    return u64(b) < 8 * sizeof(T) ? T(u64(a) << b) : T(0);
}

template <class T> DEVICE T shift_right(T a, T b)
{
    return u64(b) < 8 * sizeof(T) ? T(a >> b) : T(T(a >> (8 * sizeof(T) - 1)) >> 1);
}

// For a divisor above 0. The first two need a dividend that is not negative.
template <class T> DEVICE T quotient(T a, T b)
{
    return sizeof(T) == 8 ? T(u64(a) / u64(b)) : T(u32(a) / u32(b));
}

template <class T> DEVICE T residue(T a, T b)
{
    return T(a - quotient(a, b) * b);
}

template <class T> DEVICE T floor_quotient(T a, T b)
{
    return is_signed<T> && T(0) > a ? T(~quotient(T(~a), b)) : quotient(a, b);
}

template <class T> DEVICE T floor_residue(T a, T b)
{
    return wrapping_sub(a, wrapping_mul(floor_quotient(a, b), b));
}

template <class T, class Float> DEVICE T saturate(Float x)
{
    constexpr T most = T(~u64(0) >> (64 - 8 * sizeof(T) + is_signed<T>)), least = T(~most);
    return x != x ? T(0) : x <= Float(least) ? least : x >= Float(most) ? most : T(x);
}

// Rounds, adds the zero point and saturates; a NaN gives 0. Conversions are slow, so an addition does the
// rounding: it leaves the integer in the low bits of a float whose last place is 1.
template <class T> DEVICE T quantize(float steps, float zero, float low, float high)
{
    const float shifted = fminf(fmaxf(steps, low - zero), high - zero) + 0x1.8p23f;
    return low == 0 || steps == steps ? T(bit_cast<int>(shifted) + int(zero)) : T(0);
}

DEVICE float gelu(float x)
{
    return 0.5f * x * (1.0f + erff(x * 0.70710678f));
}

DEVICE double gelu(double x)
{
    return 0.5 * x * erfc(x * -0.70710678118654752);
}

DEVICE float widen(f16 x)
{
    return decode_f16(x.bits);
}

DEVICE float widen(bf16 x)
{
    return bit_cast<float>(u32(x.bits) << 16);
}

template <class T> DEVICE T narrow(float x)
{
    return x;
}

template <> DEVICE f16 narrow<f16>(float x)
{
    return {encode_f16(x)};
}

template <> DEVICE bf16 narrow<bf16>(float x)
{
    return {encode_bf16(x)};
}

// ---- Teams: a power of two of neighbouring threads ----

template <class Layout, class Op> DEVICE Layout &shared_as()
{
    static_assert(sizeof(Layout) <= Op::shared_bytes, "the launch has too little shared memory");
    return *(Layout *)shared_memory();
}

template <class T> DEVICE T shuffle(T x, int lane)
{
    auto words = bit_cast<Vector<u32, (sizeof(T) + 3) / 4>>(x);
    UNROLLED_FOR (u32 &word : words.lane)
        word = shuffle_word(word, lane);
    return bit_cast<T>(words);
}

// Gives each thread the combined values of its team. Every thread of the block must come. A team of more than
// a warp uses the start of shared memory, a value for each warp.
template <class Op, int team, class T, class Combine> DEVICE T combine_team(T x, Combine combine)
{
    const int lane = thread_index() % warp_size, warp = thread_index() / warp_size;
    UNROLLED_FOR (int step = 1; step < team && step < warp_size; step *= 2)
        x = combine(x, shuffle(x, lane ^ step));
    if constexpr (team > warp_size) {
        constexpr int warps = team / warp_size;
        auto &of_warp = shared_as<T[Op::threads / warp_size], Op>();
        barrier(); // an earlier use has ended
        if (lane == 0)
            of_warp[warp] = x;
        barrier();
        x = of_warp[warp / warps * warps];
        UNROLLED_FOR (int i = 1; i < warps; i++)
            x = combine(x, of_warp[warp / warps * warps + i]);
    }
    return x;
}

template <class Op, int team> DEVICE float team_sum(float x)
{
    return combine_team<Op, team>(x, [](float a, float b) { return a + b; });
}

// A NaN does not count.
template <class Op, int team> DEVICE float team_largest(float x)
{
    return combine_team<Op, team>(x, [](float a, float b) { return fmaxf(a, b); });
}

// The number of the running thread's team in the grid, in the type of `count`.
template <class Op, int team, class Index> DEVICE Index team_index(Index /* count */)
{
    return Index(block_index()) * (Op::threads / team) + thread_index() / team;
}
