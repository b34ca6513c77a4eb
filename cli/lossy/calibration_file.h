/* Calibration tables as files. docs/quantization.md defines the format, which every later release must
 * read. */
#ifndef NNC_CLI_LOSSY_CALIBRATION_FILE_H
#define NNC_CLI_LOSSY_CALIBRATION_FILE_H

#include "transforms/lossy/int8/calibration.h"

void save_calibration(const Calibration *table, const char *path);

/* Fails unless the file is a whole and sound table. */
Calibration *load_calibration(const char *path);

#endif
