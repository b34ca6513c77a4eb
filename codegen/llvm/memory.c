/* Reads and writes in LLVM IR. The position's stride across the lanes, and the mask, decide the
 * instruction. */
#include <assert.h>
#include <llvm/Config/llvm-config.h>

#include "codegen/llvm/emitter.h"
#include "ir/index.h"
#include "runtime/abi.h"

static LLVMTypeRef memory_type(const Emitter *em, const Expr *read, int lanes)
{
    return type_of(em, read->dtype == BOOL ? U8 : read->dtype, lanes);
}

static LLVMValueRef aligned(const Expr *read, LLVMValueRef access)
{
    LLVMSetAlignment(access, (unsigned)dtype_bytes(read->dtype));
    return access;
}

LLVMValueRef mask_bits(Emitter *em, int lanes)
{
    if (!em->mask.count)
        return em->mask.bits;
    LLVMTypeRef narrow = type_of(em, I32, 1);
    LLVMValueRef args[] = {em->mask.count, word(em, lanes)};
    LLVMValueRef count = LLVMIsConstant(args[0]) ? args[0] : emit_operation(em, MIN, INDEX, INDEX, args);
    count = splat(em, LLVMBuildTrunc(em->b, count, narrow, ""), lanes);
    return LLVMBuildICmp(em->b, LLVMIntSLT, lane_numbers(narrow, 0, lanes), count, "");
}

/* How many of the first lanes act, or 0 if that is not known or others do. */
static int known_lanes(const Emitter *em, int lanes)
{
    if (em->mask.bits || (em->mask.count && !LLVMIsAConstantInt(em->mask.count)))
        return 0;
    int64_t count = em->mask.count ? LLVMConstIntGetSExtValue(em->mask.count) : lanes;
    return count < lanes ? (int)count : lanes;
}

static LLVMValueRef fetch(Emitter *em, const Expr *read, Expr *position)
{
    LLVMValueRef args[] = {em->call, LLVMBuildIntToPtr(em->b, emit_expr(em, position), em->m->pointer, ""),
                           word(em, dtype_bytes(read->dtype))};
    LLVMValueRef copy = call_service(em, offsetof(nnc_abi_call, fetch), em->m->pointer, args, 3);
    return_unless(em, LLVMBuildIsNotNull(em->b, copy, ""));
    return copy;
}

LLVMValueRef emit_address(Emitter *em, const Expr *read, Expr *position)
{
    if (read->id == DEVICE_SPACE)
        return fetch(em, read, position);
    if (read->id == ADDRESS_SPACE)
        return LLVMBuildIntToPtr(em->b, emit_expr(em, position), em->m->pointer, "");
    LLVMValueRef base = read->id == SCRATCH_BUFFER ? em->scratch
                        : read->id == CALL_BUFFER  ? em->call
                                                   : em->buffers[read->id];
    /* The constant part goes last, where it becomes a displacement and neighbours share the rest. */
    bool displaced = position->op == ADD && is_constant(position->args[1]);
    LLVMValueRef offset = emit_expr(em, displaced ? position->args[0] : position);
    LLVMValueRef address = LLVMBuildGEP2(em->b, memory_type(em, read, 1), base, &offset, 1, "");
    if (!displaced)
        return address;
    offset = emit_expr(em, position->args[1]);
    return LLVMBuildGEP2(em->b, memory_type(em, read, 1), address, &offset, 1, "");
}

/* NULL unless the position is linear in the lane. */
static Expr *lane_stride(const Expr *read)
{
    Expr *position = read->args[0];
    if (ex_replace(position, lane(read->lanes), ex_index(0))->lanes > 1)
        return NULL; /* it varies through a local */
    return index_stride(position, lane(read->lanes));
}

static Expr *lane_position(const Expr *read, int number)
{
    return ex_replace(read->args[0], lane(read->lanes), ex_index(number));
}

static LLVMValueRef lane_address(Emitter *em, const Expr *read, int number)
{
    return emit_address(em, read, lane_position(read, number));
}

/* Calls llvm.masked.load, .store, .gather or .scatter. `stored` is NULL for the loads. */
static LLVMValueRef masked_access(Emitter *em, const Expr *read, bool contiguous, LLVMValueRef stored)
{
    static const char *const names[2][2] = {{"llvm.masked.gather", "llvm.masked.scatter"},
                                            {"llvm.masked.load", "llvm.masked.store"}};
    LLVMValueRef address = contiguous ? lane_address(em, read, 0) : emit_address(em, read, read->args[0]);
    LLVMValueRef bits = mask_bits(em, read->lanes), args[4];
    LLVMTypeRef overloads[] = {memory_type(em, read, read->lanes), LLVMTypeOf(address)};
    int count = 0;
    if (stored)
        args[count++] = stored;
    args[count++] = address;
    if (LLVM_VERSION_MAJOR < 22) /* from then on the alignment is an optional attribute */
        args[count++] = LLVMConstInt(type_of(em, I32, 1), (uint64_t)dtype_bytes(read->dtype), false);
    args[count++] = bits ? bits : LLVMConstAllOnes(type_of(em, BOOL, read->lanes));
    if (!stored)
        args[count++] = LLVMConstNull(overloads[0]);
    return call_intrinsic(em, names[contiguous][stored != NULL], overloads, 2, args, count);
}

static LLVMValueRef load(Emitter *em, const Expr *read, Expr *position, int lanes)
{
    return aligned(read,
                   LLVMBuildLoad2(em->b, memory_type(em, read, lanes), emit_address(em, read, position), ""));
}

/* Where the lanes lie, if that is a fixed distance from the first, as in a stride or a shuffle of
 * channels. */
typedef struct {
    Expr *first;
    int64_t offsets[MAX_LANES], highest;
    int count;
} Pattern;

static bool find_pattern(const Expr *read, int acting, Pattern *pattern)
{
    *pattern = (Pattern){lane_position(read, 0), .count = acting};
    for (int i = 0; i < acting; i++) {
        Expr *offset = ex_sub(lane_position(read, i), pattern->first);
        if (!is_constant(offset) || pattern->first->lanes > 1)
            return false;
        pattern->offsets[i] = offset->low;
        pattern->highest = offset->low > pattern->highest ? offset->low : pattern->highest;
    }
    return true;
}

/* The lowest offset above `floor`, or one past the highest. */
static int64_t next_offset(const Pattern *pattern, int64_t floor)
{
    int64_t next = pattern->highest + 1;
    for (int i = 0; i < pattern->count; i++)
        next = pattern->offsets[i] > floor && pattern->offsets[i] < next ? pattern->offsets[i] : next;
    return next;
}

/* Loads stretches that cover the pattern, and picks the lanes from them. None reaches outside the pattern. */
static LLVMValueRef read_pattern(Emitter *em, const Expr *read, const Pattern *pattern)
{
    int lanes = read->lanes, width = lanes;
    int64_t lowest = next_offset(pattern, INT64_MIN);
    while (width > pattern->highest - lowest + 1)
        width /= 2;
    LLVMValueRef vector = LLVMConstNull(memory_type(em, read, lanes)), picks[MAX_LANES];
    for (int64_t start = lowest; start <= pattern->highest;) {
        int length = next_offset(pattern, start) < start + width ? width : 1;
        start = start + length > pattern->highest ? pattern->highest + 1 - length : start;
        LLVMValueRef stretch = load(em, read, ex_plus(pattern->first, start), length);
        stretch = length > 1 ? shuffle(em, stretch, 0, lanes) : splat(em, stretch, lanes);
        for (int i = 0; i < lanes; i++) {
            int64_t place = i < pattern->count ? pattern->offsets[i] - start : -1;
            int64_t source = place >= 0 && place < length ? lanes + place : i;
            picks[i] = LLVMConstInt(type_of(em, I32, 1), (uint64_t)source, false);
        }
        vector = LLVMBuildShuffleVector(em->b, vector, stretch, LLVMConstVector(picks, (unsigned)lanes), "");
        start = next_offset(pattern, start + length - 1);
    }
    return vector;
}

/* Whether each lane's position is so cheap to find alone that separate loads beat a gather. */
static bool is_look_up(const Expr *read)
{
    enum { MOST_COST = 6 };
    return lane_position(read, 0)->lanes == 1 && ex_cost(read->args[0]) <= MOST_COST;
}

static LLVMValueRef read_vector(Emitter *em, Expr *read)
{
    Expr *stride = lane_stride(read);
    int acting = known_lanes(em, read->lanes);
    if (stride == ex_index(1) && acting > 1)
        return shuffle(em, load(em, read, lane_position(read, 0), acting), 0, read->lanes);
    Pattern pattern;
    if (acting && find_pattern(read, acting, &pattern))
        return read_pattern(em, read, &pattern);
    if (!acting || (!stride && !is_look_up(read)))
        return masked_access(em, read, stride == ex_index(1), NULL);
    LLVMValueRef vector = LLVMConstNull(memory_type(em, read, read->lanes));
    for (int i = 0; i < acting; i++)
        vector =
            LLVMBuildInsertElement(em->b, vector, load(em, read, lane_position(read, i), 1), word(em, i), "");
    return vector;
}

LLVMValueRef emit_read(Emitter *em, Expr *read)
{
    LLVMValueRef value = read->lanes > 1 ? read_vector(em, read) : load(em, read, read->args[0], 1);
    return read->dtype == BOOL ? emit_operation(em, CAST, U8, BOOL, &value) : value;
}

void emit_write(Emitter *em, Expr *read, LLVMValueRef value)
{
    if (read->dtype == BOOL)
        value = emit_operation(em, CAST, BOOL, U8, &value);
    if (read->lanes == 1) {
        aligned(read, LLVMBuildStore(em->b, value, emit_address(em, read, read->args[0])));
        return;
    }
    Expr *stride = lane_stride(read);
    int acting = known_lanes(em, read->lanes);
    if (!stride || !acting) {
        masked_access(em, read, stride == ex_index(1), value);
    } else if (stride == ex_index(1)) {
        value = shuffle(em, value, 0, acting);
        aligned(read, LLVMBuildStore(em->b, value, lane_address(em, read, 0)));
    } else {
        for (int i = 0; i < acting; i++) {
            LLVMValueRef element = element_at(em, value, i);
            aligned(read, LLVMBuildStore(em->b, element, lane_address(em, read, i)));
        }
    }
}
