/* A document that is built once, as an HTML tree, and written as Markdown or as HTML. Text is only ever added as text,
 * so nothing that a user wrote can become markup. */
#ifndef PTOC_TOOLS_DOCUMENT_H
#define PTOC_TOOLS_DOCUMENT_H

#include "ptoc/context.h"

#include <libxml/tree.h>

typedef struct {
    ptoc_context *context;
    xmlDoc *tree;
    xmlNode *body;
} document;

/* `style` is a style sheet, or NULL. Release the tree with xmlFreeDoc. */
document new_document(ptoc_context *context, const char *title, const char *style);

/* What XML cannot hold, such as control characters and broken UTF-8, becomes '?'. */
const xmlChar *xml_text(ptoc_context *context, const char *text);

/* These serve any XML tree. `text` may be NULL. */
xmlNode *add_element(const document *page, xmlNode *parent, const char *tag, const char *text);
xmlNode *with_attribute(const document *page, xmlNode *element, const char *name, const char *value);

/* An element of running text. In the format, backquotes mark code, and the only conversion is %s. */
xmlNode *add_prose(const document *page, xmlNode *parent, const char *tag, const char *format, ...) PTOC_PRINTF(4, 5);

/* The headings are parted by '|'. One that begins with '>' heads a column of figures. */
xmlNode *add_table(const document *page, xmlNode *parent, const char *headings);
xmlNode *add_row(const document *page, xmlNode *table);
xmlNode *add_figure_cell(const document *page, xmlNode *row, const char *text);

/* Markdown has h1 to h3, p, ul, pre, table and img, and in them code and strong. Other elements give their contents. */
ptoc_text as_markdown(const document *page);
ptoc_text as_html(const document *page);
ptoc_text as_xml(const document *page);

#endif
