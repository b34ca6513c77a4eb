#include "codegen/artifact/elf.h"

#include <assert.h>
#include <string.h>

static Elf64_Word add_name(Relocatable *object, const char *name)
{
    Text *names = &object->contents[NAMES];
    size_t offset = names->size;
    text_append(names, name, strlen(name) + 1);
    return (Elf64_Word)offset;
}

void add_section(Relocatable *object, const char *name, Elf64_Shdr header)
{
    assert(object->count < MOST_SECTIONS);
    header.sh_name = add_name(object, name);
    object->headers[object->count++] = header;
}

Relocatable relocatable_new(Elf64_Half machine, const char *name, Elf64_Shdr relocated)
{
    assert(machine == EM_X86_64 || machine == EM_AARCH64);
    Relocatable object = {machine};
    add_section(&object, "", (Elf64_Shdr){0});
    add_section(
        &object, ".symtab",
        (Elf64_Shdr){
            .sh_type = SHT_SYMTAB, .sh_link = NAMES, .sh_addralign = 8, .sh_entsize = sizeof(Elf64_Sym)});
    add_section(&object, format(".rela%s", name),
                (Elf64_Shdr){.sh_type = SHT_RELA,
                             .sh_link = SYMBOLS,
                             .sh_info = RELOCATED,
                             .sh_addralign = 8,
                             .sh_entsize = sizeof(Elf64_Rela)});
    add_section(&object, ".strtab", (Elf64_Shdr){.sh_type = SHT_STRTAB});
    add_section(&object, name, relocated);
    add_symbol(&object, "", (Elf64_Sym){0});
    return object;
}

Elf64_Word add_symbol(Relocatable *object, const char *name, Elf64_Sym symbol)
{
    Text *symbols = &object->contents[SYMBOLS];
    symbol.st_name = *name ? add_name(object, name) : 0;
    text_append(symbols, &symbol, sizeof symbol);
    object->headers[SYMBOLS].sh_info += ELF64_ST_BIND(symbol.st_info) == STB_LOCAL;
    return (Elf64_Word)(symbols->size / sizeof symbol - 1);
}

void add_relocation(Relocatable *object, uint64_t offset, Elf64_Word symbol, int64_t addend, bool relative)
{
    Elf64_Word type = object->machine == EM_X86_64 ? (relative ? R_X86_64_PC64 : R_X86_64_64)
                                                   : (relative ? R_AARCH64_PREL64 : R_AARCH64_ABS64);
    text_append(&object->contents[RELOCATIONS], &(Elf64_Rela){offset, ELF64_R_INFO(symbol, type), addend},
                sizeof(Elf64_Rela));
}

Text relocatable_bytes(Relocatable *object)
{
    Elf64_Ehdr header = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
                         .e_type = ET_REL,
                         .e_machine = object->machine,
                         .e_version = EV_CURRENT,
                         .e_shoff = sizeof(Elf64_Ehdr),
                         .e_ehsize = sizeof(Elf64_Ehdr),
                         .e_shentsize = sizeof(Elf64_Shdr),
                         .e_shnum = (Elf64_Half)object->count,
                         .e_shstrndx = NAMES};
    size_t table_bytes = (size_t)object->count * sizeof(Elf64_Shdr);
    uint64_t offset = sizeof header + table_bytes;
    for (int i = 1; i < object->count; i++) {
        Text *contents = &object->contents[i];
        object->headers[i].sh_offset = offset;
        object->headers[i].sh_size += contents->size;
        if (contents->size % 8) /* which keeps the next one aligned */
            text_append(contents, &(uint64_t){0}, 8 - contents->size % 8);
        offset += contents->size ? contents->size : object->headers[i].sh_size;
    }
    Text file = {0};
    text_append(&file, &header, sizeof header);
    text_append(&file, object->headers, table_bytes);
    for (int i = 1; i < object->count; i++)
        if (object->contents[i].size)
            text_append(&file, object->contents[i].bytes, object->contents[i].size);
    return file;
}
