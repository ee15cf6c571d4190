/* The words of the stage language. What depends on context, such as which line breaks count, is in tokens.c. */
%option reentrant prefix="pto_yy" extra-type="pto_parser *"
%option 8bit never-interactive nodefault noinput nounput noyywrap warn
%option noyyalloc noyyrealloc noyyfree

%{
#include "frontend/pto/parser.h"
#include "grammar.h"

#define YY_DECL int pto_scan(yyscan_t yyscanner)
#define YY_USER_ACTION pto_advance(yyextra, yyleng);
#define YY_FATAL_ERROR(message) ptoc_abandon(yyget_extra(yyscanner)->context, (ptoc_location){0}, "%s", message)
%}

digits    [0-9]+(_[0-9]+)*
exponent  [eE][-+]?{digits}
name      [A-Za-z_][A-Za-z0-9_]*
    /* Also the no-break, zero-width and ideographic spaces, and a BOM left by joining files. */
space     [ \t\f\v]|\xC2\xA0|\xE2\x80[\x80-\x8B\xAF]|\xE3\x80\x80|\xEF\xBB\xBF

%%

{space}+ |
"#".* |
\\\n                            ;
\n                              return TOKEN_NEWLINE;

"and"                           return TOKEN_AND;
"assert"                        return TOKEN_ASSERT;
"else"                          return TOKEN_ELSE;
"for"                           return TOKEN_FOR;
"if"                            return TOKEN_IF;
"in"                            return TOKEN_IN;
"is"                            return TOKEN_IS;
"not"                           return TOKEN_NOT;
"or"                            return TOKEN_OR;
"return"                        return TOKEN_RETURN;
{name}                          return TOKEN_NAME;

{digits}/".."                   return TOKEN_INTEGER;
{digits} |
0[xX](_?[0-9A-Fa-f])+ |
0[oO](_?[0-7])+ |
0[bB](_?[01])+                  return TOKEN_INTEGER;
{digits}"."{digits}?{exponent}? |
"."{digits}{exponent}? |
{digits}{exponent}              return TOKEN_REAL;

\"([^"\\\n]|\\.)*\" |
'([^'\\\n]|\\.)*'               return TOKEN_STRING;
\"([^"\\\n]|\\.)* |
'([^'\\\n]|\\.)*                pto_syntax_error(yyextra, yyextra->scanned.location, "this string is not closed");
(\"{3}|'{3}).*                  {
                                    pto_syntax_error(yyextra, yyextra->scanned.location,
                                                     "there are no triple-quoted strings; start a comment with '#'");
                                }

"..."                           return TOKEN_ELLIPSIS;
".."                            return TOKEN_RANGE;
"**"                            return TOKEN_POWER;
"//"                            return TOKEN_FLOOR_DIVIDE;
"<<"                            return TOKEN_SHIFT_LEFT;
">>"                            return TOKEN_SHIFT_RIGHT;
"=="                            return TOKEN_EQUAL;
"!="                            return TOKEN_NOT_EQUAL;
"<="                            return TOKEN_LESS_EQUAL;
">="                            return TOKEN_GREATER_EQUAL;
("<<"|">>")"=" |
([-+*/%@&|^]|"**"|"//")"="      return TOKEN_AUGMENT;
[-+*/%@&|^~<>=.,:;()\[\]{}]     return yytext[0];

[\xC0-\xFF][\x80-\xBF]{0,3} |
.                               {
                                    char meant = pto_stray_character(yyextra);
                                    if (meant)
                                        return meant;
                                }

%%

/* The scanner lives in the context's memory, so an abandoned parse leaks nothing. */
void *yyalloc(yy_size_t size, yyscan_t yyscanner)
{
    return ptoc_allocate(yyget_extra(yyscanner)->context, 1, size);
}

void *yyrealloc(void *memory, yy_size_t size, yyscan_t yyscanner)
{
    (void)memory, (void)size, (void)yy_fatal_error;
    YY_FATAL_ERROR("the scanner's one buffer cannot grow");
}

void yyfree(void *memory, yyscan_t yyscanner)
{
    (void)memory, (void)yyscanner;
}

void pto_start_scanner(pto_parser *parser)
{
    yylex_init_extra(parser, &parser->scanner);
    yy_scan_string(parser->source->text, parser->scanner);
}
