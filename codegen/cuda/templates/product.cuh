// Matmul, and convolution as a matmul whose rows are pixels. A block has one tile of the result. While it
// multiplies one step of the depth, the copies for the next `stages - 1` are on their way.
//
// Too few tiles would leave multiprocessors idle, so the depth may be split among blocks. Each leaves its
// sums in the scratch, and the last to finish adds them up, always in the same order.
//
//   The operands Left and Right, steps(), splits(), steps_per_split(), combine(a, b) for two Sums, and what
//   store_results needs;
//   Task: the block's batch, first row, first column, split, and the number of its tile.
template <class Op> union ProductMemory {
    struct {
        Tile<Op::tile_rows> left;
        Tile<Op::tile_columns> right;
    } stages[Op::stages];
    struct {
        Results<Op::tile_rows, Op::tile_columns, typename Op::Sum> results;
        bool is_last;
    } end;
};

template <class Op, class Task> DEVICE void sum_steps(const Op &op, Task task, ProductMemory<Op> &memory)
{
    using Index = decltype(op.steps());
    constexpr int ahead = Op::stages - 1;
    const Loader<Op, typename Op::Left, Op::tile_rows> left(op, task.batch, task.row, op.rows());
    const Loader<Op, typename Op::Right, Op::tile_columns> right(op, task.batch, task.column, op.columns());
    const Index first = task.split * op.steps_per_split();
    const Index end = minimum<Index>(first + op.steps_per_split(), op.steps());
    Sums<Op, Op::tile_rows, Op::tile_columns> sums;
    int stage = 0;
    ROLLED_FOR (Index next = first; next < end + ahead; next++) {
        wait_for_copies<ahead - 1>();
        barrier(); // the oldest stage is full, and nobody still reads the one before it
        if (next < end) {
            left.load(memory.stages[stage].left, next);
            right.load(memory.stages[stage].right, next);
        }
        commit_copies();
        stage = stage == ahead ? 0 : stage + 1;
        if (next >= first + ahead)
            sums.add(memory.stages[stage].left, memory.stages[stage].right);
    }
    barrier();
    sums.each([&](int row, int column, typename Op::Sum sum) { memory.end.results.at[row][column] = sum; });
    barrier();
}

// Returns whether this block now has the whole sums.
template <class Op, class Task> DEVICE bool join_splits(const Op &op, Task task, ProductMemory<Op> &memory)
{
    using Four = Vector<typename Op::Sum, 4>;
    constexpr int width = Op::tile_columns / 4, size = Op::tile_rows * width, share = size / Op::threads;
    const auto own = [&](int n) -> Four & {
        const int i = thread_index() + n * Op::threads;
        return *(Four *)&memory.end.results.at[i / width][i % width * 4];
    };
    Four *parts = (Four *)op.scratch + int(task.tile) * int(op.splits()) * size + thread_index();
    UNROLLED_FOR (int n = 0; n < share; n++)
        parts[int(task.split) * size + n * Op::threads] = own(n);
    barrier();
    if (thread_index() == 0)
        memory.end.is_last = arrives_last(&op.control->counters[task.tile], op.splits());
    barrier();
    if (!memory.end.is_last)
        return false;
    Four totals[share] = {};
    ROLLED_FOR (int split = 0; split < op.splits(); split++) {
        UNROLLED_FOR (int n = 0; n < share; n++) {
            const Four part = parts[split * size + n * Op::threads];
            UNROLLED_FOR (int lane = 0; lane < 4; lane++)
                totals[n][lane] = op.combine(totals[n][lane], part[lane]);
        }
    }
    UNROLLED_FOR (int n = 0; n < share; n++)
        own(n) = totals[n];
    barrier();
    return true;
}

template <class Op> DEVICE void product(const Op &op)
{
    auto &memory = shared_as<ProductMemory<Op>, Op>();
    const auto task = op.task(block_index());
    sum_steps(op, task, memory);
    if constexpr (Op::may_split)
        if (op.splits() > 1 && !join_splits(op, task, memory))
            return;
    store_results(op, task, memory.end.results);
}
