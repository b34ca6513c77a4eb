/* Running several requests as one, stacked along their first axis. It serves one thread at a time.
 *
 * Shapes cannot tell whether a model mixes its rows, as a softmax over the batch does. So in the first few
 * batches one request is also run alone. If the two results differ, nothing is stacked any more. */
#ifndef NNC_RUNTIME_SERVING_STACK_H
#define NNC_RUNTIME_SERVING_STACK_H

#include "runtime/serving/request.h"

/* A request, and its outcome, which another thread may have to report. */
typedef struct Ticket {
    Request request;
    struct Ticket *next;
    nnc_status status;
    char message[MESSAGE_BYTES];
} Ticket;

typedef struct Stack Stack;

/* Fails, saying why, if the model cannot take stacked requests. The context must outlive the stack. */
nnc_status nnc_stack_create(const nnc_model *model, nnc_context *context, Stack **stack);
void nnc_stack_free(Stack *stack);

/* The most rows that the model takes. */
int64_t nnc_most_rows(const nnc_model *model);

int64_t nnc_rows_of(const Request *request);

/* Whether they differ only in their rows. */
bool nnc_can_stack(const Request *first, const Request *second);

/* Settles each ticket of a list, all of which can be stacked with the first. Returns in how many batches. */
int nnc_stack_run(Stack *stack, Ticket *tickets);

bool nnc_rows_interact(const Stack *stack);

#endif
