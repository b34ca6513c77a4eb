#include "runtime/cuda/gpu.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/buffer.h"
#include "runtime/cuda/memory.h"

enum {
    PLAIN_SHARED_BYTES = 48 << 10, /* a kernel must ask for more */
    MAJOR_VERSION = 1000,          /* 12080 is CUDA 12.8 */
    OVERLAP_VERSION = 12030,       /* the first driver whose graphs let kernels overlap */
    OVERLAP_ARCHITECTURE = 90      /* the first whose images wait for their turn */
};

static nnc_status find_device(Gpu *gpu, int64_t number)
{
    const Driver *driver = &gpu->driver;
    int count, major, minor;
    TRY(CUDA(driver, cuDriverGetVersion, &gpu->driver_version));
    TRY(CUDA(driver, cuDeviceGetCount, &count));
    if (count == 0)
        return nnc_driver_status(driver, CUDA_NO_DEVICE, "cuDeviceGetCount");
    if (number < 0 || number >= count)
        return FAILURE(DEVICE, "there is no GPU %" PRId64 ": the driver finds %d, and numbers them from 0",
                       number, count);
    gpu->number = (int)number;
    TRY(CUDA(driver, cuDeviceGet, &gpu->device, gpu->number));
    TRY(CUDA(driver, cuDeviceGetName, gpu->name, sizeof gpu->name - 1, gpu->device));
    TRY(CUDA(driver, cuDeviceGetAttribute, &major, CUDA_DEVICE_MAJOR, gpu->device));
    TRY(CUDA(driver, cuDeviceGetAttribute, &minor, CUDA_DEVICE_MINOR, gpu->device));
    gpu->architecture = major * 10 + minor;
    TRY(CUDA(driver, cuDeviceGetAttribute, &gpu->max_blocks, CUDA_DEVICE_MAX_BLOCKS, gpu->device));
    return CUDA(driver, cuDeviceGetAttribute, &gpu->max_shared_bytes, CUDA_DEVICE_MAX_SHARED_BYTES,
                gpu->device);
}

static bool is_overlap_available(const Gpu *gpu)
{
    const char *wanted = getenv("NNC_CUDA_OVERLAP");
    if (wanted && strcmp(wanted, "0") == 0)
        return false;
    return gpu->driver_version >= OVERLAP_VERSION && gpu->driver.cuGraphAddDependencies_v2;
}

/* Kernels. */

typedef const nnc_abi_cuda_image CudaImage;

static bool fits_device(const Gpu *gpu, CudaImage *image)
{
    return image->architecture <= gpu->architecture &&
           (image->is_ptx || image->architecture / 10 == gpu->architecture / 10);
}

/* A cubin needs no compiling, and a later architecture can do more. */
static bool is_better(CudaImage *image, CudaImage *other)
{
    return !image->is_ptx != !other->is_ptx ? !image->is_ptx : image->architecture > other->architecture;
}

static void choose_images(const Gpu *gpu, CudaImage **chosen)
{
    CudaImage *images = items_of(gpu->descriptor, gpu->descriptor->cuda_images);
    for (uint32_t i = 0; i < gpu->descriptor->cuda_images.count; i++) {
        CudaImage **best = &chosen[images[i].module];
        if (fits_device(gpu, &images[i]) && (!*best || is_better(&images[i], *best)))
            *best = &images[i];
    }
}

static const char *kind_of(CudaImage *image)
{
    return image->is_ptx ? "compute" : "sm";
}

static nnc_status wrong_architecture(const Gpu *gpu, int module)
{
    CudaImage *images = items_of(gpu->descriptor, gpu->descriptor->cuda_images);
    nnc_set_error("GPU %d (%s) is sm_%d, but the artifact has code only for", gpu->number, gpu->name,
                  gpu->architecture);
    int listed = 0;
    for (uint32_t i = 0; i < gpu->descriptor->cuda_images.count; i++)
        if (images[i].module == module)
            nnc_set_error("%s%s %s_%d", nnc_last_error(), listed++ ? "," : "", kind_of(&images[i]),
                          images[i].architecture);
    if (!listed)
        return DAMAGED("a kernel has no code");
    return FAILURE(DEVICE, "%s: compile it with --arch sm_%d", nnc_last_error(), gpu->architecture);
}

/* A cubin runs on any driver of its compiler's major version, but a driver reads no PTX later than itself. */
static nnc_status check_version(const Gpu *gpu, CudaImage *image)
{
    int version = gpu->driver_version;
    int64_t compiler = gpu->descriptor->cuda_version, major = compiler / MAJOR_VERSION * MAJOR_VERSION;
    int64_t needed = image->is_ptx ? compiler : major;
    if (version >= needed)
        return NNC_OK;
    nnc_set_error("the NVIDIA driver is too old: it supports CUDA %d.%d, and the artifact's %s %" PRId64
                  ".%" PRId64 ". Upgrade the driver, or compile the model with",
                  version / MAJOR_VERSION, version % MAJOR_VERSION / 10,
                  image->is_ptx ? "PTX needs" : "kernels need", needed / MAJOR_VERSION,
                  needed % MAJOR_VERSION / 10);
    if (version >= major)
        return FAILURE(DEVICE, "%s --arch sm_%d", nnc_last_error(), gpu->architecture);
    return FAILURE(DEVICE, "%s an earlier NVRTC", nnc_last_error());
}

static nnc_status load_module(Gpu *gpu, int module, CudaImage *image)
{
    if (!image)
        return wrong_architecture(gpu, module);
    TRY(check_version(gpu, image));
    snprintf(gpu->code, sizeof gpu->code, "%s_%d", kind_of(image), image->architecture);
    if (image->architecture < OVERLAP_ARCHITECTURE) /* even as PTX on a later GPU */
        gpu->may_overlap = false;
    CudaModule loaded;
    TRY(CUDA(&gpu->driver, cuModuleLoadData, &loaded, items_of(gpu->descriptor, image->bytes)));
    gpu->modules[module] = loaded;
    return NNC_OK;
}

static nnc_status load_kernel(Gpu *gpu, uint32_t index, CudaImage **chosen)
{
    const nnc_abi_cuda_kernel *kernel = &gpu->kernels[index];
    if (!gpu->modules[kernel->module])
        TRY(load_module(gpu, kernel->module, chosen[kernel->module]));
    TRY(CUDA(&gpu->driver, cuModuleGetFunction, &gpu->functions[index], gpu->modules[kernel->module],
             text_of(gpu->descriptor, kernel->name)));
    if (kernel->shared_bytes <= PLAIN_SHARED_BYTES)
        return NNC_OK;
    if (kernel->shared_bytes > gpu->max_shared_bytes)
        return FAILURE(DEVICE,
                       "a kernel needs %d bytes of shared memory, but GPU %d (%s) has %d: compile the model "
                       "with --arch sm_%d",
                       kernel->shared_bytes, gpu->number, gpu->name, gpu->max_shared_bytes,
                       gpu->architecture);
    return CUDA(&gpu->driver, cuFuncSetAttribute, gpu->functions[index], CUDA_FUNCTION_MAX_SHARED_BYTES,
                kernel->shared_bytes);
}

static nnc_status load_kernels(Gpu *gpu)
{
    size_t most_modules = gpu->descriptor->cuda_images.count, kernels = gpu->descriptor->cuda_kernels.count;
    /* One spare element each, so that NULL always means failure. */
    CudaImage **chosen = calloc(most_modules + 1, sizeof *chosen);
    gpu->modules = calloc(most_modules + 1, sizeof *gpu->modules);
    gpu->functions = calloc(kernels + 1, sizeof *gpu->functions);
    nnc_status status = chosen && gpu->modules && gpu->functions ? NNC_OK : OUT_OF_MEMORY();
    if (status == NNC_OK)
        choose_images(gpu, chosen);
    for (uint32_t i = 0; i < kernels && status == NNC_OK; i++)
        status = load_kernel(gpu, i, chosen);
    free((void *)chosen);
    return status;
}

/* The whole. */

static nnc_status upload_weights(Gpu *gpu, const void *weights)
{
    const Driver *driver = &gpu->driver;
    int64_t bytes = gpu->descriptor->weights_bytes, end = nnc_aligned_size(bytes);
    void *data;
    TRY(nnc_gpu_allocate(gpu, end + NNC_ABI_WEIGHT_PADDING, &data));
    gpu->weights = data;
    gpu->nothing = gpu->weights + end;
    CudaAddress start = address_of_pointer(data);
    if (bytes > 0)
        TRY(CUDA(driver, cuMemcpyHtoDAsync_v2, start, weights, (size_t)bytes, NULL));
    TRY(CUDA(driver, cuMemsetD8Async, start + (size_t)bytes, 0,
             (size_t)(end + NNC_ABI_WEIGHT_PADDING - bytes), NULL));
    return CUDA(driver, cuStreamSynchronize, NULL);
}

nnc_status nnc_gpu_load(const nnc_abi_descriptor *descriptor, const void *weights, int64_t number,
                        Gpu **loaded)
{
    Gpu *gpu = *loaded = calloc(1, sizeof *gpu);
    if (!gpu)
        return OUT_OF_MEMORY();
    gpu->descriptor = descriptor;
    gpu->kernels = items_of(descriptor, descriptor->cuda_kernels);
    TRY(nnc_driver_open(&gpu->driver));
    TRY(find_device(gpu, number));
    gpu->may_overlap = is_overlap_available(gpu);
    CudaContext context;
    TRY(CUDA(&gpu->driver, cuDevicePrimaryCtxRetain, &context, gpu->device));
    gpu->context = context;
    TRY(CUDA(&gpu->driver, cuCtxPushCurrent_v2, context));
    nnc_status status = load_kernels(gpu);
    if (status == NNC_OK)
        status = upload_weights(gpu, weights);
    leave_gpu(gpu);
    return status;
}

void nnc_gpu_free(Gpu *gpu)
{
    if (!gpu)
        return;
    if (gpu->context && enter_gpu(gpu) == CUDA_OK) {
        for (uint32_t i = 0; gpu->modules && i < gpu->descriptor->cuda_images.count; i++)
            if (gpu->modules[i])
                gpu->driver.cuModuleUnload(gpu->modules[i]);
        nnc_gpu_release(gpu, gpu->weights);
        leave_gpu(gpu);
    }
    if (gpu->context)
        gpu->driver.cuDevicePrimaryCtxRelease_v2(gpu->device);
    free((void *)gpu->modules);
    free((void *)gpu->functions);
    free(gpu);
}
