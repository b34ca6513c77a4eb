/* Splits text into tokens, one at a time. A Lexer may be copied, to look ahead or to come back. */
#ifndef NNC_IR_TEXT_LEXER_H
#define NNC_IR_TEXT_LEXER_H

#include "support/session.h"

typedef enum {
    TOKEN_END,
    TOKEN_LINE_END,
    TOKEN_WORD,
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_VALUE, /* %name */
    TOKEN_PART,  /* $name */
    TOKEN_SIGN,
} TokenKind;

typedef struct {
    TokenKind kind; /* of the current token */
    const char *text;
    const char *rest;
    int line;
    int depth;         /* of brackets */
    const char *about; /* the failure context of the caller */
} Lexer;

/* From here on failures name the current line. Restore the context to `about` afterwards. */
Lexer lexer_open(const char *text);

/* Makes failures name this lexer's line again. */
void lexer_blame(const Lexer *lexer);

/* Returns the text of the current token, and moves on. */
const char *lexer_next(Lexer *lexer);

/* The lexer one token later. */
Lexer lexer_peek(const Lexer *lexer);

/* These three take a word or a sign. */
bool looking_at(const Lexer *lexer, const char *text);
bool lexer_accept(Lexer *lexer, const char *text);
void lexer_expect(Lexer *lexer, const char *text);

/* Takes a token of this kind, or fails. */
const char *lexer_take(Lexer *lexer, TokenKind kind);
_Noreturn void lexer_expected(const Lexer *lexer, const char *what);

bool at_line_end(const Lexer *lexer);
void skip_line_ends(Lexer *lexer);

#endif
