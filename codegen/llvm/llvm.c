/* Modules are built on the session's thread, then optimised and compiled side by side. How kernels are shared
 * out among modules does not depend on the machine, so neither does the artifact. */
#include "codegen/llvm/llvm.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/Target.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "codegen/llvm/emitter.h"
#include "support/parallel.h"
#include "support/text.h"

#define ENTRY "nnc_entry"

/* Kernels arrive vectorised and unrolled, so little is left for LLVM but hoisting and instruction
 * selection. */
#define PASSES                                                                                               \
    "function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(licm),early-cse)"

enum { KERNELS_PER_MODULE = 4, MAX_MODULES = 64, HOST_STATEMENTS_PER_MODULE = 1024 };

typedef struct {
    Module m;
    LLVMTargetMachineRef machine;
    enum { TO_OBJECT, TO_ASSEMBLY, TO_IR } goal;
    LLVMMemoryBufferRef output;
    char *error;
} Job;

typedef struct {
    LIST(Job *) jobs;
    int next; /* the first that has not run */
} Queue;

static void release_module(Job *job)
{
    if (!job->m.context)
        return;
    LLVMDisposeBuilder(job->m.builder);
    LLVMDisposeModule(job->m.module);
    LLVMContextDispose(job->m.context);
    LLVMDisposeTargetMachine(job->machine);
    job->m.context = NULL;
}

static void release_job(void *argument)
{
    Job *job = argument;
    release_module(job);
    if (job->output)
        LLVMDisposeMemoryBuffer(job->output);
    LLVMDisposeMessage(job->error);
}

static void initialise_llvm(void)
{
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
}

static Job *new_job(const Program *program, const LlvmOptions *options, LLVMCodeGenOptLevel effort)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise_llvm);
    const Cpu *cpu = options->cpu;
    Job *job = NEW(Job);
    defer(release_job, job);
    LLVMTargetRef target;
    if (LLVMGetTargetFromTriple(cpu->triple, &target, &job->error))
        fail("this LLVM cannot generate code for %s: %s", cpu->triple, job->error);
    job->machine = LLVMCreateTargetMachine(target, cpu->triple, cpu->baseline, "", effort, LLVMRelocPIC,
                                           LLVMCodeModelSmall);
    LLVMContextRef context = LLVMContextCreate();
    job->m = (Module){context,
                      LLVMModuleCreateWithNameInContext("nnc", context),
                      LLVMCreateBuilderInContext(context),
                      LLVMInt64TypeInContext(context),
                      LLVMPointerTypeInContext(context, 0),
                      program,
                      options};
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(job->machine);
    LLVMSetModuleDataLayout(job->m.module, layout);
    LLVMDisposeTargetData(layout);
    LLVMSetTarget(job->m.module, cpu->triple);
    return job;
}

static Frame first_frame(const Program *program)
{
    Frame frame = {0};
    EACH (symbol, program->manifest.symbols)
        frame_slot(&frame, symbol);
    return frame;
}

/* Returns whether it succeeded. This may run on any thread, so it must not use the session. */
static bool optimise(Job *job)
{
    if (LLVMVerifyModule(job->m.module, LLVMReturnStatusAction, &job->error))
        return false;
    LLVMDisposeMessage(job->error);
    job->error = NULL;
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(job->m.module, PASSES, job->machine, options);
    LLVMDisposePassBuilderOptions(options);
    if (error) {
        char *message = LLVMGetErrorMessage(error);
        job->error = LLVMCreateMessage(message);
        LLVMDisposeErrorMessage(message);
    }
    return !error;
}

static void run_job(Job *job)
{
    if (!optimise(job))
        return;
    if (job->goal == TO_IR) {
        char *text = LLVMPrintModuleToString(job->m.module);
        job->output = text ? LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "") : NULL;
        LLVMDisposeMessage(text);
    } else {
        LLVMCodeGenFileType type = job->goal == TO_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
        LLVMTargetMachineEmitToMemoryBuffer(job->machine, job->m.module, type, &job->error, &job->output);
    }
    release_module(job);
}

static Blob *output_of(const Job *job)
{
    if (!job->output && !job->error) /* LLVM could not even copy its text */
        fail("out of memory");
    if (!job->output)
        fail("internal error: LLVM rejected the generated code: %s", job->error);
    return blob_view(LLVMGetBufferStart(job->output), LLVMGetBufferSize(job->output));
}

static void run_waiting_job(void *argument, int number)
{
    const Queue *queue = argument;
    run_job(queue->jobs.at[queue->next + number]);
}

static void run_queue(Queue *queue)
{
    run_in_parallel(run_waiting_job, queue, queue->jobs.count - queue->next);
    queue->next = queue->jobs.count;
}

/* A module takes far more memory than its object, so only a few wait at a time. */
static void submit(Queue *queue, Job *job)
{
    PUSH(queue->jobs, job);
    if (queue->jobs.count - queue->next >= MAX_PARALLEL_JOBS)
        run_queue(queue);
}

static Block host_part(Block host, int start)
{
    host.at += start;
    host.count =
        host.count - start < HOST_STATEMENTS_PER_MODULE ? host.count - start : HOST_STATEMENTS_PER_MODULE;
    return host;
}

static const char *tagged(const Program *program, const char *symbol)
{
    return format("%s%s", symbol, program->tag ? program->tag : "");
}

/* The entry point has the first statements of the host program, then calls the modules with the rest. */
static void submit_host(Queue *queue, Program *program, const LlvmOptions *options)
{
    Frame frame = first_frame(program);
    Strings parts = {0};
    Block host = program->host;
    for (int start = HOST_STATEMENTS_PER_MODULE; start < host.count; start += HOST_STATEMENTS_PER_MODULE) {
        const char *name = tagged(program, format("host_%d", start));
        Job *job = new_job(program, options, LLVMCodeGenLevelNone);
        define_host(&job->m, &frame, name, host_part(host, start), (Strings){0});
        submit(queue, job);
        PUSH(parts, name);
    }
    Job *job = new_job(program, options, LLVMCodeGenLevelNone);
    define_host(&job->m, &frame, tagged(program, ENTRY), host_part(host, 0), parts);
    submit(queue, job);
    if (frame.count > program->manifest.frame_slots)
        program->manifest.frame_slots = frame.count;
    program->slots = frame.slots;
}

static int own_kernels(const Program *program)
{
    return program->kernels.count && program->kernels.at[0]->device ? 0 : program->kernels.count;
}

CodePath compile_program(Program *program, const LlvmOptions *options)
{
    Queue queue = {0};
    submit_host(&queue, program, options);
    int modules = (own_kernels(program) + KERNELS_PER_MODULE - 1) / KERNELS_PER_MODULE;
    modules = modules < MAX_MODULES ? modules : MAX_MODULES;
    for (int i = 0; i < modules; i++) {
        Job *job = new_job(program, options, LLVMCodeGenLevelDefault);
        for (int number = i; number < program->kernels.count; number += modules)
            define_kernel(&job->m, number);
        submit(&queue, job);
    }
    run_queue(&queue);
    CodePath path = {.name = options->cpu->name,
                     .entry = tagged(program, ENTRY),
                     .features = options->cpu->features,
                     .sites = program->site_names};
    EACH (job, queue.jobs)
        PUSH(path.objects, output_of(job));
    return path;
}

Blob *compile_kernel(const Program *program, const LlvmOptions *options)
{
    Job *job = new_job(program, options, LLVMCodeGenLevelDefault);
    define_kernel(&job->m, 0);
    run_job(job);
    return output_of(job);
}

Blob *list_program(Program *program, const LlvmOptions *options, bool assembly)
{
    Job *job = new_job(program, options, LLVMCodeGenLevelDefault);
    job->goal = assembly ? TO_ASSEMBLY : TO_IR;
    LLVMSetTargetMachineAsmVerbosity(job->machine, true); /* which marks loops and spills */
    for (int number = 0; number < own_kernels(program); number++)
        define_kernel(&job->m, number);
    Frame frame = first_frame(program);
    define_host(&job->m, &frame, ENTRY, program->host, (Strings){0});
    run_job(job);
    return output_of(job);
}

const char *llvm_version(void)
{
    unsigned major, minor, patch;
    LLVMGetVersion(&major, &minor, &patch);
    return format("%u.%u.%u", major, minor, patch);
}
