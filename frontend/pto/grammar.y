/* The grammar of the stage language. It only builds the tree: what may stand where is checked during lowering, which
 * can say more about it. */
%require "3.6"
%define api.pure full
%define api.prefix {pto_yy}
%define api.token.prefix {TOKEN_}
%define api.value.type union
%define api.location.type {ptoc_location}
%define parse.error custom
%define parse.lac full
%define parse.lac.es-capacity-initial {4000}
%locations
%param {pto_parser *parser}
%expect 0

%code requires {
#include "frontend/pto/parser.h"
}

%code provides {
int pto_yylex(PTO_YYSTYPE *value, ptoc_location *location, pto_parser *parser);
}

%code {
#include <string.h>

#define YYLLOC_DEFAULT(result, parts, count) ((result) = YYRHSLOC(parts, (count) ? 1 : 0))
/* Stacks that never grow leave nothing to leak when a parse is abandoned. */
#define YYINITDEPTH 4000
#define YYMAXDEPTH YYINITDEPTH

#define NODE(of_kind, at, ...) pto_new_node(parser, (pto_node){.kind = PTO_NODE_##of_kind, .location = at, __VA_ARGS__})
#define UNARY(of, at, operand) NODE(UNARY, at, .op = of, .first = operand)
#define BINARY(left, of, at, right) NODE(BINARY, at, .op = of, .first = left, .second = right)
#define NO_NODES ((pto_nodes){0})

static pto_nodes append(pto_parser *parser, pto_nodes nodes, pto_node *node)
{
    if (node)
        ptoc_push(parser->context, &nodes, node);
    return nodes;
}

/* Syntax errors go to yyreport_syntax_error, which leaves only the overflow of the parser's stack. */
static void yyerror(const ptoc_location *where, pto_parser *parser, const char *message)
{
    (void)message;
    pto_syntax_error(parser, *where, "this is nested too deeply");
}
}

%token <pto_node *> NAME "a name" INTEGER "an integer" REAL "a number" STRING "a string"
%token <pto_operator> AUGMENT "'+='"
%token NEWLINE "the end of the line" RANGE "'..'" ELLIPSIS "'...'"
%token KERNEL DIM CONST INPUT INOUT OUTPUT TOLERANCE FUSE STAGE FN PARALLEL
%token STEP "'step'" SWEEP "'sweep'" ASSUMED "'assumed'" STRIDE "'stride'" LAYOUT "'layout'" UNIQUE "'unique'"
%token FOR "'for'" IN "'in'" RETURN "'return'" ASSERT "'assert'" IF "'if'" ELSE "'else'"

%right IF ELSE
%left OR
%left AND
%precedence NOT
%nonassoc '<' '>' EQUAL NOT_EQUAL LESS_EQUAL GREATER_EQUAL IS
%left '|'
%left '^'
%left '&'
%left SHIFT_LEFT SHIFT_RIGHT
%left '+' '-'
%left '*' '/' '%' '@' FLOOR_DIVIDE
%precedence SIGN
%right POWER

%type <pto_nodes> statements block names expressions some_expressions arguments some_arguments indices some_indices
%type <pto_nodes> sweep layout
%type <pto_node *> line statement declaration tensor strides distribution step parameters
%type <pto_node *> values expression optional primary element argument index
%type <const char *> assumed
%type <bool> unique

%%

file: statements                            { parser->statements = $1; }

statements:
  line                                      { $$ = append(parser, NO_NODES, $1); }
| statements separator line                 { $$ = append(parser, $1, $3); }

separator: NEWLINE { yyerrok; } | ';'

line:
  %empty                                    { $$ = NULL; }
| statement
| declaration
| error                                     { $$ = NULL; }
| error '{' statements '}'                  { $$ = NULL; }

block:
  '{' statements '}'                        { $$ = $2; }
| NEWLINE '{' statements '}'                { $$ = $3; }

declaration:
  KERNEL NAME                               { $$ = NODE(KERNEL, @2, .text = $2->text); }
| DIM NAME '=' expression assumed           { $$ = NODE(DIM, @2, .text = $2->text, .first = $4, .assumed = $5); }
| DIM NAME IN expression RANGE expression step sweep assumed
                                            { $$ = NODE(DIM, @2, .text = $2->text, .first = $4, .second = $6,
                                                        .third = $7, .items = $8, .assumed = $9); }
| CONST NAME '=' expression                 { $$ = NODE(CONST, @2, .text = $2->text, .first = $4); }
| INPUT tensor                              { $$ = $2; }
| INOUT tensor                              { $$ = $2; $$->kind = PTO_NODE_INOUT; }
| OUTPUT tensor                             { $$ = $2; $$->kind = PTO_NODE_OUTPUT; }
| TOLERANCE some_arguments                  { $$ = NODE(TOLERANCE, @1, .items = $2); }
| TOLERANCE NAME ':' some_arguments         { $$ = NODE(TOLERANCE, @2, .text = $2->text, .items = $4); }
| FUSE names                                { $$ = NODE(FUSE, @1, .items = $2); }
| STAGE NAME block                          { $$ = NODE(STAGE, @2, .text = $2->text, .items = $3); }
| FN NAME parameters block                  { $$ = NODE(FUNCTION, @2, .text = $2->text, .first = $3, .items = $4); }
| FN NAME parameters '=' values             { $$ = NODE(FUNCTION, @2, .text = $2->text, .first = $3,
                                                        .items = append(parser, NO_NODES,
                                                                        NODE(RETURN, @4, .first = $5))); }

step:         %empty { $$ = NULL; }     | STEP expression         { $$ = $2; }
sweep:        %empty { $$ = NO_NODES; } | SWEEP some_expressions  { $$ = $2; }
assumed:      %empty { $$ = NULL; }     | ASSUMED STRING          { $$ = $2->text; }
strides:      %empty { $$ = NULL; }     | STRIDE '[' expressions ']' { $$ = NODE(LIST, @1, .items = $3); }
layout:       %empty { $$ = NO_NODES; } | LAYOUT NAME             { $$ = append(parser, NO_NODES, $2); }
unique:       %empty { $$ = false; }    | UNIQUE                  { $$ = true; }
distribution: %empty { $$ = NULL; }     | '~' primary             { $$ = $2; }

tensor: NAME ':' primary strides layout unique distribution
                                            { $$ = NODE(INPUT, @1, .text = $1->text, .first = $3, .third = $4,
                                                        .items = $5, .is_promised = $6, .second = $7); }

parameters: '(' arguments ')'               { $$ = NODE(LIST, @1, .items = $2); }

names:
  NAME                                      { $$ = append(parser, NO_NODES, $1); }
| names ',' NAME                            { $$ = append(parser, $1, $3); }

statement:
  values '=' values                         { $$ = NODE(ASSIGN, @1, .first = $1, .second = $3); }
| values ':' primary '=' values             { $$ = NODE(ASSIGN, @1, .first = $1, .second = $5, .third = $3); }
| values AUGMENT expression                 { $$ = NODE(AUGMENT, @2, .op = $2, .first = $1, .second = $3); }
| FOR NAME IN expression block              { $$ = NODE(FOR, @2, .text = $2->text, .first = $4, .items = $5); }
| PARALLEL NAME IN expression block         { $$ = NODE(FOR, @2, .text = $2->text, .first = $4, .items = $5,
                                                        .is_promised = true); }
| RETURN values                             { $$ = NODE(RETURN, @1, .first = $2); }
| ASSERT expression                         { $$ = NODE(ASSERT, @1, .first = $2); }
| ASSERT expression ',' STRING              { $$ = NODE(ASSERT, @1, .first = $2, .text = $4->text); }

values:
  expression
| some_expressions ',' element              { $$ = NODE(LIST, @1, .items = append(parser, $1, $3)); }

expression:
  primary
| expression IF expression ELSE expression  { $$ = NODE(CONDITIONAL, @2, .first = $3, .second = $1, .third = $5); }
| expression OR expression                  { $$ = BINARY($1, PTO_OR, @2, $3); }
| expression AND expression                 { $$ = BINARY($1, PTO_AND, @2, $3); }
| NOT expression                            { $$ = UNARY(PTO_NOT, @1, $2); }
| expression IS primary                     { $$ = BINARY($1, PTO_IS, @2, $3); }
| expression IS NOT primary                 { $$ = BINARY($1, PTO_IS_NOT, @2, $4); }
| expression EQUAL expression               { $$ = BINARY($1, PTO_EQUAL, @2, $3); }
| expression NOT_EQUAL expression           { $$ = BINARY($1, PTO_NOT_EQUAL, @2, $3); }
| expression '<' expression                 { $$ = BINARY($1, PTO_LESS, @2, $3); }
| expression LESS_EQUAL expression          { $$ = BINARY($1, PTO_LESS_EQUAL, @2, $3); }
| expression '>' expression                 { $$ = BINARY($1, PTO_GREATER, @2, $3); }
| expression GREATER_EQUAL expression       { $$ = BINARY($1, PTO_GREATER_EQUAL, @2, $3); }
| expression '|' expression                 { $$ = BINARY($1, PTO_BIT_OR, @2, $3); }
| expression '^' expression                 { $$ = BINARY($1, PTO_BIT_XOR, @2, $3); }
| expression '&' expression                 { $$ = BINARY($1, PTO_BIT_AND, @2, $3); }
| expression SHIFT_LEFT expression          { $$ = BINARY($1, PTO_SHIFT_LEFT, @2, $3); }
| expression SHIFT_RIGHT expression         { $$ = BINARY($1, PTO_SHIFT_RIGHT, @2, $3); }
| expression '+' expression                 { $$ = BINARY($1, PTO_ADD, @2, $3); }
| expression '-' expression                 { $$ = BINARY($1, PTO_SUBTRACT, @2, $3); }
| expression '*' expression                 { $$ = BINARY($1, PTO_MULTIPLY, @2, $3); }
| expression '/' expression                 { $$ = BINARY($1, PTO_DIVIDE, @2, $3); }
| expression FLOOR_DIVIDE expression        { $$ = BINARY($1, PTO_FLOOR_DIVIDE, @2, $3); }
| expression '%' expression                 { $$ = BINARY($1, PTO_MODULO, @2, $3); }
| expression '@' expression                 { $$ = BINARY($1, PTO_MATMUL, @2, $3); }
| '-' expression %prec SIGN                 { $$ = UNARY(PTO_NEGATE, @1, $2); }
| '+' expression %prec SIGN                 { $$ = UNARY(PTO_PLUS, @1, $2); }
| '~' expression %prec SIGN                 { $$ = UNARY(PTO_INVERT, @1, $2); }
| expression POWER expression               { $$ = BINARY($1, PTO_POWER, @2, $3); }

primary:
  NAME | INTEGER | REAL | STRING
| ELLIPSIS                                  { $$ = NODE(ELLIPSIS, @1, .first = NULL); }
| '(' values ')'                            { $$ = $2; }
| '(' ')'                                   { $$ = NODE(LIST, @1, .items = NO_NODES); }
| '(' some_expressions ',' ')'              { $$ = NODE(LIST, @1, .items = $2); }
| '[' expressions ']'                       { $$ = NODE(LIST, @1, .items = $2); }
| NAME '(' arguments ')'                    { $$ = NODE(CALL, @1, .text = $1->text, .items = $3); }
| primary '.' NAME '(' arguments ')'        { $$ = NODE(CALL, @3, .text = $3->text, .first = $1, .items = $5); }
| primary '.' NAME                          { $$ = NODE(ATTRIBUTE, @3, .text = $3->text, .first = $1); }
| primary '[' indices ']'                   { $$ = NODE(SUBSCRIPT, @2, .first = $1, .items = $3); }

expressions: %empty { $$ = NO_NODES; } | some_expressions | some_expressions ','
some_expressions:
  element                                   { $$ = append(parser, NO_NODES, $1); }
| some_expressions ',' element              { $$ = append(parser, $1, $3); }
element:
  expression
| '*' expression                            { $$ = NODE(STARRED, @1, .first = $2); }

arguments: %empty { $$ = NO_NODES; } | some_arguments | some_arguments ','
some_arguments:
  argument                                  { $$ = append(parser, NO_NODES, $1); }
| some_arguments ',' argument               { $$ = append(parser, $1, $3); }
argument:
  element
| NAME '=' expression                       { $$ = NODE(KEYWORD, @1, .text = $1->text, .first = $3); }

indices: %empty { $$ = NO_NODES; } | some_indices | some_indices ','
some_indices:
  index                                     { $$ = append(parser, NO_NODES, $1); }
| some_indices ',' index                    { $$ = append(parser, $1, $3); }
index:
  expression
| optional ':' optional                     { $$ = NODE(SLICE, @2, .first = $1, .second = $3); }
| optional ':' optional ':' optional        { $$ = NODE(SLICE, @2, .first = $1, .second = $3, .third = $5); }
optional: %empty { $$ = NULL; } | expression

%%

/* After a whole operand any operator could come, and naming them all would hide the token that is missing. */
static bool is_worth_naming(yysymbol_kind_t symbol, bool after_operand)
{
    switch (yysymbol_name(symbol)[0]) {
    case 'a':
    case 't':
        return true;
    case '\'':
        return !after_operand || symbol == YYSYMBOL_RANGE || symbol == YYSYMBOL_ELSE ||
               strchr(",)]{=", yysymbol_name(symbol)[1]);
    default:
        return false;
    }
}

static int yyreport_syntax_error(const yypcontext_t *state, pto_parser *parser)
{
    yysymbol_kind_t symbols[YYNTOKENS];
    int count = yypcontext_expected_tokens(state, symbols, YYNTOKENS);
    bool wants_operand = false, after_operand = false, starts_statement = false;
    for (int i = 0; i < count; i++) {
        wants_operand |= symbols[i] == YYSYMBOL_INTEGER;
        after_operand |= strcmp(yysymbol_name(symbols[i]), "'.'") == 0;
        starts_statement |= symbols[i] == YYSYMBOL_FOR;
    }

    ptoc_text expected = {.context = parser->context};
    for (int i = 0; i < count; i++)
        if (is_worth_naming(symbols[i], after_operand) && !strchr(";}", yysymbol_name(symbols[i])[1]))
            ptoc_print(&expected, "%s%s", expected.length ? " or " : "", yysymbol_name(symbols[i]));
    pto_unexpected_token(parser, starts_statement ? "a statement" : wants_operand ? "a value" : ptoc_text_string(&expected));
    return 0;
}
