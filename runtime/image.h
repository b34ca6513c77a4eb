/* An artifact as an ELF file: finding its descriptor, and mapping it without the dynamic linker, which would
 * hand back an earlier file of the same name and crash on one that is cut short. */
#ifndef NNC_RUNTIME_IMAGE_H
#define NNC_RUNTIME_IMAGE_H

#include <elf.h>
#include <stdbool.h>

#include "runtime/abi.h"
#include "runtime/error.h"

#define DAMAGED(what) FAILURE(ARTIFACT, "the artifact is damaged (" what "): copy or compile it again")

typedef struct {
    int file;
    int machine; /* as ELF numbers it */
    uint64_t file_bytes;
    Elf64_Phdr *segments;
    int segment_count;
    nnc_abi_descriptor *descriptor; /* a copy of the note's contents, not yet checked */
    size_t descriptor_bytes;
    uint64_t origin; /* the descriptor's virtual address */
} Image;

typedef struct {
    void *start;
    size_t bytes;
    const char *origin; /* what every nnc_abi_address counts from */
} Mapping;

/* Reads the headers and the descriptor. Close the image whatever the status. */
nnc_status nnc_image_open(const char *path, Image *image);
void nnc_image_close(Image *image);

nnc_status nnc_image_check_machine(const Image *image);

/* Whether the `bytes` at `address` lie in one segment that will be mapped with these PF_* permissions. */
bool nnc_image_holds(const Image *image, nnc_abi_address address, int64_t bytes, uint32_t permissions);

/* Reads a range that the image holds. */
nnc_status nnc_image_read(const Image *image, nnc_abi_address address, int64_t bytes, void *into);

/* The mapping outlives the image. Unmap it whatever the status. */
nnc_status nnc_image_map(const Image *image, Mapping *mapping);
void nnc_image_unmap(Mapping *mapping);

#endif
