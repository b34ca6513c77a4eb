/* Sorting, and choosing the first few. The best keys so far are kept in a heap with the worst of them on top,
 * so most of the others cost one comparison. */
#include "codegen/primitives.h"

typedef struct {
    Expr *key, *position;
} Item;

typedef struct {
    Kernel *k;
    Value *keys, *positions;
    bool descending;
} Heap;

Expr *sorts_before(Expr *a, Expr *b)
{
    return is_float(a->dtype) ? ex_and(ex_eq(a, a), ex_not(ex_le(b, a))) : ex_lt(a, b);
}

static Expr *key_precedes(const Heap *heap, Item a, Item b)
{
    return heap->descending ? sorts_before(b.key, a.key) : sorts_before(a.key, b.key);
}

static Expr *precedes(const Heap *heap, Item a, Item b)
{
    return ex_or(key_precedes(heap, a, b),
                 ex_and(ex_not(key_precedes(heap, b, a)), ex_lt(a.position, b.position)));
}

static Item slot(const Heap *heap, Expr *at)
{
    return (Item){ex_load(heap->keys, TUPLE(at)), ex_load(heap->positions, TUPLE(at))};
}

static Item hold(const Heap *heap, Item item)
{
    Expr *key = let(heap->k, item.key);
    return (Item){key, let(heap->k, item.position)};
}

static void put(const Heap *heap, Expr *at, Item item)
{
    set(heap->k, slot(heap, at).key, item.key);
    set(heap->k, slot(heap, at).position, item.position);
}

/* Puts the item at `start` or below it, among the first `size` slots, raising those that come later than
 * it. */
static void sink(const Heap *heap, Item item, Expr *start, Expr *size)
{
    Kernel *k = heap->k;
    item = hold(heap, item);
    Expr *hole = let(k, start), *sinking = let(k, ex_bool(true)), *left = ex_plus(ex_times(hole, 2), 1);
    begin_while(k, ex_and(sinking, ex_lt(left, size)));
    Expr *right = ex_min(ex_plus(left, 1), ex_plus(size, -1));
    Expr *child = let(k, ex_add(left, ex_cast(INDEX, precedes(heap, slot(heap, left), slot(heap, right)))));
    set(k, sinking, precedes(heap, item, slot(heap, child)));
    if (begin_if(k, sinking)) {
        put(heap, hole, slot(heap, child));
        set(k, hole, child);
        end(k);
    }
    end(k);
    put(heap, hole, item);
}

static Item item_at(const Node *node, Index row, Expr *position)
{
    return (Item){field_at(node->fields.at[SOURCE], shape_append(row, position)), ex_cast(I64, position)};
}

Kernel *sort_kernel(const Node *node)
{
    Kernel *k = kernel_new("sort");
    Field source = node->fields.at[SOURCE];
    Expr *size = shape_last(node->fields.at[RESULT].shape), *last = ex_plus(size, -1), *top = ex_index(0);
    Index row = row_tasks(k, source, 8);
    Heap heap = {k, .descending = node->attributes.descending};
    heap.keys = new_scratch(k, source.element->dtype, TUPLE(size));
    heap.positions = new_scratch(k, I64, TUPLE(size));
    k->condition = ex_lt(top, size);

    Expr *i = ex_sub(last, begin_for(k, size));
    sink(&heap, item_at(node, row, i), i, size);
    end(k);

    Item next =
        hold(&heap, item_at(node, row, ex_add(size, begin_for(k, ex_sub(shape_last(source.shape), size)))));
    if (begin_if(k, key_precedes(&heap, next, slot(&heap, top)))) {
        sink(&heap, next, top, size);
        end(k);
    }
    end(k);

    i = ex_sub(last, begin_for(k, size));
    store_result(k, node, shape_append(row, i), slot(&heap, top).position);
    sink(&heap, slot(&heap, i), top, i);
    end(k);
    return k;
}
