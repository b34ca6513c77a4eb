#include "ir/text/lexer.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "ir/text/syntax.h"
#include "support/text.h"

static const char *const kind_names[] = {
    [TOKEN_END] = "the end",     [TOKEN_LINE_END] = "the end of the line",
    [TOKEN_WORD] = "a word",     [TOKEN_NUMBER] = "a number",
    [TOKEN_STRING] = "a string", [TOKEN_VALUE] = "a value",
    [TOKEN_PART] = "a $name",    [TOKEN_SIGN] = "a sign",
};

void lexer_blame(const Lexer *lexer)
{
    const char *about = lexer->about;
    set_failure_context(format("%s%sline %d", about ? about : "", about ? ": " : "", lexer->line));
}

static void count_line(Lexer *lexer)
{
    lexer->line++;
    lexer_blame(lexer);
}

static void skip_space(Lexer *lexer)
{
    bool continued = lexer->depth > 0 || looking_at(lexer, ",") || looking_at(lexer, ";");
    for (;;) {
        lexer->rest += strspn(lexer->rest, " \t\r");
        if (*lexer->rest == '#')
            lexer->rest += strcspn(lexer->rest, "\n");
        if (*lexer->rest != '\n' || !continued)
            return;
        lexer->rest++;
        count_line(lexer);
    }
}

static const char *end_of_word(const char *c)
{
    while (continues_word(*c))
        c++;
    return c;
}

/* Stops before the ".." of a range. */
static const char *end_of_number(const char *start)
{
    const char *c = start + 1;
    while ((continues_word(*c) && strncmp(c, "..", 2) != 0) ||
           ((*c == '+' || *c == '-') && c[-1] == 'e' && start[1] != 'x'))
        c++;
    return c;
}

static const char *end_of_sign(const char *c)
{
    static const char *const long_signs[] = {"...", "..", "//", "==", "<="};
    for (int i = 0; i < LENGTH(long_signs); i++)
        if (strncmp(c, long_signs[i], strlen(long_signs[i])) == 0)
            return c + strlen(long_signs[i]);
    return c + 1;
}

static void read_string(Lexer *lexer)
{
    Text text = {0};
    const char *c = lexer->rest + 1;
    for (; *c != '"'; c++) {
        char byte = *c;
        if (byte == '\0' || byte == '\n')
            fail("a string has no end");
        if (byte == '\\' && c[1] == 'x' && isxdigit((unsigned char)c[2]) && isxdigit((unsigned char)c[3])) {
            byte = (char)strtol((char[]){c[2], c[3], '\0'}, NULL, 16);
            c += 3;
        } else if (byte == '\\') {
            byte = *++c;
            if (byte != '"' && byte != '\\')
                fail("a string has an unknown escape");
        }
        text_append(&text, &byte, 1);
    }
    lexer->kind = TOKEN_STRING;
    lexer->text = text_string(&text);
    lexer->rest = c + 1;
}

static void read_token(Lexer *lexer, TokenKind kind, const char *end)
{
    Text text = {0};
    text_append(&text, lexer->rest, (size_t)(end - lexer->rest));
    lexer->kind = kind;
    lexer->text = text_string(&text);
    lexer->rest = end;
}

const char *lexer_next(Lexer *lexer)
{
    const char *passed = lexer->text;
    if (lexer->kind == TOKEN_LINE_END)
        count_line(lexer);
    skip_space(lexer);
    const char *c = lexer->rest;
    lexer->depth += (*c == '(' || *c == '[') - (*c == ')' || *c == ']');
    if (*c == '\0')
        read_token(lexer, TOKEN_END, c);
    else if (*c == '\n')
        read_token(lexer, TOKEN_LINE_END, c + 1);
    else if (*c == '"')
        read_string(lexer);
    else if (isdigit((unsigned char)*c))
        read_token(lexer, TOKEN_NUMBER, end_of_number(c));
    else if (starts_word(*c))
        read_token(lexer, TOKEN_WORD, end_of_word(c));
    else if ((*c == '%' || *c == '$') && continues_word(c[1]))
        read_token(lexer, *c == '%' ? TOKEN_VALUE : TOKEN_PART, end_of_word(c + 1));
    else
        read_token(lexer, TOKEN_SIGN, end_of_sign(c));
    return passed;
}

Lexer lexer_open(const char *text)
{
    Lexer lexer = {.kind = TOKEN_LINE_END, .text = "", .rest = text, .about = set_failure_context(NULL)};
    lexer_next(&lexer);
    return lexer;
}

Lexer lexer_peek(const Lexer *lexer)
{
    Lexer ahead = *lexer;
    lexer_next(&ahead);
    if (ahead.line != lexer->line)
        lexer_blame(lexer);
    return ahead;
}

bool looking_at(const Lexer *lexer, const char *text)
{
    return (lexer->kind == TOKEN_WORD || lexer->kind == TOKEN_SIGN) && strcmp(lexer->text, text) == 0;
}

bool lexer_accept(Lexer *lexer, const char *text)
{
    if (!looking_at(lexer, text))
        return false;
    lexer_next(lexer);
    return true;
}

void lexer_expect(Lexer *lexer, const char *text)
{
    if (!lexer_accept(lexer, text))
        lexer_expected(lexer, format("'%s'", text));
}

const char *lexer_take(Lexer *lexer, TokenKind kind)
{
    if (lexer->kind != kind)
        lexer_expected(lexer, kind_names[kind]);
    return lexer_next(lexer);
}

void lexer_expected(const Lexer *lexer, const char *what)
{
    fail("expected %s, not %s", what,
         at_line_end(lexer) ? kind_names[lexer->kind] : format("'%s'", printable(lexer->text)));
}

bool at_line_end(const Lexer *lexer)
{
    return lexer->kind == TOKEN_LINE_END || lexer->kind == TOKEN_END;
}

void skip_line_ends(Lexer *lexer)
{
    while (lexer->kind == TOKEN_LINE_END)
        lexer_next(lexer);
}
