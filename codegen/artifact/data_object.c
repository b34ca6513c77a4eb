/* The object file with the weights and the descriptor's note. The weights come first, written straight from
 * where they lie, since the descriptor needs their hash. The section headers and small sections follow. */
#include <assert.h>
#include <elf.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "codegen/artifact/parts.h"
#include "runtime/abi.h"

/* Kernels may read whole vectors past the last weight. */
enum { WEIGHT_PADDING = 256 };

enum { WEIGHTS = 1, NOTE, RELOCATIONS, SYMBOLS, NAMES, SECTION_COUNT };

typedef struct {
    FILE *file;
    int error; /* the first */
} Output;

typedef struct {
    Elf64_Shdr headers[SECTION_COUNT];
    Text contents[SECTION_COUNT]; /* from NOTE on */
} Sections;

static void close_output(void *argument)
{
    Output *out = argument;
    if (out->file && fclose(out->file) != 0 && !out->error)
        out->error = errno;
    out->file = NULL;
}

static void put(Output *out, const void *bytes, size_t size)
{
    if (size && !out->error && fwrite(bytes, 1, size, out->file) != size)
        out->error = errno;
}

static void put_hashed(Output *out, XXH3_state_t *hash, const void *bytes, size_t size)
{
    XXH3_64bits_update(hash, bytes, size);
    put(out, bytes, size);
}

static void put_gap(Output *out, XXH3_state_t *hash, int64_t size)
{
    static const char zeros[NNC_ABI_ALIGNMENT];
    assert(size >= 0);
    for (; size > 0; size -= LENGTH(zeros))
        put_hashed(out, hash, zeros, size < LENGTH(zeros) ? (size_t)size : sizeof zeros);
}

/* Writes a section of `size` bytes, and returns the hash of the weights in it. */
static uint64_t put_weights(Output *out, const Manifest *manifest, int64_t size)
{
    XXH3_state_t hash = {0};
    XXH3_64bits_reset(&hash);
    int64_t end = 0;
    EACH (weight, manifest->weights) {
        assert(weight.data->data || !weight.data->size);
        put_gap(out, &hash, weight.offset - end);
        put_hashed(out, &hash, weight.data->data, weight.data->size);
        end = weight.offset + (int64_t)weight.data->size;
    }
    put_gap(out, &hash, manifest->weight_bytes - end);
    uint64_t digest = XXH3_64bits_digest(&hash);
    put_gap(out, &hash, size - manifest->weight_bytes);
    return digest;
}

static Elf64_Word add_name(Sections *sections, const char *name)
{
    Text *names = &sections->contents[NAMES];
    size_t offset = names->size;
    text_append(names, name, strlen(name) + 1);
    return (Elf64_Word)offset;
}

static Sections declare_sections(int64_t weights_size)
{
    static const char *const names[] = {"", WEIGHTS_SECTION, NOTE_SECTION, ".rela", ".symtab", ".strtab"};
    Sections sections = {{
        [WEIGHTS] = {.sh_type = SHT_PROGBITS,
                     .sh_flags = SHF_ALLOC,
                     .sh_offset = sizeof(Elf64_Ehdr),
                     .sh_size = (uint64_t)weights_size,
                     .sh_addralign = NNC_ABI_ALIGNMENT},
        [NOTE] = {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4},
        [RELOCATIONS] =
            {.sh_type = SHT_RELA, .sh_link = SYMBOLS, .sh_info = NOTE, .sh_entsize = sizeof(Elf64_Rela)},
        [SYMBOLS] = {.sh_type = SHT_SYMTAB, .sh_link = NAMES, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
        [NAMES] = {.sh_type = SHT_STRTAB},
    }};
    for (int i = 0; i < SECTION_COUNT; i++)
        sections.headers[i].sh_name = add_name(&sections, names[i]);
    text_append(&sections.contents[SYMBOLS], &(Elf64_Sym){0}, sizeof(Elf64_Sym));
    return sections;
}

/* The linker measures from the field itself, so the addend leads back to the descriptor's first byte. */
static void add_reference(Sections *sections, Reference reference, int machine)
{
    Text *symbols = &sections->contents[SYMBOLS];
    Elf64_Sym symbol = {.st_name = add_name(sections, reference.symbol),
                        .st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE),
                        .st_other = STV_HIDDEN};
    Elf64_Rela relocation = {.r_offset = NOTE_HEADER_BYTES + reference.offset,
                             .r_info = ELF64_R_INFO(symbols->size / sizeof symbol,
                                                    machine == EM_X86_64 ? R_X86_64_PC64 : R_AARCH64_PREL64),
                             .r_addend = (int64_t)reference.offset};
    text_append(symbols, &symbol, sizeof symbol);
    text_append(&sections->contents[RELOCATIONS], &relocation, sizeof relocation);
}

static void add_note(Sections *sections, Descriptor descriptor, int machine)
{
    Elf64_Nhdr header = {sizeof NNC_ABI_NOTE_OWNER, (Elf64_Word)descriptor.bytes.size, NNC_ABI_NOTE_TYPE};
    _Static_assert(sizeof header + sizeof NNC_ABI_NOTE_OWNER == NOTE_HEADER_BYTES, "the owner is unpadded");
    Text *note = &sections->contents[NOTE];
    text_append(note, &header, sizeof header);
    text_append(note, NNC_ABI_NOTE_OWNER, sizeof NNC_ABI_NOTE_OWNER);
    text_append(note, descriptor.bytes.bytes, descriptor.bytes.size);
    EACH (reference, descriptor.references)
        add_reference(sections, reference, machine);
}

/* All but the last have a size that keeps the next one aligned. */
static void put_sections(Output *out, Sections *sections, uint64_t offset)
{
    offset += sizeof sections->headers;
    for (int i = NOTE; i < SECTION_COUNT; i++) {
        sections->headers[i].sh_offset = offset;
        sections->headers[i].sh_size = sections->contents[i].size;
        offset += sections->contents[i].size;
    }
    put(out, sections->headers, sizeof sections->headers);
    for (int i = NOTE; i < SECTION_COUNT; i++)
        put(out, sections->contents[i].bytes, sections->contents[i].size);
}

static Elf64_Half machine_of(const Blob *object)
{
    Elf64_Ehdr header;
    assert(object->size >= sizeof header);
    memcpy(&header, object->data, sizeof header);
    assert(header.e_machine == EM_X86_64 || header.e_machine == EM_AARCH64);
    return header.e_machine;
}

int write_data_object(const Manifest *manifest, const CodePath *code, const char *path)
{
    Output *out = NEW(Output);
    defer(close_output, out);
    if (!(out->file = fopen(path, "wbe")))
        return errno;
    int64_t weights_size = (manifest->weight_bytes + WEIGHT_PADDING + 7) / 8 * 8;
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_REL,
                         .e_machine = machine_of(code->objects.at[0]),
                         .e_version = EV_CURRENT,
                         .e_shoff = sizeof(Elf64_Ehdr) + (uint64_t)weights_size,
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = SECTION_COUNT,
                         .e_shstrndx = NAMES};
    put(out, &header, sizeof header);
    uint64_t weights_hash = put_weights(out, manifest, weights_size);
    Sections sections = declare_sections(weights_size);
    add_note(&sections, describe_artifact(manifest, code, weights_hash), header.e_machine);
    put_sections(out, &sections, header.e_shoff);
    close_output(out);
    return out->error;
}
