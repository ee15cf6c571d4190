#include "tools/lib/report/document.h"

#include <libxml/HTMLtree.h>
#include <libxml/chvalid.h>
#include <string.h>

static void *present(ptoc_context *context, void *allocated)
{
    if (!allocated)
        ptoc_abandon(context, (ptoc_location){0}, "out of memory");
    return allocated;
}

const xmlChar *xml_text(ptoc_context *context, const char *text)
{
    static const int least_of_length[] = {0, 0, 0x80, 0x800, 0x10000};
    size_t size = strlen(text);
    xmlChar *clean = (xmlChar *)ptoc_copy_string(context, text, size);
    for (size_t at = 0; at < size;) {
        int length = size - at < 4 ? (int)(size - at) : 4;
        int character = xmlGetUTF8Char(clean + at, &length);
        if (character >= 0 && xmlIsCharQ(character) && character >= least_of_length[length] &&
            (clean[at] & 0xc0) != 0x80)
            at += (size_t)length;
        else
            clean[at++] = '?';
    }
    return clean;
}

static void add_text(const document *page, xmlNode *parent, const char *text)
{
    xmlAddChild(parent, present(page->context, xmlNewDocText(page->tree, xml_text(page->context, text))));
}

xmlNode *add_element(const document *page, xmlNode *parent, const char *tag, const char *text)
{
    xmlNode *element = present(page->context, xmlNewDocNode(page->tree, NULL, BAD_CAST tag, NULL));
    if (parent)
        xmlAddChild(parent, element);
    else
        xmlDocSetRootElement(page->tree, element);
    if (text)
        add_text(page, element, text);
    return element;
}

xmlNode *with_attribute(const document *page, xmlNode *element, const char *name, const char *value)
{
    present(page->context, xmlSetProp(element, BAD_CAST name, xml_text(page->context, value)));
    return element;
}

document new_document(ptoc_context *context, const char *title, const char *style)
{
    document page = {context, present(context, htmlNewDocNoDtD(NULL, NULL)), NULL};
    xmlCreateIntSubset(page.tree, BAD_CAST "html", NULL, NULL);
    xmlNode *root = with_attribute(&page, add_element(&page, NULL, "html", NULL), "lang", "en");
    xmlNode *head = add_element(&page, root, "head", NULL);
    xmlNode *viewport = with_attribute(&page, add_element(&page, head, "meta", NULL), "name", "viewport");
    with_attribute(&page, viewport, "content", "width=device-width, initial-scale=1");
    add_element(&page, head, "title", title);
    if (style)
        add_element(&page, head, "style", style);
    htmlSetMetaEncoding(page.tree, BAD_CAST "UTF-8");
    page.body = add_element(&page, root, "body", NULL);
    return page;
}

xmlNode *add_prose(const document *page, xmlNode *parent, const char *tag, const char *format, ...)
{
    xmlNode *element = add_element(page, parent, tag, NULL), *into = element;
    va_list arguments;
    va_start(arguments, format);
    for (const char *at = format; *at;) {
        size_t length = strcspn(at, "`%");
        if (length)
            add_text(page, into, ptoc_copy_string(page->context, at, length));
        else if (*at == '`')
            into = into == element ? add_element(page, element, "code", NULL) : element;
        else
            add_text(page, into, va_arg(arguments, const char *));
        at += length ? length : *at == '`' ? 1 : strlen("%s");
    }
    va_end(arguments);
    return element;
}

xmlNode *add_table(const document *page, xmlNode *parent, const char *headings)
{
    xmlNode *frame = with_attribute(page, add_element(page, parent, "div", NULL), "class", "table");
    xmlNode *table = add_element(page, frame, "table", NULL);
    xmlNode *row = add_row(page, table);
    while (*headings) {
        bool heads_figures = *headings == '>';
        size_t length = strcspn(headings += heads_figures, "|");
        xmlNode *cell = add_element(page, row, "th", ptoc_copy_string(page->context, headings, length));
        if (heads_figures)
            with_attribute(page, cell, "class", "figure");
        headings += length + (headings[length] == '|');
    }
    return table;
}

xmlNode *add_row(const document *page, xmlNode *table)
{
    return add_element(page, table, "tr", NULL);
}

xmlNode *add_figure_cell(const document *page, xmlNode *row, const char *text)
{
    return with_attribute(page, add_element(page, row, "td", text), "class", "figure");
}

static ptoc_text take_dump(const document *page, xmlChar *dump)
{
    ptoc_text text = {.context = page->context};
    ptoc_print(&text, "%s", (const char *)present(page->context, dump));
    xmlFree(dump);
    return text;
}

ptoc_text as_html(const document *page)
{
    xmlChar *dump = NULL;
    int size;
    htmlDocDumpMemoryFormat(page->tree, &dump, &size, true);
    return take_dump(page, dump);
}

ptoc_text as_xml(const document *page)
{
    xmlChar *dump = NULL;
    int size;
    xmlDocDumpFormatMemoryEnc(page->tree, &dump, &size, "UTF-8", true);
    return take_dump(page, dump);
}
