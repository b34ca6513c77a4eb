#include "cli/data/sample.h"

#include <stdlib.h>
#include <string.h>

#include "cli/data/data.h"
#include "cli/model.h"
#include "cli/report.h"
#include "runtime/model.h"
#include "support/spelling.h"
#include "support/table.h"

/* The value of each of a model's dimensions. */
typedef struct {
    const nnc_info *info;
    struct Size {
        int64_t value;
        bool settled; /* by the user */
    } *at;
} Sizes;

static struct Size *size_of(Sizes sizes, const nnc_dimension *dimension)
{
    return &sizes.at[dimension - sizes.info->dimensions];
}

static int64_t clamp_to(int64_t value, const nnc_dimension *range)
{
    return value < range->min ? range->min : value > range->max ? range->max : value;
}

/* Moves the sizes of `port` to where `other`, the same input of another build, accepts them. */
static void fit_sizes(Sizes sizes, const nnc_port *port, const nnc_port *other)
{
    for (int axis = 0; other && axis < port->rank && axis < other->rank; axis++) {
        const nnc_axis *limit = &other->axes[axis];
        if (port->axes[axis].dimension) {
            struct Size *size = size_of(sizes, port->axes[axis].dimension);
            size->value = limit->dimension ? clamp_to(size->value, limit->dimension) : limit->size;
        }
    }
}

/* If the given arrays do not fit the model, the runtime will say how. */
static void adopt_sizes(Sizes sizes, const nnc_port *port, const Array *given)
{
    for (int axis = 0; given && axis < port->rank && axis < given->rank; axis++)
        if (port->axes[axis].dimension)
            *size_of(sizes, port->axes[axis].dimension) = (struct Size){given->shape[axis], true};
}

static void settle(Sizes sizes, const nnc_dimension *dimension, int64_t value, const char *option)
{
    struct Size *size = size_of(sizes, dimension);
    if (size->settled && size->value != value)
        usage_error("%s sets '%s' to %lld, but an input or another option makes it %lld", option,
                    printable(dimension->name), (long long)value, (long long)size->value);
    if (clamp_to(value, dimension) != value)
        fail("%s sets '%s' to %lld, but the model was compiled for at %s %lld", option,
             printable(dimension->name), (long long)value, value < dimension->min ? "least" : "most",
             (long long)clamp_to(value, dimension));
    *size = (struct Size){value, true};
}

static void apply_size(Sizes sizes, const char *assignment)
{
    const char *equals = strrchr(assignment, '=');
    const char *name = format("%.*s", (int)(equals - assignment), assignment);
    Text known = {0};
    Strings names = {0};
    bool found = false;
    for (size_t i = 0; i < sizes.info->dimension_count; i++) {
        const nnc_dimension *dimension = &sizes.info->dimensions[i];
        text_print(&known, "%s'%s'", i ? ", " : "", printable(dimension->name));
        PUSH(names, dimension->name);
        if (strcmp(dimension->name, name) == 0) {
            settle(sizes, dimension, strtoll(equals + 1, NULL, 10), "--size");
            found = true;
        }
    }
    if (!found)
        fail("--size: the model has no dynamic size '%s'%s; it has %s", printable(name),
             suggestion(name, names), known.size ? known.bytes : "none");
}

static void apply_batch(Sizes sizes, const nnc_model *model, int64_t batch)
{
    const nnc_port *port = nnc_model_input(model, 0);
    if (!port || port->rank == 0) {
        if (batch != 1)
            fail("--batch sets the first input's first axis, and the model has none");
    } else if (port->axes[0].dimension) {
        settle(sizes, port->axes[0].dimension, batch, "--batch");
    } else if (port->axes[0].size != batch) {
        fail(
            "--batch is %lld, but the first axis of input '%s' is fixed at %lld: --shape can make it dynamic",
            (long long)batch, printable(port->name), (long long)port->axes[0].size);
    }
    /* Some exporters give each input's batch axis a name of its own. */
    for (size_t i = 1; (port = input_at(model, i)); i++) {
        const nnc_dimension *dimension = port->rank ? port->axes[0].dimension : NULL;
        if (dimension && !size_of(sizes, dimension)->settled)
            size_of(sizes, dimension)->value = clamp_to(batch, dimension);
    }
}

/* Makes each size that is usually a sum of others that sum. If the user settled it, its last free addend
 * gives way instead. */
static void balance_sums(Sizes sizes, const nnc_abi_descriptor *descriptor, bool settled)
{
    const nnc_abi_symbol *symbols = items_of(descriptor, descriptor->symbols);
    for (uint32_t i = 0; i < descriptor->symbols.count; i++) {
        if (!symbols[i].addends.count || sizes.at[i].settled != settled)
            continue;
        const uint32_t *addends = items_of(descriptor, symbols[i].addends);
        uint64_t lack = (uint64_t)sizes.at[i].value - (uint64_t)symbols[i].excess;
        uint32_t moved = i;
        for (uint32_t k = 0; k < symbols[i].addends.count; k++) {
            lack -= (uint64_t)sizes.at[addends[k]].value;
            if (settled && !sizes.at[addends[k]].settled && (moved == i || addends[k] > moved))
                moved = addends[k];
        }
        int64_t value = (int64_t)((uint64_t)sizes.at[moved].value + (settled ? lack : -lack));
        if (!sizes.at[moved].settled)
            sizes.at[moved] = (struct Size){clamp_to(value, &sizes.info->dimensions[moved]), settled};
    }
}

/* Floats lie in (0, 1], where logarithms, roots and quotients are finite. An integer of unknown purpose is 1,
 * which serves as a length, a count or a divisor, unless it is a byte, as pixels are. */
static Scalar sample_element(const nnc_port *port, bool is_mask, uint64_t random)
{
    DType dtype = (DType)port->dtype;
    double value = 1;
    if (port->index_limit > 0 && !is_mask) {
        uint64_t most = (uint64_t)dtype_max(dtype), limit = (uint64_t)port->index_limit;
        value = (double)(random % (limit <= most ? limit : most + 1));
    } else if (is_float(dtype) && !is_mask) {
        uint64_t steps = is_storage(dtype) ? 1 << 8 : 1 << 24;
        value = (double)(random % steps + 1) / (double)steps;
    } else if ((dtype == U8 || dtype == I8) && !is_mask) {
        value = (double)(random % (uint64_t)dtype_max(dtype) + 1);
    }
    if (is_storage(dtype))
        return ex_number(dtype, value)->constant;
    return is_float(dtype) ? (Scalar){.f = value} : (Scalar){.i = (int64_t)value};
}

static Array sample_input(Sizes sizes, const nnc_port *port, uint64_t seed)
{
    Array array = {.name = port->name, .dtype = (DType)port->dtype, .rank = port->rank};
    for (int axis = 0; axis < port->rank; axis++) {
        const nnc_dimension *dimension = port->axes[axis].dimension;
        array.shape[axis] = dimension ? size_of(sizes, dimension)->value : port->axes[axis].size;
    }
    array = array_allocate(array);
    bool is_mask = strcasestr(port->name, "mask") && port->index_limit != 1;
    for (int64_t i = 0; i < array.count; i++)
        scalar_write(array.dtype, array.data, i,
                     sample_element(port, is_mask, hash_combine(seed, (uint64_t)i)));
    return array;
}

Arrays sample_inputs(Models models, Arrays given, Strings sizes, int64_t batch)
{
    const nnc_model *model = models.at[0];
    const nnc_info *info = nnc_model_info(model);
    Sizes chosen = {info, NEW_ARRAY(struct Size, info->dimension_count)};
    const nnc_port *port;
    for (size_t i = 0; i < info->dimension_count; i++)
        chosen.at[i].value = info->dimensions[i].likely;
    EACH (other, models)
        for (size_t i = 0; (port = input_at(model, i)); i++)
            fit_sizes(chosen, port, input_named(other, port->name));
    for (size_t i = 0; (port = input_at(model, i)); i++)
        adopt_sizes(chosen, port, array_named(given, port->name));
    EACH (assignment, sizes)
        apply_size(chosen, assignment);
    if (batch)
        apply_batch(chosen, model, batch);
    balance_sums(chosen, model->descriptor, true);
    balance_sums(chosen, model->descriptor, false);

    Arrays inputs = {0};
    for (size_t i = 0; (port = input_at(model, i)); i++) {
        const Array *array = array_named(given, port->name);
        PUSH(inputs, array ? *array : sample_input(chosen, port, i));
    }
    return inputs;
}

Arrays chosen_inputs(Models models, const Options *options)
{
    return sample_inputs(models, read_inputs(models.at[0], options->inputs), options->sizes,
                         options->batches.count ? options->batches.at[0] : 0);
}

void describe_sample(json_t *object, Arrays inputs)
{
    json_int_t batch = inputs.count && inputs.at[0].rank ? inputs.at[0].shape[0] : 1;
    add_members(object, "{s:I, s:{}}", "batch", batch, "shapes");
    EACH (input, inputs) {
        const char *name = valid_utf8(input.name);
        add_members(json_object_get(object, "shapes"), "{s:o}", name, array_shape(&input));
    }
}

const char *short_sample_text(const json_t *object, size_t most)
{
    Text text = {0};
    json_t *shapes = json_object_get(object, "shapes");
    void *at = json_object_iter(shapes);
    for (size_t i = 0; at && i < most; i++, at = json_object_iter_next(shapes, at))
        text_print(&text, "%s%s %s", text.size ? ", " : "", printable(json_object_iter_key(at)),
                   shape_text(json_object_iter_value(at)));
    if (at)
        text_print(&text, " and %zu more", json_object_size(shapes) - most);
    return text.size ? text.bytes : "none";
}

const char *sample_text(const json_t *object)
{
    return short_sample_text(object, SIZE_MAX);
}
