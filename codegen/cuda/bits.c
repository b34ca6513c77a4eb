/* In the graph an element narrower than a byte takes a whole one. In an artifact such constants are U32
 * words, which hold the elements in the same order, low bits first. */
#include "codegen/cuda/select.h"
#include "ir/build.h"
#include "ir/rewrite.h"

enum { WORD_BITS = 32 };

static Value *packed(const Value *tensor, int bits)
{
    int64_t count = static_count(tensor->shape), per_word = WORD_BITS / bits;
    int64_t length = (count + per_word - 1) / per_word;
    Blob *data = blob_new((size_t)length * sizeof(uint32_t));
    uint32_t *words = data->data, mask = (1U << bits) - 1;
    const uint8_t *elements = constant_data(tensor);
    for (int64_t i = 0; i < count; i++)
        words[i * bits / WORD_BITS] |= (elements[i] & mask) << i * bits % WORD_BITS;
    return constant(U32, TUPLE(ex_index(length)), data);
}

/* `words` holds the node's packed tensors, by the original. */
static Expr *load_from_words(Expr *load, void *words)
{
    int bits = dtype_info(load->dtype)->bits;
    if (load->op != LOAD || load->tensor->node->op != OP_CONST || !is_storage(load->dtype) || bits >= 8)
        return load;
    if (!table_get(words, load->tensor))
        table_put(words, load->tensor, packed(load->tensor, bits));
    Expr *position = flatten(load_index(load), load->tensor->shape), *per_word = ex_index(WORD_BITS / bits);
    Expr *word = ex_load(table_get(words, load->tensor), TUPLE(ex_floordiv(position, per_word)));
    Expr *lowest = ex_binary(SHR, word, ex_cast(U32, ex_times(ex_mod(position, per_word), bits)));
    return ex_bitcast(load->dtype, ex_cast(U8, ex_binary(AND, lowest, ex_integer(U32, (1 << bits) - 1))));
}

static Value *pack_operands(Node *node, void *unused)
{
    (void)unused;
    if (!has_property(node, COMPUTES))
        return NULL;
    Table words = {0};
    Node *copy = NULL;
    EACH (own, node->fields) {
        Expr *element = ex_rewrite(own.element, OP_BIT(LOAD), load_from_words, &words);
        if (element == own.element)
            continue;
        copy = copy ? copy : node_copy(node);
        copy->fields.at[own_at].element = element;
    }
    return copy ? node_finish(copy) : NULL;
}

void pack_bits(Graph *graph)
{
    rewrite_weights(graph, pack_operands, NULL);
}
