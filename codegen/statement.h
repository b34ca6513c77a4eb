/* The statements of kernels and of the host program. Their operands are the IR's expressions, with two more
 * leaves: LOCAL, a variable that can be set, and READ, an element of a buffer at a flat position.
 *
 * There are no vector types. An expression that depends on the variable `lane(n)` has n values at once, so
 * vectorising a loop is substituting `first + lane(n)` for its variable. The target sees from a READ's
 * position whether it is a broadcast, a contiguous load or a gather. */
#ifndef NNC_CODEGEN_STATEMENT_H
#define NNC_CODEGEN_STATEMENT_H

#include "ir/graph.h"

/* A READ's buffer is a kernel's argument number, or one of these. */
enum {
    SCRATCH_BUFFER = -1, /* the thread's own memory */
    CALL_BUFFER = -2,    /* nnc_abi_call, as 64-bit words */
    ADDRESS_SPACE = -3,  /* the position is an address in bytes */
    DEVICE_SPACE = -4,   /* likewise, but of memory that the host must fetch */
};

enum { MAX_LANES = 64 };

typedef enum {
    STMT_FOR,      /* body, for each value of the variable `target` */
    STMT_WHILE,    /* body, as long as `value` holds */
    STMT_IF,       /* body if `value` holds, else otherwise */
    STMT_MASK,     /* body, in which only the first `value` lanes act; skipped if there are none */
    STMT_SET,      /* target = value, where the target is a LOCAL, a READ or, on the host, a SYMBOL */
    STMT_TOGETHER, /* body: SETs of locals to like expressions, whose operations are interleaved */
    STMT_SHUFFLE,  /* target = for each lane, lane `value` of the two arguments laid end to end */
    STMT_ACROSS,   /* target = the lanes of value, combined */
    STMT_PREFETCH, /* the READ `value` will be wanted later; it may be out of range */
    STMT_WORDS,    /* target = the I32 words, one a lane, that begin at the READ `value`, aligned or not */
    /* Each of these sets the target to the first argument plus products of the parts of the other two. All
     * are I32 words, and the last has signed parts. */
    STMT_DOT_UNSIGNED, /* of their four bytes, the second's being unsigned */
    STMT_DOT_SIGNED,   /* likewise, all signed */
    STMT_DOT_HALVES,   /* of their two signed halves */
    STMT_DOT_PAIRS,    /* as DOT_UNSIGNED, but each half has a sum of its own, which must fit in it */
    STMT_FAIL,         /* reports arguments (message, detail, detail) and returns */
    /* On the host only, the services of nnc_abi_call. Each returns from the program if it fails. */
    STMT_RESERVE, /* target = reserve(block, bytes, keep) */
    STMT_OUTPUT,  /* target = output(index, shape...) */
    STMT_LAUNCH,  /* launch(site, tasks, grain, scratch bytes, the kernel's arguments...) */
} StmtKind;

typedef struct Stmt Stmt;
typedef LIST(Stmt *) Block;

struct Stmt {
    StmtKind kind;
    Expr *target, *value;
    ScalarOp combine;
    Exprs arguments;
    int kernel; /* LAUNCH: its number in the program */
    Block body, otherwise;
};

/* Appends statements to the innermost open block. */
typedef struct {
    Block body;
    LIST(Block *) open;
} Writer;

Stmt *write_statement(Writer *writer, Stmt statement);
void open_block(Writer *writer, Block *block);
void close_block(Writer *writer);

Expr *lane(int count);
Expr *ex_read(DType dtype, int buffer, Expr *position);

#define EXPRS_OF(...) exprs_from((Expr *[]){__VA_ARGS__}, LENGTH(((Expr *[]){__VA_ARGS__})))
Exprs exprs_from(Expr *const *items, int count);

#endif
