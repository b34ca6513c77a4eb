/* Kernels are shared out among modules, which are compiled side by side, once for each architecture. How they
 * are shared out does not depend on the machine, so neither does the artifact. */
#include "codegen/cuda/nvrtc.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/cuda/source.h"
#include "support/parallel.h"
#include "support/text.h"

enum { KERNELS_PER_MODULE = 6, MAX_MODULES = 64 };
enum { NVRTC_SUCCESS = 0, NVRTC_OUT_OF_MEMORY = 1, NVRTC_INVALID_OPTION = 5 };

typedef struct NvrtcProgram NvrtcProgram;

/* The two calls that get one of a program's texts or images. */
typedef struct {
    int (*size)(NvrtcProgram *, size_t *);
    int (*copy)(NvrtcProgram *, char *);
} Getter;

typedef struct {
    int major, minor;
    int (*create)(NvrtcProgram **, const char *source, const char *name, int header_count,
                  const char *const *headers, const char *const *header_names);
    int (*compile)(NvrtcProgram *, int option_count, const char *const *options);
    int (*destroy)(NvrtcProgram **);
    const char *(*describe)(int status);
    Getter log, cubin, ptx;
} Nvrtc;

/* Loading. NVRTC is never unloaded: it keeps state for each thread. */

static void *open_in(const char *folder)
{
    static const char *const names[] = {"libnvrtc.so.13", "libnvrtc.so.12"};
    void *library = NULL;
    for (int i = 0; !library && i < LENGTH(names); i++)
        library = dlopen(format("%s%s", folder, names[i]), RTLD_NOW);
    return library;
}

static void *open_nvrtc(void)
{
    const char *path = getenv("NNC_NVRTC"), *home = getenv("CUDA_HOME");
    bool named = path && *path;
    void *library = named ? dlopen(path, RTLD_NOW) : open_in("");
    if (!library && !named && home && *home)
        library = open_in(format("%s/lib64/", home));
    if (!library && !named)
        library = open_in("/usr/local/cuda/lib64/");
    if (!library)
        fail("--target cuda needs NVIDIA's NVRTC library, version 12 or 13, and %s. Install the CUDA "
             "toolkit, or `pip install nvidia-cuda-nvrtc` and set NNC_NVRTC to the path of its "
             "libnvrtc.so.13",
             named ? format("NNC_NVRTC names none (%s)", printable(dlerror())) : "none was found");
    return library;
}

static void *function_of(void *library, const char *name)
{
    void *function = dlsym(library, name);
    if (!function)
        fail("the library that was loaded as NVRTC has no %s: it must be of CUDA 12 or later", name);
    return function;
}

static Getter getter_of(void *library, const char *what)
{
    Getter getter = {function_of(library, format("nvrtcGet%sSize", what))};
    getter.copy = function_of(library, format("nvrtcGet%s", what));
    return getter;
}

/* NVRTC opens a second library by its name alone, which fails where the loader does not look, as in a Python
 * package. It lies beside the first. */
static void load_builtins(const Nvrtc *nvrtc)
{
    Dl_info found;
    const char *slash = dladdr(nvrtc->compile, &found) ? strrchr(found.dli_fname, '/') : NULL;
    if (slash)
        dlopen(format("%.*s/libnvrtc-builtins.so.%d.%d", (int)(slash - found.dli_fname), found.dli_fname,
                      nvrtc->major, nvrtc->minor),
               RTLD_NOW);
}

static Nvrtc load_nvrtc(void)
{
    void *library = open_nvrtc();
    int (*version)(int *major, int *minor) = function_of(library, "nvrtcVersion");
    Nvrtc nvrtc = {0};
    version(&nvrtc.major, &nvrtc.minor);
    nvrtc.create = function_of(library, "nvrtcCreateProgram");
    nvrtc.compile = function_of(library, "nvrtcCompileProgram");
    nvrtc.destroy = function_of(library, "nvrtcDestroyProgram");
    nvrtc.describe = function_of(library, "nvrtcGetErrorString");
    nvrtc.log = getter_of(library, "ProgramLog");
    nvrtc.cubin = getter_of(library, "CUBIN");
    nvrtc.ptx = getter_of(library, "PTX");
    load_builtins(&nvrtc);
    return nvrtc;
}

/* Compiling. Jobs run on any thread, so they must not use the session. */

typedef struct {
    char *bytes; /* from malloc */
    size_t size;
} Output;

typedef struct {
    const Nvrtc *nvrtc;
    const char *source, *architecture_option;
    int module, architecture;
    bool wants_ptx;
    int status;
    Output log, cubin, ptx;
} Job;

static int get(Getter getter, NvrtcProgram *program, Output *output)
{
    int status = getter.size(program, &output->size);
    if (status != NVRTC_SUCCESS)
        return status;
    output->bytes = calloc(output->size + 1, 1);
    return output->bytes ? getter.copy(program, output->bytes) : NVRTC_OUT_OF_MEMORY;
}

static void run_job(void *jobs, int number)
{
    Job *job = (Job *)jobs + number;
    const Nvrtc *nvrtc = job->nvrtc;
    /* Without contraction a map gives the same numbers as on the CPU. The templates ask for their FMAs. */
    const char *options[] = {job->architecture_option, "--std=c++17", "--fmad=false"};
    NvrtcProgram *program = NULL;
    job->status = nvrtc->create(&program, job->source, "model.cu", 0, NULL, NULL);
    if (job->status != NVRTC_SUCCESS)
        return;
    job->status = nvrtc->compile(program, LENGTH(options), options);
    if (job->status != NVRTC_SUCCESS)
        get(nvrtc->log, program, &job->log);
    else
        job->status = get(nvrtc->cubin, program, &job->cubin);
    if (job->status == NVRTC_SUCCESS && job->wants_ptx)
        job->status = get(nvrtc->ptx, program, &job->ptx);
    nvrtc->destroy(&program);
}

static void release_job(void *argument)
{
    const Job *job = argument;
    free(job->log.bytes);
    free(job->cubin.bytes);
    free(job->ptx.bytes);
}

static void collect_images(const Job *job, CudaCode *code)
{
    if (job->status == NVRTC_INVALID_OPTION)
        fail("NVRTC %d.%d cannot compile for sm_%d: choose another --arch, or install another version",
             job->nvrtc->major, job->nvrtc->minor, job->architecture);
    if (job->status != NVRTC_SUCCESS)
        fail("NVRTC failed with %s:\n%.2000s", job->nvrtc->describe(job->status),
             job->log.bytes ? job->log.bytes : "");
    PUSH(code->images,
         (CudaImage){job->module, job->architecture, false, blob_view(job->cubin.bytes, job->cubin.size)});
    if (job->wants_ptx)
        PUSH(code->images,
             (CudaImage){job->module, job->architecture, true, blob_view(job->ptx.bytes, job->ptx.size)});
}

static void list_kernels(const Program *program, int modules, CudaCode *code)
{
    EACH (kernel, program->kernels)
        PUSH(code->kernels,
             (CudaEntry){kernel_name(program, kernel_at), kernel_at % modules, kernel->device->threads,
                         kernel->device->shared_bytes, kernel->buffers.count + kernel->symbols.count,
                         kernel->device->is_check});
}

static int version_of(const Nvrtc *nvrtc)
{
    return 1000 * nvrtc->major + 10 * nvrtc->minor;
}

int nvrtc_version(void)
{
    Nvrtc nvrtc = load_nvrtc();
    return version_of(&nvrtc);
}

CudaCode compile_cuda(const Program *program, const CudaTarget *target)
{
    Nvrtc nvrtc = load_nvrtc();
    int count = 0;
    CudaCode code = {.version = version_of(&nvrtc)};
    int modules = (program->kernels.count + KERNELS_PER_MODULE - 1) / KERNELS_PER_MODULE;
    modules = modules < MAX_MODULES ? modules : MAX_MODULES;
    Job *jobs = NEW_ARRAY(Job, modules * target->architectures.count);
    for (int module = 0; module < modules; module++) {
        const char *source = cuda_source(program, module, modules);
        /* The oldest architecture's PTX runs on every later one. */
        EACH (architecture, target->architectures) {
            jobs[count] = (Job){&nvrtc,
                                source,
                                format("--gpu-architecture=sm_%d", (int)architecture),
                                module,
                                (int)architecture,
                                .wants_ptx = architecture_at == 0};
            defer(release_job, &jobs[count++]);
        }
    }
    run_in_parallel(run_job, jobs, count);
    for (int i = 0; i < count; i++)
        collect_images(&jobs[i], &code);
    if (modules)
        list_kernels(program, modules, &code);
    return code;
}
