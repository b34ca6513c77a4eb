#include "runtime/serving/stack.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Batches are checked until this many had a request unlike the one that was run alone. */
enum { TELLING_CHECKS = 2 };

/* One row and many take different kernels, which round differently; with int8, noticeably so. */
#define TOLERANCE 0.01

struct Stack {
    const nnc_model *model;
    nnc_context *context;
    Buffer *joined, *kept;                /* by input, and by output */
    nnc_tensor *inputs, *results, *parts; /* of the batch, and of one request */
    int checks, telling_checks;
    bool rows_interact;
};

static const nnc_dimension *batch_of(const nnc_model *model)
{
    return model->input_count && model->inputs->rank ? model->inputs->axes[0].dimension : NULL;
}

static bool has_rows(const nnc_model *model, const nnc_port *port)
{
    return port->rank && port->axes[0].dimension == batch_of(model);
}

static nnc_status check_port(const nnc_model *model, const nnc_port *port, bool is_output)
{
    if (is_output && !has_rows(model, port))
        return FAILURE(ARGUMENT, "output '%s' does not start with the axis '%s'", port->name,
                       batch_of(model)->name);
    for (int axis = 1; axis < port->rank; axis++)
        if (port->axes[axis].dimension == batch_of(model))
            return FAILURE(ARGUMENT, "'%s' has '%s' on axis %d", port->name, batch_of(model)->name, axis);
    if (has_rows(model, port) && nnc_dtype_bits(port->dtype) < 8)
        return FAILURE(ARGUMENT, "the elements of '%s' are narrower than a byte", port->name);
    return NNC_OK;
}

static nnc_status check_model(const nnc_model *model)
{
    if (model->state_count)
        return FAILURE(ARGUMENT, "the model has state");
    if (!batch_of(model))
        return FAILURE(ARGUMENT, "the first input has no dynamic first axis; --shape can give it one");
    for (size_t i = 0; i < model->input_count; i++)
        TRY(check_port(model, &model->inputs[i], false));
    for (size_t i = 0; i < model->output_count; i++)
        TRY(check_port(model, &model->outputs[i], true));
    return NNC_OK;
}

nnc_status nnc_stack_create(const nnc_model *model, nnc_context *context, Stack **stack)
{
    *stack = NULL;
    if (check_model(model) != NNC_OK)
        return FAILURE(ARGUMENT, "requests cannot be batched: %s", nnc_last_error());
    Stack *made = calloc(1, sizeof *made);
    if (!made)
        return OUT_OF_MEMORY();
    *made = (Stack){model, context, calloc(model->input_count + model->output_count, sizeof(Buffer)),
                    .inputs = calloc(model->input_count + 2 * model->output_count, sizeof(nnc_tensor))};
    if (!made->joined || !made->inputs) {
        nnc_stack_free(made);
        return OUT_OF_MEMORY();
    }
    made->kept = made->joined + model->input_count;
    made->results = made->inputs + model->input_count;
    made->parts = made->results + model->output_count;
    *stack = made;
    return NNC_OK;
}

void nnc_stack_free(Stack *stack)
{
    if (!stack)
        return;
    for (size_t i = 0; stack->joined && i < stack->model->input_count + stack->model->output_count; i++)
        nnc_buffer_free(&stack->joined[i]);
    free(stack->joined);
    free(stack->inputs);
    free(stack);
}

int64_t nnc_most_rows(const nnc_model *model)
{
    return batch_of(model)->max;
}

int64_t nnc_rows_of(const Request *request)
{
    return request->is_sound ? request->inputs->shape[0] : 0;
}

bool nnc_rows_interact(const Stack *stack)
{
    return stack->rows_interact;
}

/* Which requests go together. */

static bool same_data(const nnc_tensor *a, const nnc_tensor *b)
{
    int64_t bytes = nnc_tensor_bytes(a);
    return bytes == nnc_tensor_bytes(b) &&
           (!bytes || a->data == b->data || memcmp(a->data, b->data, (size_t)bytes) == 0);
}

bool nnc_can_stack(const Request *first, const Request *second)
{
    const nnc_model *model = first->model;
    bool alike = nnc_rows_of(first) > 0 && nnc_rows_of(second) > 0;
    for (size_t i = 0; alike && i < model->input_count; i++) {
        const nnc_tensor *a = &first->inputs[i], *b = &second->inputs[i];
        bool stacked = has_rows(model, &model->inputs[i]);
        for (int axis = stacked; axis < a->rank; axis++)
            alike &= a->shape[axis] == b->shape[axis];
        alike = alike && (stacked ? a->shape[0] == nnc_rows_of(first) && b->shape[0] == nnc_rows_of(second)
                                  : same_data(a, b));
    }
    return alike;
}

/* Running. */

static nnc_status run(const Stack *stack, const nnc_tensor *inputs, nnc_tensor *results)
{
    return nnc_run(stack->context, inputs, stack->model->input_count, results, stack->model->output_count,
                   NULL);
}

static void settle(Ticket *ticket, nnc_status status)
{
    ticket->status = status;
    if (status != NNC_OK)
        snprintf(ticket->message, sizeof ticket->message, "%s", nnc_last_error());
}

static void run_alone(const Stack *stack, Ticket *ticket)
{
    nnc_status status = run(stack, ticket->request.inputs, stack->results);
    settle(ticket, status == NNC_OK ? nnc_request_answer(&ticket->request, stack->results) : status);
}

static bool join_input(Stack *stack, const Ticket *tickets, size_t index)
{
    nnc_tensor *joined = &stack->inputs[index];
    *joined = tickets->request.inputs[index];
    if (!has_rows(stack->model, &stack->model->inputs[index]))
        return true;
    for (const Ticket *ticket = tickets->next; ticket; ticket = ticket->next)
        joined->shape[0] += nnc_rows_of(&ticket->request);
    char *next = joined->data = nnc_buffer_reserve(&stack->joined[index], nnc_tensor_bytes(joined), 0);
    for (const Ticket *ticket = tickets; next && ticket; ticket = ticket->next) {
        size_t bytes = (size_t)nnc_tensor_bytes(&ticket->request.inputs[index]);
        if (bytes)
            memcpy(next, ticket->request.inputs[index].data, bytes);
        next += bytes;
    }
    return next != NULL;
}

static nnc_tensor rows_in(nnc_tensor whole, int64_t first, int64_t count)
{
    whole.shape[0] = first;
    whole.data = (char *)whole.data + nnc_tensor_bytes(&whole);
    whole.shape[0] = count;
    return whole;
}

/* Checking. */

static double half_value(uint16_t bits)
{
    int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent == 31 ? INFINITY : ldexp(exponent ? fraction + 1024 : 2 * fraction, exponent - 25);
    return bits >> 15 ? -size : size;
}

static double number_at(const nnc_tensor *tensor, int64_t position)
{
    switch (tensor->dtype) {
    case NNC_FLOAT32: return ((const float *)tensor->data)[position];
    case NNC_FLOAT64: return ((const double *)tensor->data)[position];
    case NNC_FLOAT16: return half_value(((const uint16_t *)tensor->data)[position]);
    default: {
        float number;
        memcpy(&number, &(uint32_t){(uint32_t)((const uint16_t *)tensor->data)[position] << 16},
               sizeof number);
        return number;
    }
    }
}

static bool agree(const nnc_tensor *a, const nnc_tensor *b)
{
    if (memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) != 0)
        return false;
    bool is_float = a->dtype == NNC_FLOAT32 || a->dtype == NNC_FLOAT64 || a->dtype == NNC_FLOAT16 ||
                    a->dtype == NNC_BFLOAT16;
    if (!is_float)
        return same_data(a, b);
    double difference = 0, size = 0;
    for (int64_t i = nnc_tensor_bytes(a) * 8 / nnc_dtype_bits(a->dtype) - 1; i >= 0; i--) {
        double x = number_at(a, i), y = number_at(b, i);
        if (!isfinite(x) != !isfinite(y))
            return false;
        difference += isfinite(x) ? (x - y) * (x - y) : 0;
        size += isfinite(x) ? x * x : 0;
    }
    return difference <= TOLERANCE * TOLERANCE * size;
}

static bool has_unlike(const Ticket *tickets, const Request *request)
{
    for (; tickets; tickets = tickets->next)
        for (size_t i = 0; i < request->model->input_count; i++)
            if (!same_data(&tickets->request.inputs[i], &request->inputs[i]))
                return true;
    return false;
}

static void *keep_output(void *buffers, size_t index, const nnc_tensor *output)
{
    return nnc_buffer_reserve((Buffer *)buffers + index, nnc_tensor_bytes(output), 0);
}

/* Runs the batch. A check runs its last request first, which is the one that a running sum would change. That
 * result would expire as the batch ends, so it is written to memory of the stack's. */
static bool run_and_check(Stack *stack, const Ticket *tickets)
{
    const Ticket *last = tickets;
    while (last->next)
        last = last->next;
    bool is_telling = stack->telling_checks < TELLING_CHECKS && has_unlike(tickets, &last->request);
    if (stack->checks && !is_telling)
        return run(stack, stack->inputs, stack->results) == NNC_OK;
    const nnc_model *model = stack->model;
    nnc_run_options options = {sizeof options, keep_output, stack->kept};
    if (nnc_run(stack->context, last->request.inputs, model->input_count, stack->parts, model->output_count,
                &options) != NNC_OK ||
        run(stack, stack->inputs, stack->results) != NNC_OK)
        return false;
    stack->checks++;
    stack->telling_checks += is_telling;
    int64_t rows = nnc_rows_of(&last->request);
    for (size_t i = 0; i < model->output_count; i++) {
        nnc_tensor part = rows_in(stack->results[i], stack->inputs->shape[0] - rows, rows);
        stack->rows_interact |= !agree(&stack->parts[i], &part);
    }
    return !stack->rows_interact;
}

static bool run_together(Stack *stack, Ticket *tickets)
{
    for (size_t i = 0; i < stack->model->input_count; i++)
        if (!join_input(stack, tickets, i))
            return false;
    if (!run_and_check(stack, tickets))
        return false;
    int64_t first = 0;
    for (Ticket *ticket = tickets; ticket; ticket = ticket->next) {
        int64_t rows = nnc_rows_of(&ticket->request);
        for (size_t i = 0; i < stack->model->output_count; i++)
            stack->parts[i] = rows_in(stack->results[i], first, rows);
        settle(ticket, nnc_request_answer(&ticket->request, stack->parts));
        first += rows;
    }
    return true;
}

/* If the batch fails, running each alone finds whose fault it is. */
int nnc_stack_run(Stack *stack, Ticket *tickets)
{
    if (tickets->next && !stack->rows_interact && run_together(stack, tickets))
        return 1;
    int count = 0;
    for (; tickets; tickets = tickets->next, count++)
        run_alone(stack, tickets);
    return count;
}
