/* The object file with the descriptor's note, and a section for the weights that so far has only their
 * padding. */
#include <assert.h>
#include <elf.h>
#include <string.h>

#include "codegen/artifact/parts.h"
#include "runtime/abi.h"

enum { WEIGHTS = 1, NOTE, RELOCATIONS, SYMBOLS, NAMES, SECTION_COUNT };

typedef struct {
    Elf64_Shdr headers[SECTION_COUNT];
    Text contents[SECTION_COUNT];
} Sections;

static Elf64_Word add_name(Sections *sections, const char *name)
{
    Text *names = &sections->contents[NAMES];
    size_t offset = names->size;
    text_append(names, name, strlen(name) + 1);
    return (Elf64_Word)offset;
}

static Sections declare_sections(void)
{
    static const char *const names[] = {"", WEIGHTS_SECTION, NOTE_SECTION, ".rela", ".symtab", ".strtab"};
    Sections sections = {{
        [WEIGHTS] = {.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = NNC_ABI_ALIGNMENT},
        [NOTE] = {.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4},
        [RELOCATIONS] =
            {.sh_type = SHT_RELA, .sh_link = SYMBOLS, .sh_info = NOTE, .sh_entsize = sizeof(Elf64_Rela)},
        [SYMBOLS] = {.sh_type = SHT_SYMTAB, .sh_link = NAMES, .sh_info = 1, .sh_entsize = sizeof(Elf64_Sym)},
        [NAMES] = {.sh_type = SHT_STRTAB},
    }};
    for (int i = 0; i < SECTION_COUNT; i++)
        sections.headers[i].sh_name = add_name(&sections, names[i]);
    text_append(&sections.contents[WEIGHTS], allocate(NNC_ABI_WEIGHT_PADDING, 1), NNC_ABI_WEIGHT_PADDING);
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
static void put_sections(Text *object, Sections *sections)
{
    uint64_t offset = object->size + sizeof sections->headers;
    for (int i = WEIGHTS; i < SECTION_COUNT; i++) {
        sections->headers[i].sh_offset = offset;
        sections->headers[i].sh_size = sections->contents[i].size;
        offset += sections->contents[i].size;
    }
    text_append(object, sections->headers, sizeof sections->headers);
    for (int i = WEIGHTS; i < SECTION_COUNT; i++)
        text_append(object, sections->contents[i].bytes, sections->contents[i].size);
}

static Elf64_Half machine_of(const Blob *object)
{
    Elf64_Ehdr header;
    assert(object->size >= sizeof header);
    memcpy(&header, object->data, sizeof header);
    assert(header.e_machine == EM_X86_64 || header.e_machine == EM_AARCH64);
    return header.e_machine;
}

Text data_object(const Manifest *manifest, const CodePath *code)
{
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_REL,
                         .e_machine = machine_of(code->objects.at[0]),
                         .e_version = EV_CURRENT,
                         .e_shoff = sizeof(Elf64_Ehdr),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = SECTION_COUNT,
                         .e_shstrndx = NAMES};
    Sections sections = declare_sections();
    add_note(&sections, describe_artifact(manifest, code), header.e_machine);
    Text object = {0};
    text_append(&object, &header, sizeof header);
    put_sections(&object, &sections);
    return object;
}
