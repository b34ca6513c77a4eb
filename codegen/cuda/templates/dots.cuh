// A product of a row or two with narrow weights. It is a reduction whose term is the dot product of one
// vector of codes, decoded, with the inputs. The inputs take up to sixteen times the codes' bytes, so
// neighbouring threads have neighbouring results, and want the same ones.
//
//   inputs(result, i), weights(result, i), scale(result, i), and all that reduce needs but term.
template <class Op> struct Dots : Op {
    template <class Result, class Index> DEVICE Vector<float, 1> term(Result result, Index i) const
    {
        const auto weights = Op::weights(result, i), inputs = Op::inputs(result, i);
        float sum = 0;
        UNROLLED_FOR (int lane = 0; lane < Op::codes; lane++)
            sum = fmaf(inputs[lane], weights[lane], sum);
        return splat<1>(sum * Op::scale(result, i));
    }
};

template <class Op> DEVICE void dots(const Op &op)
{
    reduce_along_results(Dots<Op>{op});
}
