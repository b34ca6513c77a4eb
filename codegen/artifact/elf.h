/* Writing small ELF relocatables. */
#ifndef NNC_CODEGEN_ARTIFACT_ELF_H
#define NNC_CODEGEN_ARTIFACT_ELF_H

#include <elf.h>

#include "support/text.h"

/* Every object has these sections. Its own follow. */
enum { SYMBOLS = 1, RELOCATIONS, NAMES, RELOCATED, FIRST_SECTION, MOST_SECTIONS = 8 };

typedef struct {
    Elf64_Half machine;
    int count;
    Elf64_Shdr headers[MOST_SECTIONS];
    Text contents[MOST_SECTIONS]; /* empty for one whose header has a size: its bytes are the caller's to
                                     append */
} Relocatable;

/* With the one section that has relocations. */
Relocatable relocatable_new(Elf64_Half machine, const char *name, Elf64_Shdr relocated);

void add_section(Relocatable *object, const char *name, Elf64_Shdr header);

/* Local ones come first. Returns its number. */
Elf64_Word add_symbol(Relocatable *object, const char *name, Elf64_Sym symbol);

/* Of eight bytes, which become the symbol's address or its distance from them. */
void add_relocation(Relocatable *object, uint64_t offset, Elf64_Word symbol, int64_t addend, bool relative);

/* The file, up to the sections that the caller appends. Those must be the last. */
Text relocatable_bytes(Relocatable *object);

#endif
