/* A text file as editors save it, made ready for a parser. */
#ifndef PTOC_IR_SUPPORT_PLAIN_TEXT_H
#define PTOC_IR_SUPPORT_PLAIN_TEXT_H

#include "ptoc/context.h"

/* A copy with no byte-order mark, and with \n for every line end. Reports a file that is UTF-16 or UTF-32 or holds a
 * NUL, and returns NULL. */
const ptoc_source *ptoc_plain_text(ptoc_context *context, const ptoc_source *source, size_t length);

#endif
