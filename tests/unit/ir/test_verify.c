/* The verifier, on graphs that each break one invariant. */
#include "ir/verify.h"
#include "tests/unit/ir/helpers.h"

TEST(operations_must_fit_their_fields)
{
    static const char *const cases[][2] = {
        {"%y = reduce f32[2]\n%x", "to combine with"},
        {"%y = reduce(combine=and) f32[2]\n%x", "reduce cannot compute in type f32"},
        {"%y = reduce(combine=add) f16[]\n[2] f16(1)", "reduce cannot compute in type f16"},
        {"%y = reduce(combine=add) f32[3]\n%x", "the term's first axes"},
        {"%y = softmax f32[]\n[] 1.0", "an axis to work along"},
        {"%y = softmax i32[2]\n[2] i32(1)", "softmax cannot compute in type i32"},
        {"%y = scan(combine=add) f32[2, 3]\n%x\n%x", "the number of fields is 3, not 2"},
        {"%y = scatter f32[2, 3]\n%x\n[4] 1.0\n[4] i64(0)", "field 3 is i64[4], not index[4]"},
        {"%y = concat(axis=2) f32[4, 3]\n%x\n%x", "an axis of the result"},
        {"%y = concat f32[5, 3]\n%x\n%x", "the parts to add up"},
        {"%y = matmul f32[2, 3]\n%x\n%x", "field 2 is f32[2, 3], not f32[3, 3]"},
        {"%y = matmul f32[2, 2]\n%x\n[3, 2] f64(1)", "field 2 is f64[3, 2], not f32[3, 2]"},
        {"%y = matmul f32[2]\n%x\n%x", "field 0 has too few axes"},
        {"%y = conv(groups=1) f32[1, 3, 1]\n[1, 5, 2] 1.0\n[3, 2, 1] 1.0", "a stride and a dilation"},
        {"%y = conv(groups=1, strides=[2], dilations=[1]) f32[1, 3, 1]\n[1, 5, 2] 1.0\n[3, 2, 1] 1.0",
         "field 0 is f32[1, 3, 1], not f32[1, 2, 1]"},
        {"%y = attention f32[2, 3]\n%x\n[3, 2] 1.0\n%x\n[2, 2] acc\n[2, 4] acc", "field 4 is f32[2, 2]"},
        {"%y = matmul f32[2, 2]\n%x\n[3, 2] acc", "%1 = matmul: an acc of type f32 has no meaning"},
        {"%y = reshape f32[7] %x", "the same type and number of elements"},
        {"check true\n[] 0\n[] 0", "a message"},
        {"n = bind 1.0", "field 0 is f32[], not index[]"},
        {"%y = map f32[n] 1", "%1 = map: symbol n is not defined here"},
        {"n = bind 1\nn = bind 2", "the bind before %1: n is defined twice"},
        {"if true {\nn = bind 1\n%a = map f32[n] 1\nyield\n} {\nyield\n}\n%y = map f32[n] 1",
         "n is not defined"},
        {"%y = map f32[index(%x[0, 0])] 1", "is not a size"},
        {"%y = if f32[3, 3] true {\nyield %x\n} {\nyield %x\n}", "f32[2, 3] cannot become f32[3, 3]"},
        {"n = loop 3 with %x {\nyield\n}", "the number of params is 0, not 1"},
        {"n = loop(conditional) 3 {\nyield\n}", "a scalar bool to be carried first"},
        {"%y, n = loop f32[3, 2] 3 {\nyield %x\n}", "f32[2, 3] cannot become f32[2]"},
        {"output \"y\" %x as f32[3, 2]", "port y does not describe its value"},
        {"output \"y\" %x state", "the states are not"},
        {"input %y \"y\": f32[2] appends 0\noutput \"z\" %y state", "the states are not"},
        {"input %y \"y\": f32[n + 1]", "n + 1 is not a symbol"},
    };
    for (int i = 0; i < LENGTH(cases); i++)
        EXPECT_MESSAGE(parse_failure(format("symbol n\ninput %%x \"x\": f32[2, 3]\n%s", cases[i][0])),
                       cases[i][1]);
}

TEST(sizes_that_may_be_equal_fit)
{
    CU_ASSERT_PTR_NULL(parse_failure("symbol a\nsymbol b\ninput %x \"x\": f32[a, b]\n"
                                     "%y = matmul f32[a, 4]\n%x\n%x\n%z = reshape f32[12] %y"));
}

static const char *const complaints[] = {
    "at %2 = map: a value of type f32[3] is used before it is defined",
    "%4 is used outside its region",
    "at %2 = map (from Neg minus): the operands are out of date",
    "i0 of extent 4 is not an axis of [3]",
    "i1 of extent 3 is not an axis of [3]",
    "an acc of type f32 has no meaning",
    "acc has the wrong type, f64",
    "belongs in a kernel",
    "a load from %0 does not have its type and rank",
    "as many bytes as it takes",
    "the result to have the type and shape of its field",
    "a value is defined twice",
    "does not belong in this region",
    "a region does not know the one around it",
    "there are 0 ports for 1 values",
    "%0 does not have the type of a tensor",
};

static void change(Node *node, Expr *element)
{
    node->fields.at[RESULT].element = element;
    node_update(node);
}

static void verify_broken(void *number)
{
    Graph *graph = parse_graph("input %x \"x\": f32[3]\n"
                               "%k = const f32[3] {1, 2, 3}\n"
                               "%a = map f32[3] -%x[i0] @ Neg \"minus\"\n"
                               "%b = if f32[3] true {\n%c = map f32[3] 1\nyield %c\n} {\nyield %a\n}\n"
                               "%d = softmax f32[3]\n%b\n"
                               "output \"d\" %d");
    Node **nodes = graph->body->nodes.at;
    Node *k = nodes[0], *a = nodes[1], *b = nodes[2], *d = nodes[3];
    Value *x = graph->body->params.at[0];
    switch (*(int *)number) {
    case 0:
        a->origin = NULL;
        change(a, field_of(d->results.at[0]).element);
        break;
    case 1: graph->body->results.at[0] = b->regions.at[0]->results.at[0]; break;
    case 2: a->fields.at[RESULT] = field_of(k->results.at[0]); break;
    case 3: change(a, ex_load(x, index_over(SIZES(4)))); break;
    case 4: change(a, ex_load(x, TUPLE(ex_variable(1, ex_index(3))))); break;
    case 5: change(a, ex_acc(F32)); break;
    case 6: change(d, ex_cast(F32, ex_acc(F64))); break;
    case 7: change(a, ex_intern((Expr){.op = LOCAL, .dtype = F32, .lanes = 1})); break;
    case 8: change(a, ex_intern((Expr){.op = LOAD, .dtype = F32, .tensor = x})); break;
    case 9: k->attributes.data = blob_new(8); break;
    case 10: change(a, ex_number(F64, 1)); break;
    case 11: PUSH(graph->body->nodes, k); break;
    case 12: k->region = b->regions.at[0]; break;
    case 13: b->regions.at[1]->parent = b->regions.at[0]; break;
    case 14: graph->outputs.count = 0; break;
    default: x->dtype = graph->inputs.at[0].dtype = INDEX;
    }
    verify_graph(graph);
}

TEST(careless_passes_are_caught)
{
    for (int i = 0; i < LENGTH(complaints); i++)
        EXPECT_MESSAGE(attempt(verify_broken, &i), complaints[i]);
}
