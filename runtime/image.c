#include "runtime/image.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "runtime/machine.h"

/* Addresses below this cannot overflow when they are added or rounded. */
#define ADDRESS_LIMIT (UINT64_C(1) << 56)

static uint64_t round_down(uint64_t value, uint64_t unit)
{
    return value / unit * unit;
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return round_down(value + unit - 1, unit);
}

static nnc_status check_in_file(const Image *image, uint64_t offset, uint64_t bytes)
{
    if (offset > image->file_bytes || bytes > image->file_bytes - offset)
        return FAILURE(ARTIFACT, "the file is cut short, at %" PRIu64 " bytes: copy or compile it again",
                       image->file_bytes);
    return NNC_OK;
}

static nnc_status read_at(const Image *image, uint64_t offset, uint64_t bytes, void *into)
{
    TRY(check_in_file(image, offset, bytes));
    for (uint64_t done = 0; done < bytes;) {
        ssize_t count = pread(image->file, (char *)into + done, bytes - done, (off_t)(offset + done));
        if (count > 0)
            done += (uint64_t)count;
        else if (count == 0 || errno != EINTR)
            return FAILURE(ARTIFACT, "%s", count ? strerror(errno) : "the file shrank while it was read");
    }
    return NNC_OK;
}

static nnc_status open_file(const char *path, Image *image)
{
    struct stat status;
    image->file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (image->file < 0 || fstat(image->file, &status) != 0)
        return FAILURE(ARTIFACT, "%s", strerror(errno));
    if (!S_ISREG(status.st_mode))
        return FAILURE(ARTIFACT, "it is %s", S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
    image->file_bytes = (uint64_t)status.st_size;
    return image->file_bytes ? NNC_OK : FAILURE(ARTIFACT, "the file is empty");
}

static nnc_status not_an_artifact(void)
{
    return FAILURE(ARTIFACT, "it is not an artifact: make one with `nnc compile`");
}

/* A ModelProto starts with its first field, a small IR version. */
static bool looks_like_onnx(const unsigned char *start)
{
    return start[0] == 0x08 && start[1] > 0 && start[1] < 0x40;
}

static nnc_status read_header(const Image *image, Elf64_Ehdr *header)
{
    *header = (Elf64_Ehdr){0};
    TRY(read_at(image, 0, image->file_bytes < sizeof *header ? image->file_bytes : sizeof *header, header));
    if (looks_like_onnx(header->e_ident))
        return FAILURE(ARTIFACT, "it looks like an ONNX model: make an artifact of it with `nnc compile`");
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return not_an_artifact();
    TRY(check_in_file(image, 0, sizeof *header));
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_ident[EI_DATA] != ELFDATA2LSB ||
        header->e_type != ET_DYN || header->e_phentsize != sizeof(Elf64_Phdr) || !header->e_phnum)
        return not_an_artifact();
    /* Sections are of no use here, but their table ends the file. */
    return check_in_file(image, header->e_shoff, (uint64_t)header->e_shnum * header->e_shentsize);
}

/* The only writable segment is the one that makes the file a valid shared object. */
static bool is_mapped(const Elf64_Phdr *segment)
{
    return segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && segment->p_filesz > 0;
}

static nnc_status read_segments(Image *image, const Elf64_Ehdr *header)
{
    image->segments = calloc(header->e_phnum, sizeof(Elf64_Phdr));
    if (!image->segments)
        return OUT_OF_MEMORY();
    image->segment_count = header->e_phnum;
    TRY(read_at(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr), image->segments));
    for (int i = 0; i < image->segment_count; i++)
        if (is_mapped(&image->segments[i]) || image->segments[i].p_type == PT_NOTE)
            TRY(check_in_file(image, image->segments[i].p_offset, image->segments[i].p_filesz));
    return NNC_OK;
}

/* Copies out the descriptor, if this segment of notes has it. */
static nnc_status search_notes(Image *image, const Elf64_Phdr *segment)
{
    struct {
        Elf64_Nhdr header;
        char owner[sizeof NNC_ABI_NOTE_OWNER];
    } note;
    uint64_t unit = segment->p_align == 8 ? 8 : 4;
    for (uint64_t at = 0; at + sizeof note <= segment->p_filesz;) {
        TRY(read_at(image, segment->p_offset + at, sizeof note, &note));
        uint64_t contents = round_up(at + sizeof note.header + note.header.n_namesz, unit);
        uint64_t bytes = note.header.n_descsz;
        at = round_up(contents + bytes, unit);
        if (note.header.n_type != NNC_ABI_NOTE_TYPE || note.header.n_namesz != sizeof note.owner ||
            memcmp(note.owner, NNC_ABI_NOTE_OWNER, sizeof note.owner) != 0)
            continue;
        if (bytes < sizeof image->descriptor->format || contents + bytes > segment->p_filesz)
            return DAMAGED("its descriptor has a wrong size");
        image->descriptor = malloc(bytes);
        image->descriptor_bytes = bytes;
        image->origin = segment->p_vaddr + contents;
        return image->descriptor ? read_at(image, segment->p_offset + contents, bytes, image->descriptor)
                                 : OUT_OF_MEMORY();
    }
    return NNC_OK;
}

static const char *machine_name(int machine)
{
    return machine == EM_X86_64 ? "x86-64" : machine == EM_AARCH64 ? "AArch64" : "another kind of processor";
}

nnc_status nnc_image_open(const char *path, Image *image)
{
    Elf64_Ehdr header;
    *image = (Image){.file = -1};
    TRY(open_file(path, image));
    TRY(read_header(image, &header));
    TRY(read_segments(image, &header));
    for (int i = 0; i < image->segment_count && !image->descriptor; i++)
        if (image->segments[i].p_type == PT_NOTE)
            TRY(search_notes(image, &image->segments[i]));
    image->machine = header.e_machine;
    return image->descriptor ? NNC_OK : not_an_artifact();
}

nnc_status nnc_image_check_machine(const Image *image)
{
    if (image->machine != HOST_MACHINE)
        return FAILURE(DEVICE, "it was compiled for %s, and this machine is %s: compile it again",
                       machine_name(image->machine), machine_name(HOST_MACHINE));
    return NNC_OK;
}

void nnc_image_close(Image *image)
{
    if (image->file >= 0)
        close(image->file);
    free(image->segments);
    free(image->descriptor);
}

static const Elf64_Phdr *segment_holding(const Image *image, nnc_abi_address address, int64_t bytes)
{
    for (int i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t start = image->origin + (uint64_t)address - segment->p_vaddr;
        if (is_mapped(segment) && start <= segment->p_filesz && (uint64_t)bytes <= segment->p_filesz - start)
            return segment;
    }
    return NULL;
}

bool nnc_image_holds(const Image *image, nnc_abi_address address, int64_t bytes, uint32_t permissions)
{
    const Elf64_Phdr *segment = segment_holding(image, address, bytes);
    return segment && (segment->p_flags & permissions) == permissions;
}

nnc_status nnc_image_read(const Image *image, nnc_abi_address address, int64_t bytes, void *into)
{
    const Elf64_Phdr *segment = segment_holding(image, address, bytes);
    uint64_t start = image->origin + (uint64_t)address - segment->p_vaddr;
    return read_at(image, segment->p_offset + start, (uint64_t)bytes, into);
}

/* Checks that each segment can have pages of its own, and finds where the last one ends. */
static nnc_status measure(const Image *image, uint64_t page, uint64_t *end)
{
    *end = 0;
    for (int i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (!is_mapped(segment))
            continue;
        if (segment->p_vaddr > ADDRESS_LIMIT || segment->p_vaddr < *end ||
            segment->p_vaddr % page != segment->p_offset % page)
            return DAMAGED("its segments are misplaced");
        *end = round_up(segment->p_vaddr + segment->p_filesz, page);
    }
    return image->origin < *end ? NNC_OK : DAMAGED("its descriptor is misplaced");
}

static nnc_status cannot_map(void)
{
    if (errno == ENOMEM)
        return FAILURE(MEMORY, "there is no room to map it");
    return FAILURE(ARTIFACT, "it cannot be mapped: %s%s", strerror(errno),
                   errno == EPERM ? " (is its file system mounted noexec?)" : "");
}

nnc_status nnc_image_map(const Image *image, Mapping *mapping)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t end;
    TRY(measure(image, page, &end));
    /* Aligned as it is in the file, a large artifact can share the huge pages of the system's file cache. */
    uint64_t slack = end > HUGE_PAGE_BYTES ? HUGE_PAGE_BYTES : 0;
    char *start = mmap(NULL, end + slack, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return cannot_map();
    char *base = start + (slack ? round_up((uintptr_t)start, slack) - (uintptr_t)start : 0);
    *mapping = (Mapping){start, end + slack, base + image->origin};
    for (int i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uint64_t lead = segment->p_vaddr % page;
        int protection = PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
        if (is_mapped(segment) &&
            mmap(base + segment->p_vaddr - lead, segment->p_filesz + lead, protection,
                 MAP_PRIVATE | MAP_FIXED, image->file, (off_t)(segment->p_offset - lead)) == MAP_FAILED)
            return cannot_map();
    }
    if (slack)
        madvise(base, end, MADV_HUGEPAGE); /* only advice, so failure does not matter */
    return NNC_OK;
}

void nnc_image_unmap(Mapping *mapping)
{
    if (mapping->start)
        munmap(mapping->start, mapping->bytes);
}
