/* The pieces from which both printers are made. */
#include "ir/text/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *const ptoc_relation_words[] = {"<", "<=", "==", "!=", NULL};

void ptoc_write(ptoc_writer *w, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    ptoc_vprint(w->text, format, arguments);
    va_end(arguments);
}

void ptoc_begin_line(ptoc_writer *w)
{
    ptoc_write(w, "%*s", 2 * w->depth, "");
}

void ptoc_end_line(ptoc_writer *w, ptoc_location location)
{
    /* A reader gives a line with no location its place in the text, so that such a place need not be written. */
    if (location.source && location.source != w->module->text) {
        ptoc_write(w, " @");
        if (!w->source || strcmp(location.source->path, w->source->path) != 0) {
            ptoc_write_string(w, location.source->path);
            ptoc_write(w, ":");
            w->source = location.source;
        }
        ptoc_write(w, "%d:%d", location.line, location.column);
    }
    ptoc_write(w, "\n");
}

static bool is_identifier(const char *name)
{
    if (!ptoc_starts_word(name[0]))
        return false;
    while (ptoc_continues_word(*name))
        name++;
    return !*name;
}

static const char *identifier_like(ptoc_context *context, const char *hint)
{
    char *name = ptoc_format(context, "%s%s", ptoc_starts_word(hint[0]) ? "" : "_", hint);
    for (char *at = name; *at; at++)
        if (!ptoc_continues_word(*at))
            *at = '_';
    return name;
}

/* How many objects have asked for this name. */
static int *uses_of(ptoc_writer *w, ptoc_name_space space, const char *name)
{
    ptoc_context *context = w->module->context;
    void **slot = ptoc_map_slot(context, &w->uses_by_name[space], name, strlen(name));
    if (!*slot)
        *slot = ptoc_new(context, int);
    return *slot;
}

const char *ptoc_unique_name(ptoc_writer *w, ptoc_name_space space, const void *object, const char *hint)
{
    ptoc_context *context = w->module->context;
    const char *name = ptoc_map_get(&w->name_by_object, &object, sizeof object);
    if (name)
        return name;

    const char *base = identifier_like(context, hint ? hint : "");
    int *uses = uses_of(w, space, base);
    for (name = base; *uses_of(w, space, name) > 0; ++*uses)
        name = ptoc_format(context, "%s_%d", base, *uses);
    *uses_of(w, space, name) = 1;
    *ptoc_map_slot(context, &w->name_by_object, &object, sizeof object) = (void *)name;
    return name;
}

void ptoc_write_string(ptoc_writer *w, const char *string)
{
    ptoc_write(w, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++) {
        if (*at == '"' || *at == '\\')
            ptoc_write(w, "\\%c", *at);
        else if (*at < ' ' || *at == 0x7f)
            ptoc_write(w, "\\x%02x", *at);
        else
            ptoc_write(w, "%c", *at);
    }
    ptoc_write(w, "\"");
}

void ptoc_write_name(ptoc_writer *w, const char *name)
{
    if (is_identifier(name))
        ptoc_write(w, "%s", name);
    else
        ptoc_write_string(w, name);
}

void ptoc_write_float(ptoc_writer *w, double value)
{
    if (isnan(value)) {
        ptoc_write(w, "nan");
        return;
    }
    char digits[32];
    for (int precision = 15; precision <= 17; precision++) {
        (void)snprintf(digits, sizeof digits, "%.*g", precision, value);
        if (strtod(digits, NULL) == value)
            break;
    }
    ptoc_write(w, "%s", digits);
}

/* Terms are ordered by the age of their symbols, and a reader makes symbols in the order of the text. So extents are
 * written over stand-ins made in that same order, or a second printing could differ from the first. */
static const ptoc_symbol *stand_in_named(ptoc_writer *w, const ptoc_symbol *symbol, const char *name)
{
    ptoc_context *context = w->module->context;
    ptoc_symbol *stand_in = ptoc_new_symbol(context, name, symbol->min, symbol->max, symbol->step);
    *ptoc_map_slot(context, &w->stand_ins, &symbol->id, sizeof symbol->id) = stand_in;
    return stand_in;
}

static const ptoc_symbol *make_stand_in(ptoc_writer *w, const ptoc_symbol *symbol)
{
    return stand_in_named(w, symbol, ptoc_unique_name(w, PTOC_SPACE_SYMBOL, symbol, symbol->name));
}

const char *ptoc_name_local_symbol(ptoc_writer *w, const ptoc_symbol *symbol, const char *name)
{
    while (*uses_of(w, PTOC_SPACE_SYMBOL, name))
        name = ptoc_format(w->module->context, "%s_", name);
    return stand_in_named(w, symbol, name)->name;
}

static const ptoc_extent *stand_in_for(const ptoc_symbol *symbol, void *user)
{
    ptoc_writer *w = user;
    const ptoc_symbol *stand_in = ptoc_map_get(&w->stand_ins, &symbol->id, sizeof symbol->id);
    return ptoc_of(w->module->context, stand_in ? stand_in : make_stand_in(w, symbol));
}

void ptoc_write_symbol_definition(ptoc_writer *w, const ptoc_symbol *symbol)
{
    ptoc_write(w, "%s in %" PRId64 "..%" PRId64, make_stand_in(w, symbol)->name, symbol->min, symbol->max);
    if (symbol->step > 1)
        ptoc_write(w, " step %" PRId64, symbol->step);
    if (symbol->at_most) {
        ptoc_write(w, " at_most ");
        ptoc_write_extent(w, symbol->at_most);
    }
    if (symbol->usual) {
        ptoc_write(w, " usually ");
        ptoc_write_extent(w, symbol->usual);
    }
}

void ptoc_write_extent(ptoc_writer *w, const ptoc_extent *extent)
{
    ptoc_print_extent(w->text, ptoc_substitute_all(extent, stand_in_for, w), NULL, NULL);
}

void ptoc_write_extents(ptoc_writer *w, int count, const ptoc_extent *const *extents)
{
    ptoc_write(w, "[");
    for (int i = 0; i < count; i++) {
        ptoc_write(w, "%s", i ? ", " : "");
        ptoc_write_extent(w, extents[i]);
    }
    ptoc_write(w, "]");
}

void ptoc_write_type(ptoc_writer *w, const ptoc_type *type)
{
    ptoc_write(w, "%s", ptoc_dtype_name(type->dtype));
    ptoc_write_extents(w, type->rank, type->shape);
}

void ptoc_write_tensor_name(ptoc_writer *w, const ptoc_tensor *tensor)
{
    ptoc_write(w, "%s", ptoc_unique_name(w, PTOC_SPACE_TENSOR, tensor, tensor->name));
}
