/* Instructions that a warp executes together. The layouts follow the PTX manual (its sections on ldmatrix and
 * on the fragments of each shape of mma), in its terms of groups and elements. hardware.cuh
 * describes them in words of 32 bits, so the two are separate statements that the prelude's test compares. */
#include "tests/cuda/access.h"
#include "tests/cuda/block.h"
#include "tests/cuda/formats.h"

/* ---- shfl.sync.idx ---- */

typedef struct {
    unsigned word, result;
    int source;
} Shuffle;

static void exchange_words(void *const operands[WARP])
{
    for (int lane = 0; lane < WARP; lane++) {
        Shuffle *own = operands[lane];
        own->result = ((Shuffle *)operands[own->source])->word;
    }
}

unsigned stand_in_shuffle(unsigned word, int lane, int line)
{
    static const Meeting meeting = {"a shuffle", exchange_words};
    Shuffle shuffle = {word, 0, lane & (WARP - 1)};
    meet(&meeting, line, &shuffle);
    return shuffle.result;
}

/* ---- ldmatrix.m8n8.x4.b16 ---- */

typedef struct {
    const uint16_t *row;
    unsigned *registers;
} MatrixLoad;

/* Eight threads give the rows of each matrix. A group of four threads gets a row, two elements each. */
static void exchange_rows(void *const operands[WARP])
{
    for (int lane = 0; lane < WARP; lane++) {
        for (int matrix = 0; matrix < 4; matrix++) {
            const uint16_t *row = ((MatrixLoad *)operands[matrix * 8 + lane / 4])->row;
            int column = lane % 4 * 2;
            ((MatrixLoad *)operands[lane])->registers[matrix] = row[column] | (unsigned)row[column + 1] << 16;
        }
    }
}

void stand_in_load_matrices(unsigned *words, const void *row, int line)
{
    static const Meeting meeting = {"a load of matrices", exchange_rows};
    NOTE_CALLER();
    check_shared_row(row);
    meet(&meeting, line, &(MatrixLoad){row, words});
}

/* ---- mma, with float accumulators ---- */

enum { M = 16, N = 8, MAX_K = 16 };
enum { A_REGISTERS = 0, B_REGISTERS = 4, C_REGISTERS = 6 };

typedef struct {
    float a[M][MAX_K], b[MAX_K][N];
} Factors;

/* Elements are numbered from the low half of the first register. */
static float half_element(int format, const unsigned *registers, int i)
{
    uint16_t bits = (uint16_t)(registers[i / 2] >> i % 2 * 16);
    return format == STAND_IN_F16 ? f16_value(bits) : bf16_value(bits);
}

static void gather_m16n8k16(Factors *factors, int format, const unsigned *registers, int group, int member)
{
    for (int i = 0; i < 8; i++) {
        int row = i < 2 || (4 <= i && i < 6) ? group : group + 8;
        int column = member * 2 + (i & 1) + (i < 4 ? 0 : 8);
        factors->a[row][column] = half_element(format, registers + A_REGISTERS, i);
    }
    for (int i = 0; i < 4; i++) {
        int row = member * 2 + (i & 1) + (i < 2 ? 0 : 8);
        factors->b[row][group] = half_element(format, registers + B_REGISTERS, i);
    }
}

static void gather_m16n8k8(Factors *factors, const unsigned *registers, int group, int member)
{
    for (int i = 0; i < 4; i++) {
        int row = i == 0 || i == 2 ? group : group + 8;
        int column = i == 0 || i == 1 ? member : member + 4;
        factors->a[row][column] = tf32_value(registers[A_REGISTERS + i]);
    }
    for (int i = 0; i < 2; i++)
        factors->b[i == 0 ? member : member + 4][group] = tf32_value(registers[B_REGISTERS + i]);
}

/* The manual leaves the order and the rounding of the sums open. */
static inline __attribute__((always_inline)) void multiply(int format, void *const operands[WARP])
{
    Factors factors = {0};
    for (int lane = 0; lane < WARP; lane++) {
        if (format == STAND_IN_TF32)
            gather_m16n8k8(&factors, operands[lane], lane >> 2, lane % 4);
        else
            gather_m16n8k16(&factors, format, operands[lane], lane >> 2, lane % 4);
    }
    float product[M][N] = {0};
    for (int row = 0; row < M; row++)
        for (int k = 0; k < (format == STAND_IN_TF32 ? 8 : 16); k++)
#pragma GCC unroll 1
            for (int column = 0; column < N; column++)
                product[row][column] += factors.a[row][k] * factors.b[k][column];
    for (int lane = 0; lane < WARP; lane++) {
        unsigned *c = (unsigned *)operands[lane] + C_REGISTERS;
        int group = lane >> 2, member = lane % 4;
        for (int i = 0; i < 4; i++)
            c[i] = bits_of_float(float_from_bits(c[i]) +
                                 product[i < 2 ? group : group + 8][member * 2 + (i & 1)]);
    }
}

static void multiply_f16(void *const operands[WARP])
{
    multiply(STAND_IN_F16, operands);
}

static void multiply_bf16(void *const operands[WARP])
{
    multiply(STAND_IN_BF16, operands);
}

static void multiply_tf32(void *const operands[WARP])
{
    multiply(STAND_IN_TF32, operands);
}

void stand_in_multiply(int format, unsigned *registers, int line)
{
    static const Meeting meetings[] = {[STAND_IN_F16] = {"a product in f16", multiply_f16},
                                       [STAND_IN_BF16] = {"a product in bf16", multiply_bf16},
                                       [STAND_IN_TF32] = {"a product in TF32", multiply_tf32}};
    meet(&meetings[format], line, registers);
}

/* ---- mma.m16n8k32 and mma.m8n8k16, of bytes ---- */

enum { BYTES_K = 32 };

typedef struct {
    int form;
    unsigned *registers;
} ByteOperands;

typedef struct {
    int16_t a[M][BYTES_K], b[N][BYTES_K];
} ByteFactors;

/* Elements are numbered from the low byte of the first register. */
static int16_t byte_element(const unsigned *registers, int i, int is_signed)
{
    int byte = (int)(registers[i / 4] >> i % 4 * 8 & 0xff);
    return (int16_t)(is_signed && byte > INT8_MAX ? byte - 256 : byte);
}

static void gather_bytes(ByteFactors *factors, const ByteOperands *own, int group, int member)
{
    const unsigned *a = own->registers + A_REGISTERS, *b = own->registers + B_REGISTERS;
    int signed_a = own->form & STAND_IN_SIGNED_A, signed_b = own->form & STAND_IN_SIGNED_B;
    if (own->form & STAND_IN_QUARTER) {
        for (int i = 0; i < 4; i++) {
            factors->a[group][member * 4 + i] = byte_element(a, i, signed_a);
            factors->b[group][member * 4 + i] = byte_element(b, i, signed_b);
        }
        return;
    }
    for (int i = 0; i < 16; i++) {
        int row = i < 4 || (8 <= i && i < 12) ? group : group + 8;
        factors->a[row][member * 4 + (i & 3) + (i < 8 ? 0 : 16)] = byte_element(a, i, signed_a);
    }
    for (int i = 0; i < 8; i++)
        factors->b[group][member * 4 + (i & 3) + (i < 4 ? 0 : 16)] = byte_element(b, i, signed_b);
}

static void multiply_bytes(void *const operands[WARP])
{
    ByteFactors factors = {0};
    for (int lane = 0; lane < WARP; lane++)
        gather_bytes(&factors, operands[lane], lane >> 2, lane % 4);
    for (int lane = 0; lane < WARP; lane++) {
        const ByteOperands *own = operands[lane];
        int group = lane >> 2, member = lane % 4;
        for (int i = 0; i < (own->form & STAND_IN_QUARTER ? 2 : 4); i++) {
            int sum = 0;
            for (int k = 0; k < BYTES_K; k++)
                sum += factors.a[i < 2 ? group : group + 8][k] * factors.b[member * 2 + (i & 1)][k];
            own->registers[C_REGISTERS + i] += (unsigned)sum;
        }
    }
}

void stand_in_multiply_bytes(int form, unsigned *registers, int line)
{
    static const Meeting meeting = {"a product of bytes", multiply_bytes};
    meet(&meeting, line, &(ByteOperands){form, registers});
}
