/* A document as Markdown, with GitHub's tables. */
#include "tools/lib/report/document.h"

#include <ctype.h>
#include <string.h>

#define foreach_child(child, parent) for (const xmlNode *child = (parent)->children; child; child = child->next)

static bool is(const xmlNode *node, const char *tag)
{
    return node->type == XML_ELEMENT_NODE && xmlStrEqual(node->name, BAD_CAST tag);
}

/* Of an element that holds only text, or of an attribute. Adjacent texts are one node. */
static const char *text_in(const xmlNode *node)
{
    return node && node->children ? (const char *)node->children->content : "";
}

static const char *attribute(const xmlNode *node, const char *name)
{
    return text_in((const xmlNode *)xmlHasProp(node, BAD_CAST name));
}

static bool could_be_markup(const char *text, const char *at)
{
    if (*at == '_')
        return at == text || !isalnum((unsigned char)at[-1]) || !isalnum((unsigned char)at[1]);
    return strchr("\\`*[]<>|&~#$", *at) || (at == text && strchr("-+=", *at));
}

static void write_escaped(ptoc_text *out, const char *text)
{
    for (const char *at = text; *at; at++)
        ptoc_print(out, "%s%c", could_be_markup(text, at) ? "\\" : "", isspace((unsigned char)*at) ? ' ' : *at);
}

/* More backquotes in a row than the text has. */
static const char *fence_for(ptoc_context *context, const char *text, size_t least)
{
    size_t length = least;
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        length = strspn(at, "`") >= length ? strspn(at, "`") + 1 : length;
    return memset(ptoc_allocate(context, length + 1, 1), '`', length);
}

static void write_code(ptoc_text *out, const char *text, bool in_table)
{
    /* No spelling of a backslash before a bar is safe in a cell's code. */
    if (!*text || (in_table && strstr(text, "\\|"))) {
        write_escaped(out, text);
        return;
    }
    const char *fence = fence_for(out->context, text, 1), *padding = fence[1] ? " " : "";
    ptoc_print(out, "%s%s", fence, padding);
    for (const char *at = text; *at; at++)
        ptoc_print(out, "%s%c", in_table && *at == '|' ? "\\" : "", isspace((unsigned char)*at) ? ' ' : *at);
    ptoc_print(out, "%s%s", padding, fence);
}

static void write_line(ptoc_text *out, const xmlNode *parent, bool in_table)
{
    foreach_child (child, parent) {
        const char *emphasis = is(child, "strong") ? "**" : "";
        ptoc_print(out, "%s", emphasis);
        if (child->type == XML_TEXT_NODE)
            write_escaped(out, (const char *)child->content);
        else if (is(child, "code"))
            write_code(out, text_in(child), in_table);
        else
            write_line(out, child, in_table);
        ptoc_print(out, "%s", emphasis);
    }
}

static void write_table(ptoc_text *out, const xmlNode *table)
{
    foreach_child (row, table) {
        foreach_child (cell, row) {
            ptoc_print(out, "| ");
            write_line(out, cell, true);
            ptoc_print(out, " ");
        }
        ptoc_print(out, "|\n");
        if (row != table->children)
            continue;
        foreach_child (cell, row)
            ptoc_print(out, "|---%s", *attribute(cell, "class") ? ":" : "");
        ptoc_print(out, "|\n");
    }
}

static void write_paragraph(ptoc_text *out, const char *lead, const xmlNode *node)
{
    ptoc_print(out, "%s", lead);
    write_line(out, node, false);
    ptoc_print(out, "\n");
}

/* Returns false for an element that only holds other blocks. */
static bool write_block(ptoc_text *out, const xmlNode *node)
{
    if (is(node, "h1") || is(node, "h2") || is(node, "h3")) {
        write_paragraph(out, &"### "['3' - node->name[1]], node);
    } else if (is(node, "p") || is(node, "summary")) {
        write_paragraph(out, "", node);
    } else if (is(node, "ul")) {
        foreach_child (item, node)
            write_paragraph(out, "- ", item);
    } else if (is(node, "pre")) {
        const char *text = text_in(node), *fence = fence_for(out->context, text, 3);
        ptoc_print(out, "%s\n%s%s%s\n", fence, text, *text && text[strlen(text) - 1] == '\n' ? "" : "\n", fence);
    } else if (is(node, "table")) {
        write_table(out, node);
    } else if (is(node, "img")) {
        ptoc_print(out, "![");
        write_escaped(out, attribute(node, "alt"));
        ptoc_print(out, "](%s)\n", attribute(node, "src"));
    } else {
        return false;
    }
    return true;
}

static void write_blocks(ptoc_text *out, const xmlNode *parent)
{
    foreach_child (child, parent) {
        if (write_block(out, child))
            ptoc_print(out, "\n");
        else
            write_blocks(out, child);
    }
}

ptoc_text as_markdown(const document *page)
{
    ptoc_text out = {.context = page->context};
    write_blocks(&out, page->body);
    if (out.length)
        out.data[--out.length] = '\0';
    return out;
}
