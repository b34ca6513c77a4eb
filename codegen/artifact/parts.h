/* The steps of writing an artifact. */
#ifndef NNC_CODEGEN_ARTIFACT_PARTS_H
#define NNC_CODEGEN_ARTIFACT_PARTS_H

#include <elf.h>

#include "codegen/artifact.h"
#include "support/text.h"

/* What the data object, the descriptor and the linker script call things. */
#define NOTE_SECTION ".note.nnc"
#define WEIGHTS_SECTION ".nnc.weights"
#define CODE_SYMBOL "nnc_code"
#define CODE_END_SYMBOL "nnc_code_end"
#define WEIGHTS_SYMBOL "nnc_weights"

/* From the start of a note to its contents: the header, then the owner. */
enum { NOTE_HEADER_BYTES = 16 };

/* An nnc_abi_address in the descriptor, which the linker fills in. */
typedef struct {
    size_t offset;
    const char *symbol;
} Reference;

/* An nnc_abi_descriptor with its lists and strings, but without its addresses and hashes. */
typedef struct {
    Text bytes;
    LIST(Reference) references;
} Descriptor;

Descriptor describe_artifact(const Manifest *manifest, CodePaths code);

/* The `start` of each of the inputs' symbols: see nnc_abi_symbol. */
const int32_t *starting_sizes(const Graph *graph, Exprs symbols);

/* An ELF relocatable with the descriptor, and an empty place for the weights. */
Text data_object(const Manifest *manifest, CodePaths code);

/* Of a linked file. The code's holds the note, and the weights' is the last that is loaded. */
typedef struct {
    Elf64_Phdr *code, *note, *weights;
} Segments;

Segments find_segments(char *bytes, size_t size);

/* Links the object files at these paths into `output`. */
void link_artifact(Strings objects, const char *output);

#endif
