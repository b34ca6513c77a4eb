// What products and attention are made of: tiles of operands in shared memory, their sums in registers, and
// the way from there to the result.
//
// Both operands have the depth of the sum along their rows. A tile's row is always 128 bytes, whatever the
// type, so one layout and one loader serve the float units and every kind of tensor core.

using Chunk = Vector<u32, 4>;
constexpr int row_chunks = 8;

template <int rows> struct Tile {
    Chunk chunks[rows][row_chunks];

    // Rows permute their chunks, so that the same chunk of eight rows lies in eight different banks.
    DEVICE Chunk &at(int row, int chunk)
    {
        return chunks[row][chunk ^ (row & 7)];
    }
};

// ---- Loading ----

enum Route {
    copied,      // asynchronously, as it lies in memory
    filled,      // the same, but its padding is the byte Operand::padding
    along_depth, // computed, with neighbouring threads on neighbouring chunks of a row
    along_rows,  // computed, with neighbouring threads on neighbouring rows
};

struct Source {
    const void *address;
    bool present; // otherwise it is padding
};

// Fills tiles from some rows of an operand. Op::locate works out an Operand's coordinates once for each row;
// then op.fetch(operand, k) is its vector k of op.depth(operand), or the Source of that.
//
// Rows past the last repeat it, and what is past the depth is zero.
template <class Op, class Operand, int rows> struct Loader {
    static constexpr int share = rows * row_chunks / Op::threads;
    static constexpr int vectors =
        sizeof(Chunk) / sizeof(typename Op::Element) / Operand::lanes; // in a chunk
    static_assert(share * Op::threads == rows * row_chunks, "threads have equal shares");
    const Op &op;
    Operand operands[share];

    static DEVICE int row_of(int n)
    {
        const int item = thread_index() + n * Op::threads;
        return Operand::route == along_rows ? item & (rows - 1) : item >> 3;
    }

    static DEVICE int chunk_of(int n)
    {
        return Operand::route == along_rows ? (thread_index() + n * Op::threads) / rows : thread_index() & 7;
    }

    template <class Batch, class Index, class Count>
    DEVICE Loader(const Op &op, Batch batch, Index first, Count count) : op(op)
    {
        UNROLLED_FOR (int n = 0; n < share; n++)
            operands[n] = op.locate(Operand{}, batch, at_most_last(first + row_of(n), count));
    }

    template <class Index> DEVICE void load(Tile<rows> &tile, Index step) const
    {
        using Depth = decltype(op.depth(operands[0]));
        UNROLLED_FOR (int n = 0; n < share; n++) {
            const Depth first = (Depth(step) * row_chunks + chunk_of(n)) * vectors;
            const Depth depth = op.depth(operands[n]);
            Chunk &chunk = tile.at(row_of(n), chunk_of(n));
            if constexpr (Operand::route == copied) {
                const Source source = op.fetch(operands[n], at_most_last(first, depth));
                copy_async(&chunk, source.address, source.present && first < depth);
            } else if constexpr (Operand::route == filled) {
                const Source source = op.fetch(operands[n], at_most_last(first, depth));
                if (source.present || first >= depth)
                    copy_async(&chunk, source.address, first < depth);
                else
                    chunk = splat<4>(u8(operands[n].padding) * 0x01010101u);
            } else {
                Vector<decltype(op.fetch(operands[n], first)), vectors> parts;
                UNROLLED_FOR (int v = 0; v < vectors; v++) {
                    const auto part = op.fetch(operands[n], at_most_last(first + v, depth));
                    parts[v] = first + v < depth ? part : decltype(part){};
                }
                chunk = bit_cast<Chunk>(parts);
            }
        }
    }
};

// ---- Sums ----

// How the warps share a block's rows by columns. A part is 32 columns wide, unless it would then be under 16
// rows high or over 64.
template <class Op, int rows, int columns> struct WarpPart {
    static constexpr int warps = Op::threads / warp_size;
    static constexpr int across = rows * (columns / 32) < 16 * warps ? 16 * warps / rows
                                  : rows * columns > 64 * 32 * warps ? columns / 64
                                  : columns / 32 < warps             ? columns / 32
                                                                     : warps;
    static constexpr int height = rows * across / warps, width = columns / across;
    static_assert(height % 16 == 0 && width % 16 == 0, "a part is whole fragments");
    const int lane = thread_index() % warp_size;
    const int top = thread_index() / warp_size / across * height;
    const int left = thread_index() / warp_size % across * width;
};

// On the float units a lane has every eighth row and every fourth column of its warp's part. Each four lanes
// are a square, because shared memory serves vectors twice as fast when neighbours want the same one.
template <class Op, int rows, int columns, bool = Op::tensor_cores> struct Sums {
    using Part = WarpPart<Op, rows, columns>;
    static constexpr int height = Part::height / 8, width = Part::width / 4;
    const Part part = {};
    const int top = part.top + part.lane / 2 % 8, left = part.left + part.lane % 2 + part.lane / 16 * 2;
    float sums[height][width] = {};

    DEVICE void add_chunk(Tile<rows> &a, Tile<columns> &b, int chunk)
    {
        Vector<float, 4> from_a[height];
        UNROLLED_FOR (int i = 0; i < height; i++)
            from_a[i] = bit_cast<Vector<float, 4>>((&a.at(top, chunk))[i * 8 * row_chunks]);
        UNROLLED_FOR (int j = 0; j < width; j++) {
            const Chunk *first = &b.at(left + j % 2 * 4, chunk);
            const auto from_b = bit_cast<Vector<float, 4>>(first[j / 2 * 8 * row_chunks]);
            UNROLLED_FOR (int k = 0; k < 4; k++)
                UNROLLED_FOR (int i = 0; i < height; i++)
                    sums[i][j] = fmaf(from_a[i][k], from_b[k], sums[i][j]);
        }
    }

    DEVICE void add(Tile<rows> &a, Tile<columns> &b)
    {
        ROLLED_FOR (int chunk = 0; chunk < row_chunks; chunk += 2) {
            add_chunk(a, b, chunk);
            add_chunk(a, b, chunk + 1);
        }
    }

    template <class Visit> DEVICE void each(Visit visit)
    {
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (int j = 0; j < width; j++)
                visit(top + 8 * i, left + 4 * j, sums[i][j]);
    }
};

DEVICE void multiply(f16, float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1)
{
    multiply_f16(c, a, b0, b1);
}

DEVICE void multiply(bf16, float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1)
{
    multiply_bf16(c, a, b0, b1);
}

DEVICE void multiply(float, float (&c)[4], const u32 (&a)[4], u32 b0, u32 b1)
{
    multiply_tf32(c, a, b0, b1);
}

// The Element of an integer product, whose operands may differ in their signs.
template <class Left, class Right, bool in_quarters> struct Bytes {
};

template <class Left, class Right, bool in_quarters>
DEVICE void multiply(Bytes<Left, Right, in_quarters>, int (&c)[4], const u32 (&a)[4], u32 b0, u32 b1)
{
    if constexpr (in_quarters) {
        UNROLLED_FOR (int i = 0; i < 4; i++)
            multiply_quarter(Left{}, Right{}, c[i % 2 * 2], c[i % 2 * 2 + 1], a[i], i < 2 ? b0 : b1);
    } else {
        multiply_bytes(Left{}, Right{}, c, a, b0, b1);
    }
}

// On tensor cores a warp's part is fragments of 16 rows by 8 columns.
template <class Op, int rows, int columns> struct Sums<Op, rows, columns, true> {
    using Element = typename Op::Element;
    using Part = WarpPart<Op, rows, columns>;
    static constexpr int height = Part::height / 16, width = Part::width / 8;
    const Part part = {};
    typename Op::Sum sums[height][width][4] = {};

    static DEVICE void load_fragments(u32 (&words)[4], const Chunk *row)
    {
        load_matrices(words, row);
        if constexpr (sizeof(Element) == sizeof(float))
            UNROLLED_FOR (u32 &word : words)
                word = round_to_tf32(bit_cast<float>(word));
    }

    DEVICE void add(Tile<rows> &a, Tile<columns> &b)
    {
        const int lane = part.lane;
        UNROLLED_FOR (int chunk = 0; chunk < row_chunks; chunk += 2) {
            const Chunk *first_a = &a.at(part.top + lane % 16, chunk + lane / 16);
            const Chunk *first_b = &b.at(part.left + lane % 8 + lane / 16 * 8, chunk + lane / 8 % 2);
            u32 from_a[height][4], from_b[4];
            UNROLLED_FOR (int i = 0; i < height; i++)
                load_fragments(from_a[i], first_a + i * 16 * row_chunks);
            UNROLLED_FOR (int j = 0; j < width; j += 2) {
                load_fragments(from_b, first_b + j * 8 * row_chunks);
                UNROLLED_FOR (int i = 0; i < height; i++) {
                    multiply(Element{}, sums[i][j], from_a[i], from_b[0], from_b[1]);
                    multiply(Element{}, sums[i][j + 1], from_a[i], from_b[2], from_b[3]);
                }
            }
        }
    }

    template <class Visit> DEVICE void each(Visit visit)
    {
        const int top = part.top + part.lane / 4, left = part.left + part.lane % 4 * 2;
        UNROLLED_FOR (int i = 0; i < height; i++)
            UNROLLED_FOR (int j = 0; j < width; j++)
                UNROLLED_FOR (int k = 0; k < 4; k++)
                    visit(top + 16 * i + k / 2 * 8, left + 8 * j + k % 2, sums[i][j][k]);
    }
};

// ---- Storing ----

// Sums pass through shared memory, so that the epilogue has whole vectors, side by side, and is a short loop.
template <int rows, int columns, class Sum = float> struct alignas(16) Results {
    Sum at[rows][columns + 4]; // each row starts in other banks
};

// Needs rows(), columns(), value(batch, row, vector, acc) and store(batch, row, vector, value).
template <class Op, class Task, int rows, int columns>
DEVICE void store_results(const Op &op, Task task, const Results<rows, columns, typename Op::Sum> &results)
{
    constexpr int vectors = columns / Op::lanes, at_once = Op::threads / vectors;
    constexpr int unroll = rows / at_once < 4 ? rows / at_once : 4;
    const int own = thread_index() % vectors;
    const auto vector = task.column / Op::lanes + own;
    if (task.column + own * Op::lanes >= op.columns())
        return;
    ROLLED_FOR (int first = thread_index() / vectors; first < rows; first += unroll * at_once) {
        decltype(op.value(0, 0, 0, {})) values[unroll];
        UNROLLED_FOR (int n = 0; n < unroll; n++) {
            const int row = first + n * at_once;
            values[n] = op.value(task.batch, at_most_last(task.row + row, op.rows()), vector,
                                 load_vector<Op::lanes>(&results.at[row][own * Op::lanes]));
        }
        UNROLLED_FOR (int n = 0; n < unroll; n++)
            if (task.row + first + n * at_once < op.rows())
                op.store(task.batch, task.row + first + n * at_once, vector, values[n]);
    }
}
