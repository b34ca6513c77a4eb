/* An artifact as an object file. Its code needs no relocating, so its two segments simply become sections,
 * and only an nnc_linked_model points to them. That is the one global symbol, so any number of models link
 * together. */
#include <assert.h>

#include "codegen/artifact/elf.h"
#include "codegen/artifact/parts.h"
#include "runtime/abi.h"
#include "support/file.h"

enum { POINTERS = RELOCATED, STACK_NOTE = FIRST_SECTION, CODE, WEIGHTS };

/* Arm's code finds its constants by their page. */
enum { CODE_ALIGNMENT = 4096 };

/* Such a section goes behind all others, so that no code has to reach across it. */
enum { X86_64_LARGE = 0x10000000 };

/* So that profilers still name the kernels. */
static void copy_functions(Relocatable *object, const char *artifact)
{
    const Elf64_Ehdr *header = (const void *)artifact;
    const Elf64_Shdr *sections = (const void *)(artifact + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        const Elf64_Sym *symbols = (const void *)(artifact + table->sh_offset);
        for (size_t i = 0; table->sh_type == SHT_SYMTAB && i < table->sh_size / sizeof *symbols; i++)
            if (ELF64_ST_TYPE(symbols[i].st_info) == STT_FUNC)
                add_symbol(object, artifact + sections[table->sh_link].sh_offset + symbols[i].st_name,
                           (Elf64_Sym){0, ELF64_ST_INFO(STB_LOCAL, STT_FUNC), 0, CODE, symbols[i].st_value,
                                       symbols[i].st_size});
    }
}

static void point_to(Relocatable *object, size_t member, Elf64_Section section, uint64_t offset)
{
    Elf64_Sym start = {.st_info = ELF64_ST_INFO(STB_LOCAL, STT_SECTION), .st_shndx = section};
    add_relocation(object, member, add_symbol(object, "", start), (int64_t)offset, false);
}

static Relocatable declare_sections(Elf64_Half machine, Segments segments)
{
    Relocatable object = relocatable_new(
        machine, ".data.rel.ro",
        (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC | SHF_WRITE, .sh_addralign = 8});
    add_section(&object, ".note.GNU-stack", (Elf64_Shdr){.sh_type = SHT_PROGBITS});
    add_section(&object, ".text",
                (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                             .sh_flags = SHF_ALLOC | SHF_EXECINSTR,
                             .sh_size = segments.code->p_filesz,
                             .sh_addralign = CODE_ALIGNMENT});
    add_section(&object, machine == EM_X86_64 ? ".lrodata" : ".rodata",
                (Elf64_Shdr){.sh_type = SHT_PROGBITS,
                             .sh_flags = SHF_ALLOC | (machine == EM_X86_64 ? X86_64_LARGE : 0),
                             .sh_size = segments.weights->p_filesz,
                             .sh_addralign = NNC_ABI_ALIGNMENT});
    return object;
}

void write_object(const char *artifact, const char *symbol, const char *path)
{
    Blob *file = blob_map(artifact);
    char *bytes = file->data;
    Segments segments = find_segments(bytes, file->size);
    assert(segments.code->p_offset == 0 && segments.code->p_vaddr == 0);
    Relocatable object = declare_sections(((const Elf64_Ehdr *)file->data)->e_machine, segments);
    text_append(&object.contents[POINTERS], &(struct nnc_linked_model){0}, sizeof(struct nnc_linked_model));
    copy_functions(&object, bytes);
    point_to(&object, offsetof(struct nnc_linked_model, descriptor), CODE,
             segments.note->p_offset + NOTE_HEADER_BYTES);
    point_to(&object, offsetof(struct nnc_linked_model, weights), WEIGHTS, 0);
    add_symbol(&object, symbol,
               (Elf64_Sym){0, ELF64_ST_INFO(STB_GLOBAL, STT_OBJECT), 0, POINTERS, 0,
                           sizeof(struct nnc_linked_model)});
    Text head = relocatable_bytes(&object);
    const Blob parts[] = {{head.bytes, head.size},
                          {bytes, segments.code->p_filesz},
                          {bytes + segments.weights->p_offset, segments.weights->p_filesz}};
    write_parts(path, parts, LENGTH(parts));
    blob_release(file);
}
