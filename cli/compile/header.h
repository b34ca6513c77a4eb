/* The header that goes with the object file of `--emit obj`. */
#ifndef NNC_CLI_HEADER_H
#define NNC_CLI_HEADER_H

typedef struct {
    const char *path, *prefix;
    const char *symbol; /* that the object exports */
} Header;

/* Refuses a bad prefix, and a file that nnc did not write. Without a prefix, the object's name gives one. */
Header header_for(const char *object, const char *prefix);

void write_header(Header header);

#endif
