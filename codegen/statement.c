#include "codegen/statement.h"

#include <assert.h>

Stmt *write_statement(Writer *writer, Stmt statement)
{
    Block *block = writer->open.count ? writer->open.at[writer->open.count - 1] : &writer->body;
    Stmt *copy = duplicate(&statement, 1, sizeof statement);
    PUSH(*block, copy);
    return copy;
}

void open_block(Writer *writer, Block *block)
{
    PUSH(writer->open, block);
}

void close_block(Writer *writer)
{
    assert(writer->open.count > 0);
    writer->open.count--;
}

Expr *lane(int count)
{
    return ex_variable(LANE, ex_index(count));
}

Expr *ex_read(DType dtype, int buffer, Expr *position)
{
    return ex_intern((Expr){.op = READ, .dtype = dtype, .id = buffer, .count = 1, .args = &position});
}

Exprs exprs_from(Expr *const *items, int count)
{
    return (Exprs){duplicate(items, (size_t)count, sizeof(Expr *)), count, count};
}
