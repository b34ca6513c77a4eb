/* nnc inspect: what is in a model. An ONNX file and an artifact give the same keys wherever both can. */
#ifndef NNC_CLI_INSPECT_INSPECT_H
#define NNC_CLI_INSPECT_INSPECT_H

#include "cli/model.h"
#include "cli/report.h"
#include "frontend/outline.h"

/* command.c: what the two share. Ports go under `key`, or under `states`. */
void describe_port(json_t *result, const char *key, PortOutline port);
void describe_property(json_t *result, Property property);
void describe_metadata(json_t *result, Property property);
void describe_size(json_t *result, nnc_dimension size);

/* Adds an object from names to counts, the largest first. */
void describe_counts(json_t *result, const char *key, Counts counts);

/* source.c */
void inspect_source(const Options *options, json_t *result);

/* artifact.c: none of its code is mapped or run. */
void inspect_artifact(const Options *options, json_t *result);

/* text.c */
void print_inspection(const json_t *result);

#endif
