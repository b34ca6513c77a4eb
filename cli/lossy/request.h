/* What the lossy options mean together: the flags that a preset adds, and which make no sense. */
#ifndef NNC_CLI_LOSSY_REQUEST_H
#define NNC_CLI_LOSSY_REQUEST_H

#include "cli/compile/driver.h"

/* What the options' preset stands for, less the flags that others overrule. */
const char *preset_flags(const CompileOptions *options);

bool is_lossy(const CompileOptions *options);

/* The options of the float build that a lossy one is measured against. They owe nothing to a preset. */
CompileOptions without_loss(const CompileOptions *options);

/* Refuses options that conflict or lack another. Unless they are `shared` with other variants, also those
 * that would have no effect. */
void check_lossy_options(const CompileOptions *options, bool shared);

#endif
