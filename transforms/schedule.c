/* Orders each region's nodes for a low peak of live bytes, at likely sizes.
 *
 * The best order is NP-hard to find, so two are tried beside the given one. Both run a node early once it
 * frees as much as it takes. Otherwise one keeps the given order, and the other goes depth first from the
 * results, hungriest operand first, as Sethi and Ullman do for registers. The lowest peak wins; then the
 * order in which most nodes read what the one before them wrote, which is still in the cache; then the given
 * one.
 *
 * Nothing says which nodes rely on a check, so none moves ahead of an effect. It may move behind one. */
#include <stdlib.h>

#include "transforms/passes.h"

/* Sizes count as at most this, so that no sum of them overflows. */
#define MOST_BYTES (INT64_C(1) << 36)

typedef struct Task Task;
typedef LIST(Task *) Tasks;

struct Task {
    Node *node;
    int position;
    Tasks before, after;   /* what it must follow, hungriest first; and what must follow it */
    Task *owner;           /* of its results' memory: itself, or for a reshape its operand's, or NULL */
    Tasks reads, readers;  /* owners, and the tasks that read what it owns */
    int64_t bytes, hunger; /* of what it owns; and the peak of making that, if nothing were shared */
    bool is_result;

    /* While an order is tried. */
    int waits, unread, visited;
    int64_t frees;
    bool done;
};

typedef struct {
    Tasks order;
    Tasks cheap; /* ready, and they free as much as they take */
    Task *last_writer;
    int64_t live, peak;
    int warm_reads;
} Schedule;

/* The tasks. */

static int64_t likely_bytes(const Node *node)
{
    int64_t total = 0;
    EACH (result, node->results) {
        int64_t count = likely_value(element_count(result->shape));
        total += count < 0 ? 0 : count < MOST_BYTES ? count * dtype_bytes(result->dtype) : MOST_BYTES;
    }
    return total < MOST_BYTES ? total : MOST_BYTES;
}

/* Adds an edge to both lists, unless it is the newest one already. */
static void add_edge(Task *task, Tasks *sources, Task *source, Tasks *users)
{
    if (users->count && users->at[users->count - 1] == task)
        return;
    PUSH(*sources, source);
    PUSH(*users, task);
}

static Task *new_task(Node *node, int position, const Table *by_node, Task *effect)
{
    Task *task = NEW(Task);
    *task = (Task){node, position, .owner = node->op == OP_CONST || node->op == OP_RESHAPE ? NULL : task};
    task->bytes = task->owner ? likely_bytes(node) : 0;
    EACH (operand, node->operands) {
        Task *source = table_get(by_node, operand->node);
        if (!source)
            continue;
        add_edge(task, &task->before, source, &source->after);
        if (node->op == OP_RESHAPE)
            task->owner = source->owner;
        else if (source->owner)
            add_edge(task, &task->reads, source->owner, &source->owner->readers);
    }
    if (effect)
        add_edge(task, &task->before, effect, &effect->after);
    return task;
}

static int64_t held_bytes(const Task *task)
{
    return task->owner ? task->owner->bytes : 0;
}

static int hungrier_first(const void *first, const void *second)
{
    const Task *a = *(Task *const *)first, *b = *(Task *const *)second;
    int64_t excess = (a->hunger - held_bytes(a)) - (b->hunger - held_bytes(b));
    return excess ? (excess > 0 ? -1 : 1) : a->position - b->position;
}

static void estimate_hunger(Task *task)
{
    if (task->before.count)
        qsort(task->before.at, (size_t)task->before.count, sizeof(Task *), hungrier_first);
    int64_t held = 0;
    EACH (source, task->before) {
        task->hunger = held + source->hunger > task->hunger ? held + source->hunger : task->hunger;
        held += held_bytes(source);
    }
    task->hunger = held + task->bytes > task->hunger ? held + task->bytes : task->hunger;
}

static Tasks tasks_of(const Region *region)
{
    Tasks tasks = {0};
    Table by_node = {0};
    Task *effect = NULL;
    EACH (node, region->nodes) {
        Task *task = new_task(node, node_at, &by_node, effect);
        effect = has_property(node, HAS_EFFECT) ? task : effect;
        table_put(&by_node, node, task);
        PUSH(tasks, task);
    }
    EACH (result, region->results) {
        const Task *task = table_get(&by_node, result->node);
        if (!task || !task->owner)
            continue;
        task->owner->is_result = true;
        if (!region->parent) /* an output has its memory for the whole run, in any order */
            task->owner->bytes = 0;
    }
    EACH (task, tasks)
        estimate_hunger(task);
    return tasks;
}

/* Trying an order. */

static void offer(Schedule *s, Task *task)
{
    if (!task->waits && task->frees >= task->bytes)
        PUSH(s->cheap, task);
}

/* Acts on a change in how many tasks have yet to read the owner's memory. */
static void count_readers(Schedule *s, const Task *owner)
{
    if (owner->is_result || owner->unread > 1)
        return;
    s->live -= owner->unread ? 0 : owner->bytes;
    EACH (reader, owner->readers) {
        if (!reader->done) {
            reader->frees += owner->bytes;
            offer(s, reader);
        }
    }
}

static void run(Schedule *s, Task *task)
{
    task->done = true;
    PUSH(s->order, task);
    s->live += task->bytes;
    s->peak = s->live > s->peak ? s->live : s->peak;
    EACH (owner, task->reads) {
        s->warm_reads += owner == s->last_writer && has_property(task->node, COMPUTES);
        owner->unread--;
        count_readers(s, owner);
    }
    s->last_writer = has_property(task->node, COMPUTES) ? task : s->last_writer;
    count_readers(s, task);
    for (int i = task->after.count - 1; i >= 0; i--) {
        task->after.at[i]->waits--;
        offer(s, task->after.at[i]);
    }
}

static Schedule begin(Tasks tasks)
{
    Schedule s = {0};
    for (int i = tasks.count - 1; i >= 0; i--) {
        Task *task = tasks.at[i];
        task->waits = task->before.count;
        task->unread = task->readers.count;
        task->frees = task->visited = 0;
        task->done = false;
        offer(&s, task);
    }
    return s;
}

static void run_cheap(Schedule *s)
{
    while (s->cheap.count) {
        Task *task = s->cheap.at[--s->cheap.count];
        if (!task->done)
            run(s, task);
    }
}

/* Runs a task after all that it needs. The path is a list, since it can be as long as the graph. */
static void demand(Schedule *s, Task *wanted, Tasks *path)
{
    PUSH(*path, wanted);
    while (path->count) {
        run_cheap(s);
        Task *task = path->at[path->count - 1];
        if (task->done)
            path->count--;
        else if (task->waits)
            PUSH(*path, task->before.at[task->visited++]);
        else
            run(s, task);
    }
}

static Schedule as_given(Tasks tasks)
{
    Schedule s = begin(tasks);
    EACH (task, tasks)
        run(&s, task);
    return s;
}

static Schedule on_demand(Tasks tasks, bool depth_first)
{
    Schedule s = begin(tasks);
    Tasks path = {0};
    EACH (task, tasks)
        if (!depth_first || !task->after.count)
            demand(&s, task, &path);
    return s;
}

static Schedule better(Schedule old, Schedule next)
{
    return next.peak < old.peak || (next.peak == old.peak && next.warm_reads > old.warm_reads) ? next : old;
}

static void schedule_region(Region *region)
{
    Tasks tasks = tasks_of(region);
    Schedule best = as_given(tasks);
    best = better(best, on_demand(tasks, false));
    best = better(best, on_demand(tasks, true));
    EACH (task, best.order) {
        region->nodes.at[task_at] = task->node;
        EACH (inner, task->node->regions)
            schedule_region(inner);
    }
}

void schedule_nodes(Graph *graph)
{
    schedule_region(graph->body);
}
