/* Results on disk: a file for each, named by its key and put in place in one step, so that threads and
 * processes need no locks to read. What goes wrong here only makes a miss. */
#ifndef NNC_RUNTIME_SERVING_SHELF_H
#define NNC_RUNTIME_SERVING_SHELF_H

#include <pthread.h>

#include "runtime/serving/record.h"

typedef struct {
    int folder; /* or -1 if there is none */
    int64_t max_bytes;
    pthread_mutex_t lock;
    int64_t counted_bytes, added_bytes; /* at the last count of the folder, and since by this shelf */
} Shelf;

/* Creates the folder if need be. Close the shelf whatever the status. */
nnc_status nnc_shelf_open(Shelf *shelf, const char *folder, int64_t max_bytes);
void nnc_shelf_close(Shelf *shelf);

/* From malloc, or NULL. */
Result *nnc_shelf_read(const Shelf *shelf, Digest key);

/* Sets the checksum. */
void nnc_shelf_write(Shelf *shelf, Result *result);

#endif
