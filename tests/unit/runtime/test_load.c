/* Loading: what a model tells of itself, and every way in which a file can be unfit. */
#include <stdlib.h>
#include <xxhash.h>

#include "runtime/descriptor.h"
#include "support/blob.h"
#include "support/file.h"
#include "tests/unit/runtime/fixture.h"

/* A copy of an artifact's bytes, to damage. */
typedef struct {
    char *bytes;
    size_t size;
    nnc_abi_descriptor *descriptor; /* aligned, and written back by `seal` */
    size_t descriptor_at, code_at;
} Copy;

static size_t position_of(const Copy *copy, const void *part, size_t size)
{
    const char *found = memmem(copy->bytes, copy->size, part, size);
    if (!found)
        fail("the artifact lacks one of its own parts");
    return (size_t)(found - copy->bytes);
}

static Copy copy_of(const char *path)
{
    Blob *file = blob_map(path);
    Copy copy = {duplicate(file->data, file->size, 1), file->size};
    Image image;
    if (nnc_image_open(path, &image) != NNC_OK)
        fail("%s", nnc_last_error());
    copy.descriptor = duplicate(image.descriptor, image.descriptor_bytes, 1);
    int64_t code_bytes = copy.descriptor->code_end - copy.descriptor->code;
    void *code = allocate((size_t)code_bytes, 1);
    CU_ASSERT_EQUAL(nnc_image_read(&image, copy.descriptor->code, code_bytes, code), NNC_OK);
    nnc_image_close(&image);
    copy.descriptor_at = position_of(&copy, copy.descriptor, copy.descriptor->size);
    copy.code_at = position_of(&copy, code, (size_t)code_bytes);
    return copy;
}

/* Writes the edited descriptor back with a right checksum, as a faulty or a later compiler would. */
static const Copy *seal(Copy *copy)
{
    nnc_abi_descriptor *descriptor = copy->descriptor;
    size_t skipped = offsetof(nnc_abi_descriptor, weights_hash);
    descriptor->checksum =
        XXH3_64bits_withSeed(copy->bytes + copy->code_at, (size_t)(descriptor->code_end - descriptor->code),
                             XXH3_64bits((char *)descriptor + skipped, descriptor->size - skipped));
    memcpy(copy->bytes + copy->descriptor_at, descriptor, descriptor->size);
    return copy;
}

static void *first_item(const Copy *copy, nnc_abi_list list)
{
    return (char *)copy->descriptor + list.offset;
}

static nnc_status try_path(const char *path)
{
    nnc_model *model = (nnc_model *)path;
    nnc_status status = nnc_model_load(path, NULL, &model);
    CU_ASSERT_EQUAL(model != NULL, status == NNC_OK);
    nnc_model_free(model);
    return status;
}

static nnc_status try_copy(const Copy *copy)
{
    const char *path = temporary_file(NULL);
    write_file(path, copy->bytes, copy->size);
    return try_path(path);
}

TEST(a_model_describes_itself)
{
    const nnc_model *model = load_model(compile_layers(9, 1));
    const nnc_info *info = nnc_model_info(model);
    CU_ASSERT_FATAL(nnc_model_input_count(model) == 2 && nnc_model_output_count(model) == 2);
    CU_ASSERT(!nnc_model_input(model, 2) && !nnc_model_output(model, 2));
    const nnc_port *z = nnc_model_input(model, 1);
    CU_ASSERT_STRING_EQUAL(z->name, "z");
    CU_ASSERT(z->dtype == NNC_FLOAT32 && z->rank == 2 && z->max_bytes == sizeof(float[9][WIDTH]));
    CU_ASSERT(z->axes[0].size == NNC_UNKNOWN && z->axes[0].dimension == info->dimensions);
    CU_ASSERT_STRING_EQUAL(z->axes[0].name, "rows");
    CU_ASSERT(z->axes[1].size == WIDTH && !z->axes[1].dimension);
    CU_ASSERT_STRING_EQUAL(nnc_model_output(model, 1)->name, "sums");
    CU_ASSERT_FATAL(info->dimension_count == 1 && info->metadata_count == 1 && info->constant_count == 1);
    CU_ASSERT(info->dimensions->min == 0 && info->dimensions->max == 9 && info->dimensions->likely == 4);
    CU_ASSERT_STRING_EQUAL(info->metadata->value, "nobody");
    CU_ASSERT_STRING_EQUAL(info->constants[0], "w");
    CU_ASSERT(info->build_count > 0 && info->kernel_count > 0 && *info->cpu);
    CU_ASSERT(info->weights_bytes >= (int64_t)sizeof(float[WIDTH][WIDTH]));
    CU_ASSERT_EQUAL(nnc_model_input(load_model(compile_lookup()), 0)->index_limit, TABLE_ROWS);
}

TEST(other_files_are_named_for_what_they_are)
{
    ASSERT_FAILS(try_path(NNC_TESTS_FOLDER "/absent.so"), NNC_ERROR_ARTIFACT, "absent.so: No such file");
    ASSERT_FAILS(try_path(NNC_TESTS_FOLDER), NNC_ERROR_ARTIFACT, "a folder");
    ASSERT_FAILS(try_path("/proc/self/exe"), NNC_ERROR_ARTIFACT, "not an artifact");
    ASSERT_FAILS(try_copy(&(Copy){"", 0}), NNC_ERROR_ARTIFACT, "empty");
    ASSERT_FAILS(try_copy(&(Copy){"hello", 5}), NNC_ERROR_ARTIFACT, "not an artifact");
    ASSERT_FAILS(try_copy(&(Copy){"\x08\x08\x12\x07pytorch", 11}), NNC_ERROR_ARTIFACT, "ONNX");
    ASSERT_FAILS(try_path(NULL), NNC_ERROR_ARGUMENT, "needs a path");
}

TEST(a_file_cut_anywhere_is_refused)
{
    Copy copy = copy_of(compile_layers(0, 1));
    for (copy.size--; copy.size >= SELFMAG; copy.size -= copy.size / 8 + 1)
        ASSERT_FAILS(try_copy(&copy), NNC_ERROR_ARTIFACT, "cut short");
}

TEST(a_flipped_bit_in_the_descriptor_or_code_is_noticed)
{
    Copy copy = copy_of(compile_layers(0, 1));
    uint64_t seed = 1;
    for (int trial = 0; trial < 400; trial++) {
        int64_t size = trial % 2 ? copy.descriptor->size : copy.descriptor->code_end - copy.descriptor->code;
        char *byte = copy.bytes + (trial % 2 ? copy.descriptor_at : copy.code_at);
        byte += random_between(&seed, 0, size - 1);
        *byte ^= 1 << trial / 2 % 8;
        CU_ASSERT_EQUAL(try_copy(&copy), NNC_ERROR_ARTIFACT);
        *byte ^= 1 << trial / 2 % 8;
    }
    CU_ASSERT_EQUAL(try_copy(&copy), NNC_OK);
}

TEST(damaged_headers_never_crash_the_loader)
{
    Copy copy = copy_of(compile_layers(0, 1));
    const Elf64_Ehdr *header = (Elf64_Ehdr *)copy.bytes;
    size_t end = header->e_phoff + header->e_phnum * sizeof(Elf64_Phdr);
    int refused = 0;
    for (size_t i = 0; i < end; i++) {
        copy.bytes[i] ^= (char)0xa5;
        refused += try_copy(&copy) != NNC_OK;
        copy.bytes[i] ^= (char)0xa5;
    }
    CU_ASSERT(refused > 50);
}

TEST(a_descriptor_that_points_outside_itself_is_refused)
{
    const char *path = compile_layers(0, 1);
    for (int fault = 0; fault < 8; fault++) {
        Copy copy = copy_of(path);
        nnc_abi_descriptor *descriptor = copy.descriptor;
        nnc_abi_port *input = first_item(&copy, descriptor->inputs);
        CU_ASSERT_EQUAL(try_copy(seal(&copy)), NNC_OK);
        switch (fault) {
        case 0: descriptor->outputs.count = UINT32_MAX; break;
        case 1: descriptor->symbols.offset += 4; break;
        case 2: descriptor->frame_slots = 0; break;
        case 3: descriptor->weights_bytes += 1 << 20; break;
        case 4: input->name = descriptor->size; break;
        case 5: input->dtype = 8; break;
        case 6: ((nnc_abi_axis *)first_item(&copy, input->axes))->symbol = 1; break;
        case 7: ((nnc_abi_path *)first_item(&copy, descriptor->paths))->entry = descriptor->code_end; break;
        }
        ASSERT_FAILS(try_copy(seal(&copy)), NNC_ERROR_ARTIFACT, "damaged");
    }
}

TEST(states_that_do_not_match_their_ports_are_refused)
{
    const char *path = compile_recorder(0);
    for (int fault = 0; fault < 6; fault++) {
        Copy copy = copy_of(path);
        nnc_abi_descriptor *descriptor = copy.descriptor;
        nnc_abi_port *outputs = first_item(&copy, descriptor->outputs);
        switch (fault) {
        case 0: descriptor->states.count = 4; break;
        case 1: ((nnc_abi_state *)first_item(&copy, descriptor->states))->moved_axis = 2; break;
        case 2: outputs[2].dtype = NNC_INT8; break;
        case 3: outputs[1].axes.count = 1; break;
        case 4: ((nnc_abi_symbol *)first_item(&copy, descriptor->symbols))->start = 2; break;
        case 5:
            ((nnc_abi_symbol *)first_item(&copy, descriptor->symbols))->addends = descriptor->symbols;
            break;
        }
        ASSERT_FAILS(try_copy(seal(&copy)), NNC_ERROR_ARTIFACT, "damaged");
    }
}

/* Takes the place of two outputs. */
typedef struct {
    nnc_abi_cuda_image image;
    _Alignas(8) nnc_abi_cuda_kernel kernel;
    _Alignas(8) char text[4];
} CudaLists;

static CudaLists *add_cuda_lists(const Copy *copy)
{
    nnc_abi_descriptor *descriptor = copy->descriptor;
    uint32_t start = descriptor->outputs.offset;
    CudaLists *lists = first_item(copy, descriptor->outputs);
    *lists = (CudaLists){{0, 80, true, {start + offsetof(CudaLists, text), 4}}, {.threads = 32}, "ptx"};
    descriptor->outputs.count = 0;
    descriptor->cuda_version = 13000;
    descriptor->cuda_images = (nnc_abi_list){start, 1};
    descriptor->cuda_kernels = (nnc_abi_list){start + offsetof(CudaLists, kernel), 1};
    return lists;
}

TEST(cuda_lists_are_checked_before_a_driver_is_sought)
{
    const char *path = compile_layers(0, 1);
    Copy sound = copy_of(path);
    add_cuda_lists(&sound);
    CU_ASSERT_EQUAL(try_copy(seal(&sound)), NNC_ERROR_DEVICE);
    for (int fault = 0; fault < 11; fault++) {
        Copy copy = copy_of(path);
        CudaLists *lists = add_cuda_lists(&copy);
        switch (fault) {
        case 0: copy.descriptor->cuda_version = 0; break;
        case 1: copy.descriptor->cuda_kernels.count = UINT32_MAX; break;
        case 2: lists->image.module = -1; break;
        case 3: lists->image.bytes.count = UINT32_MAX; break;
        case 4: lists->image.bytes.count = 0; break;
        case 5: lists->text[3] = 'x'; break;
        case 6: lists->kernel.name = copy.descriptor->size; break;
        case 7: lists->kernel.module = 1; break;
        case 8: lists->kernel.threads = 0; break;
        case 9: lists->kernel.shared_bytes = -1; break;
        case 10: lists->kernel.arguments = NNC_ABI_CUDA_ARGUMENTS + 1; break;
        }
        ASSERT_FAILS(try_copy(seal(&copy)), NNC_ERROR_ARTIFACT, "inconsistent");
    }
}

TEST(what_is_too_new_or_for_another_machine_says_so)
{
    const char *path = compile_layers(0, 1);
    Copy newer = copy_of(path), demanding = copy_of(path), foreign = copy_of(path);
    newer.descriptor->format = NNC_ABI_FORMAT + 1;
    ASSERT_FAILS(try_copy(seal(&newer)), NNC_ERROR_ARTIFACT, "newer than this runtime");
    ((nnc_abi_path *)first_item(&demanding, demanding.descriptor->paths))->features |= UINT64_C(1) << 63;
    ASSERT_FAILS(try_copy(seal(&demanding)), NNC_ERROR_DEVICE, "which this processor lacks");
    ((Elf64_Ehdr *)foreign.bytes)->e_machine = EM_RISCV;
    ASSERT_FAILS(try_copy(&foreign), NNC_ERROR_DEVICE, "another kind of processor");
}

TEST(the_environment_can_force_a_path)
{
    const char *path = compile_layers(0, 1), *name = nnc_model_info(load_model(path))->cpu;
    setenv("NNC_CPU", name, true);
    CU_ASSERT_EQUAL(try_path(path), NNC_OK);
    setenv("NNC_CPU", "z80", true);
    ASSERT_FAILS(try_path(path), NNC_ERROR_DEVICE, name);
    unsetenv("NNC_CPU");
}

TEST(replacing_a_file_leaves_its_loaded_model_alone)
{
    const char *path = compile_layers(0, 1);
    nnc_context *earlier = open_context(load_model(path), (nnc_context_options){0});
    replace_file(compile_layers(0, 2), path);
    nnc_context *later = open_context(load_model(path), (nnc_context_options){0});
    Call call = layers_call(3, 1);
    CU_ASSERT(run_layers(earlier, &call) == NNC_OK && layers_are_right(&call, 1));
    CU_ASSERT(run_layers(later, &call) == NNC_OK && layers_are_right(&call, 2));
}
