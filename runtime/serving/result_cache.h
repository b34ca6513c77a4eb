/* What a batcher needs of a result cache. */
#ifndef NNC_RUNTIME_SERVING_RESULT_CACHE_H
#define NNC_RUNTIME_SERVING_RESULT_CACHE_H

#include "runtime/serving/request.h"

const nnc_model *nnc_result_cache_model(const nnc_result_cache *cache);

typedef nnc_status Server(void *argument, const Request *request);

/* Answers from the cache, or else has `server` answer, and remembers that. */
nnc_status nnc_result_cache_serve(nnc_result_cache *cache, const Request *request, Server *server,
                                  void *argument);

#endif
