#include "cli/data/dataset.h"

#include <math.h>
#include <string.h>

#include "cli/data/data.h"
#include "cli/progress.h"
#include "cli/report.h"
#include "support/file.h"

/* Files that give each input once, and so hold one sample or a stack of them. */
typedef struct Source {
    const char *name, *file;
    Strings arguments; /* as --input would take them */
    bool whole;        /* a dynamic first axis belongs to the sample, as in a folder's files */
    int64_t count;
} Source;

/* Finding the sources. */

/* The files that were given for one input, or without a name. Source k has the kth file of each. */
typedef struct {
    const char *input; /* or NULL */
    Strings paths;
    bool in_folder;
} Column;

typedef LIST(Column) Columns;

static void add_folder(const char *folder, const char *option, Strings *paths)
{
    Strings names = folder_entries(folder);
    int earlier = paths->count;
    EACH (name, names) {
        const char *path = format("%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", name);
        if (has_data_suffix(name) || is_test_data_set(path))
            PUSH(*paths, path);
    }
    if (paths->count == earlier)
        fail("%s: %s holds no samples: they are .npy, .npz or .pb files, or test_data_set folders", option,
             printable(folder));
}

static Column *column_for(Columns *columns, const char *input)
{
    for (Column *column = columns->at; column && column < columns->at + columns->count; column++)
        if (input && column->input ? strcmp(input, column->input) == 0 : input == column->input)
            return column;
    PUSH(*columns, (Column){input});
    return &columns->at[columns->count - 1];
}

static Columns sort_into_columns(const Signature *signature, Strings arguments, const char *option)
{
    Columns columns = {0};
    EACH (argument, arguments) {
        Column *column = column_for(&columns, assigned_input(signature, argument));
        const char *path = column->input ? argument + strlen(column->input) + 1 : argument;
        column->in_folder |= is_folder(path);
        if (is_folder(path) && !is_test_data_set(path))
            add_folder(path, option, &column->paths);
        else
            PUSH(column->paths, path);
    }
    return columns;
}

/* A column's only file serves every source. */
static Source *source_at(Columns columns, int row)
{
    Source *source = NEW(Source);
    Text name = {0};
    EACH (column, columns) {
        const char *path = column.paths.at[column.paths.count > 1 ? row : 0];
        PUSH(source->arguments, column.input ? format("%s=%s", column.input, path) : path);
        text_print(&name, "%s%s", name.size ? " + " : "", path);
        source->file = column.in_folder && !source->whole ? path : source->file ? source->file : path;
        source->whole |= column.in_folder;
    }
    source->name = text_string(&name);
    return source;
}

static void find_sources(Dataset *dataset, Strings arguments, const char *option)
{
    Columns columns = sort_into_columns(dataset->signature, arguments, option);
    int rows = 1;
    EACH (column, columns) {
        if (column.paths.count > 1 && rows > 1 && column.paths.count != rows)
            fail("%s gives %d files for one input, and %d for another", option, rows, column.paths.count);
        rows = column.paths.count > 1 ? column.paths.count : rows;
    }
    for (int row = 0; row < rows; row++)
        PUSH(dataset->sources, source_at(columns, row));
}

/* Splitting arrays. */

typedef struct {
    Array whole;
    Array piece;   /* only its layout */
    int64_t count; /* a single piece is shared by all samples */
} Stack;

typedef LIST(Stack) Stacks;

static Stack cut(Array array, const nnc_port *port, bool whole)
{
    Stack stack = {array, array, 1};
    if (array.rank == port->rank + 1) {
        stack.count = array.shape[0];
        stack.piece.rank--;
        memcpy(stack.piece.shape, array.shape + 1, (size_t)port->rank * sizeof(int64_t));
    } else if (array.rank == port->rank && array.rank > 0) {
        const nnc_dimension *dynamic = port->axes[0].dimension;
        int64_t step = !dynamic ? port->axes[0].size : whole ? 0 : dynamic->min > 1 ? dynamic->min : 1;
        if (step > 0 && array.shape[0] % step == 0) {
            stack.count = array.shape[0] / step;
            stack.piece.shape[0] = step;
        }
    }
    return stack;
}

static Stacks open_source(const Signature *signature, const Source *source)
{
    Arrays arrays = map_inputs(signature, source->arguments);
    bool whole = source->whole;
    EACH (array, arrays) /* where samples have an axis of their own, no other is split */
        whole |= array.rank == port_named(signature, array.name)->rank + 1;
    Stacks stacks = {0};
    EACH (array, arrays)
        PUSH(stacks, cut(array, port_named(signature, array.name), whole));
    return stacks;
}

static void close_source(Stacks stacks)
{
    EACH (stack, stacks)
        blob_release(stack.whole.storage);
}

static int64_t count_samples(const Source *source, Stacks stacks)
{
    Stack longest = {.count = 1};
    EACH (stack, stacks) {
        if (stack.count == 0 || (stack.count > 1 && stack.whole.count == 0))
            fail("%s: input '%s' is empty", printable(source->name), printable(stack.whole.name));
        if (stack.count > 1 && longest.count > 1 && stack.count != longest.count)
            fail("%s: there are %lld samples of '%s', but %lld of '%s'", printable(source->name),
                 (long long)longest.count, printable(longest.whole.name), (long long)stack.count,
                 printable(stack.whole.name));
        longest = stack.count > 1 ? stack : longest;
    }
    return longest.count;
}

static Array read_piece(const Stack *stack, int64_t position, DType dtype)
{
    Array piece = array_allocate(stack->piece);
    size_t bytes = (size_t)(piece.count * element_bytes(&piece));
    const Blob *file = stack->whole.storage;
    size_t start = (size_t)((const char *)stack->whole.data - (const char *)file->data);
    Blob *part = blob_slice(file, start + (stack->count > 1 ? (size_t)position * bytes : 0), bytes);
    memcpy(piece.data, part->data, bytes);
    blob_release(part);
    Array converted = array_convert(piece, dtype);
    if (converted.storage != piece.storage)
        blob_release(piece.storage);
    return converted;
}

static Sample read_sample(const Signature *signature, const Source *source, Stacks stacks, int64_t position)
{
    Sample sample = {source->count > 1 ? format("sample %lld of %s", (long long)position, source->name)
                                       : source->name,
                     source->file, source->count > 1 ? position : -1};
    const char *outer = set_failure_context(printable(sample.name));
    EACH (stack, stacks)
        PUSH(sample.inputs,
             read_piece(&stack, position, (DType)port_named(signature, stack.whole.name)->dtype));
    set_failure_context(outer);
    return sample;
}

/* Checking. */

static void check_finite(const Array *array)
{
    for (int64_t i = 0; is_float(array->dtype) && i < array->count; i++) {
        double value = array->dtype == F32 ? ((const float *)array->data)[i] : array_value(array, i);
        if (!isfinite(value))
            fail("input '%s' holds %s, at element %lld", printable(array->name),
                 isnan(value) ? "NaN" : "an infinity", (long long)i);
    }
}

static void check_sample(const Dataset *dataset, const Sample *sample)
{
    const Signature *signature = dataset->signature;
    const char *outer = set_failure_context(printable(sample->name));
    const char *missing = missing_inputs(signature, sample->inputs);
    if (*missing)
        fail("missing input: %s. Give each as NAME=FILE, or all in one .npz", missing);
    check_shapes(signature, sample->inputs);
    bool empty = !dataset->takes_any;
    EACH (input, sample->inputs) {
        if (!dataset->takes_any)
            check_finite(&input);
        empty &= input.count == 0;
    }
    if (empty)
        fail("the sample is empty");
    set_failure_context(outer);
}

static void check_source(Dataset *dataset, Source *source)
{
    Stacks stacks = open_source(dataset->signature, source);
    source->count = count_samples(source, stacks);
    for (int64_t position = 0; position < source->count; position++) {
        Sample sample = read_sample(dataset->signature, source, stacks, position);
        check_sample(dataset, &sample);
        for (int i = 0; !dataset->members.count && i < stacks.count; i++)
            note_conversion(&stacks.at[i].whole, sample.inputs.at[i].dtype);
        release_arrays(sample.inputs);
        PUSH(dataset->members, dataset->members.count);
    }
    close_source(stacks);
}

static Dataset fill_dataset(Dataset dataset, Strings arguments, const char *option)
{
    find_sources(&dataset, arguments, option);
    EACH (source, dataset.sources)
        check_source(&dataset, source);
    return dataset;
}

Dataset open_dataset(const Signature *signature, Strings arguments, const char *option)
{
    return fill_dataset((Dataset){signature}, arguments, option);
}

Dataset open_inputs(const Signature *signature, Strings arguments)
{
    return fill_dataset((Dataset){signature, .takes_any = true}, arguments, "--input");
}

bool names_folder(const Signature *signature, Strings arguments)
{
    EACH (argument, arguments) {
        const char *input = assigned_input(signature, argument);
        const char *path = input ? argument + strlen(input) + 1 : argument;
        if (is_folder(path) && !is_test_data_set(path))
            return true;
    }
    return false;
}

/* Each sample is taken with the chance that leaves every subset as likely as any other. */
Dataset take_samples(Dataset *dataset, int count)
{
    Integers all = dataset->members;
    dataset->members = (Integers){0};
    Dataset taken = *dataset;
    EACH (member, all) {
        uint64_t draw =
            hash_combine((uint64_t)all.count, (uint64_t)member) % (uint64_t)(all.count - member_at);
        Dataset *home = (int)draw < count - taken.members.count ? &taken : dataset;
        PUSH(home->members, member);
    }
    return taken;
}

void visit_samples(const Dataset *dataset, const char *title, SampleVisitor *visit, void *context)
{
    Progress progress = title ? progress_begin(title) : (Progress){0};
    Integers members = dataset->members;
    int done = 0;
    int64_t first = 0;
    EACH (source, dataset->sources) {
        Stacks stacks = {0};
        for (; done < members.count && members.at[done] < first + source->count; done++) {
            progress_show(progress, (double)done / members.count,
                          format("%d of %d", done + 1, members.count));
            if (!stacks.count)
                stacks = open_source(dataset->signature, source);
            if (count_samples(source, stacks) != source->count)
                fail("%s has changed meanwhile", printable(source->name));
            Sample sample = read_sample(dataset->signature, source, stacks, members.at[done] - first);
            sample.number = done;
            visit(&sample, context);
            release_arrays(sample.inputs);
        }
        close_source(stacks);
        first += source->count;
    }
    progress_end(progress);
}
