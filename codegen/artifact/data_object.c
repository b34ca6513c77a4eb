/* The object file with the descriptor's note, and a section for the weights that so far has only their
 * padding. */
#include <assert.h>
#include <string.h>

#include "codegen/artifact/elf.h"
#include "codegen/artifact/parts.h"
#include "runtime/abi.h"

enum { NOTE = RELOCATED, WEIGHTS = FIRST_SECTION };

static void add_note(Relocatable *object, Descriptor descriptor)
{
    Elf64_Nhdr header = {sizeof NNC_ABI_NOTE_OWNER, (Elf64_Word)descriptor.bytes.size, NNC_ABI_NOTE_TYPE};
    _Static_assert(sizeof header + sizeof NNC_ABI_NOTE_OWNER == NOTE_HEADER_BYTES, "the owner is unpadded");
    Text *note = &object->contents[NOTE];
    text_append(note, &header, sizeof header);
    text_append(note, NNC_ABI_NOTE_OWNER, sizeof NNC_ABI_NOTE_OWNER);
    text_append(note, descriptor.bytes.bytes, descriptor.bytes.size);
    Elf64_Sym hidden = {.st_info = ELF64_ST_INFO(STB_GLOBAL, STT_NOTYPE), .st_other = STV_HIDDEN};
    /* The linker measures from the field itself, so the addend leads back to the descriptor's first byte. */
    EACH (reference, descriptor.references)
        add_relocation(object, NOTE_HEADER_BYTES + reference.offset,
                       add_symbol(object, reference.symbol, hidden), (int64_t)reference.offset, true);
}

static Elf64_Half machine_of(const Blob *object)
{
    Elf64_Ehdr header;
    assert(object->size >= sizeof header);
    memcpy(&header, object->data, sizeof header);
    return header.e_machine;
}

Text data_object(const Manifest *manifest, CodePaths code)
{
    Relocatable object =
        relocatable_new(machine_of(code.at[0].objects.at[0]), NOTE_SECTION,
                        (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_flags = SHF_ALLOC, .sh_addralign = 4});
    add_section(
        &object, WEIGHTS_SECTION,
        (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_flags = SHF_ALLOC, .sh_addralign = NNC_ABI_ALIGNMENT});
    text_append(&object.contents[WEIGHTS], allocate(NNC_ABI_WEIGHT_PADDING, 1), NNC_ABI_WEIGHT_PADDING);
    add_note(&object, describe_artifact(manifest, code));
    return relocatable_bytes(&object);
}
