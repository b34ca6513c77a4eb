// Depthwise convolution. A thread has a vector of channels for a few neighbouring pixels of a line, and loads
// each input under their windows once.
//
//   count(), width(), input_width(), input(task, band, x), weight(task, band, tap),
//   value(task, x, acc), store(task, x, value). A band is a line of the window, which has `taps` taps.
//   Task: the thread's line, its first pixel and its channels.

DEVICE float multiply_add(float a, float b, float sum)
{
    return fmaf(a, b, sum);
}

DEVICE int multiply_add(int a, int b, int sum)
{
    return wrapping_add(wrapping_mul(a, b), sum);
}

template <class Op> DEVICE void depthwise(const Op &op)
{
    using Lanes = Vector<typename Op::Sum, Op::lanes>;
    constexpr int span = (Op::pixels - 1) * Op::stride + (Op::taps - 1) * Op::dilation + 1;
    const auto number = team_index<Op, 1>(op.count());
    if (number >= op.count())
        return;
    const auto task = op.task(number);
    Lanes sums[Op::pixels] = {};
    ROLLED_FOR (int first_band = 0; first_band < Op::bands; first_band += Op::unroll) {
        UNROLLED_FOR (int n = 0; n < Op::unroll; n++) {
            Lanes inputs[span];
            UNROLLED_FOR (int i = 0; i < span; i++)
                inputs[i] = op.input(task, first_band + n,
                                     at_most_last(task.pixel * Op::stride + i, op.input_width()));
            UNROLLED_FOR (int tap = 0; tap < Op::taps; tap++) {
                const Lanes weight = op.weight(task, first_band + n, tap);
                UNROLLED_FOR (int p = 0; p < Op::pixels; p++)
                    UNROLLED_FOR (int lane = 0; lane < Op::lanes; lane++)
                        sums[p][lane] = multiply_add(inputs[p * Op::stride + tap * Op::dilation][lane],
                                                     weight[lane], sums[p][lane]);
            }
        }
    }
    decltype(op.value(task, 0, sums[0])) values[Op::pixels];
    UNROLLED_FOR (int p = 0; p < Op::pixels; p++)
        values[p] = op.value(task, at_most_last(task.pixel + p, op.width()), sums[p]);
    UNROLLED_FOR (int p = 0; p < Op::pixels; p++)
        if (task.pixel + p < op.width())
            op.store(task, task.pixel + p, values[p]);
}
