/* Writing files so that a failure or an interruption leaves an earlier file as it was, and nothing else
 * behind: write a temporary file beside it, then rename. */
#ifndef NNC_SUPPORT_FILE_H
#define NNC_SUPPORT_FILE_H

#include <sys/types.h>

#include "support/blob.h"
#include "support/list.h"

/* The name of a temporary file is this and 16 hexadecimal digits. */
#define TEMPORARY_PREFIX ".nnc-"

/* Creates an empty file that can later replace `beside`, or one in TMPDIR if that is NULL. Where the system
 * allows, it is in no folder, and its path is that of a descriptor which children inherit; then even SIGKILL
 * leaves nothing. Otherwise it is hidden. It is removed when the session ends, or when a signal ends the
 * process. */
const char *temporary_file(const char *beside);

/* The path, or for a temporary file where it is. */
const char *name_for_messages(const char *path);

/* Removes one early. */
void discard_temporary(const char *path);

/* For a signal handler that is about to end the process. */
void remove_temporaries(void);

/* Waits for a child process that writes temporary files, and returns its status as waitpid does. A signal
 * that ends this process meanwhile ends the child first. */
int wait_for_writer(pid_t child);

/* Moves a file from temporary_file(path) to `path` in one step, so that a process which has the earlier file
 * open keeps it. What cannot be replaced (a device, a pipe, or "-" for standard output) is written to. */
void replace_file(const char *temporary, const char *path);

/* Replaces `path` likewise, with these bytes. */
void write_file(const char *path, const void *data, size_t size);
void write_parts(const char *path, const Blob *parts, int count);

/* Such as "a/b" for "a/b.onnx". */
const char *without_suffix(const char *path);

/* The names in a folder that are not hidden, with numbers in their natural order. */
Strings folder_entries(const char *path);

bool is_folder(const char *path);
bool is_same_file(const char *first, const char *second); /* either may be NULL */

/* Creates a folder and those above it. What goes wrong shows when it is used. */
void make_folders(const char *path, mode_t mode);

/* Or 0 if there is no such file. */
int64_t file_bytes(const char *path);

#endif
