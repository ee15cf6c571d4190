/* Files as people save them: encodings, line ends, and files that only share our extension. */
#include "frontend/pto/parser.h"
#include "ir/support/plain_text.h"
#include "ptoc/frontend.h"

#include <string.h>

int pto_decode_utf8(const char *text, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text;
    *code = bytes[0];
    if (bytes[0] < 0x80)
        return 1;
    if (bytes[0] < 0xC0 || bytes[0] > 0xF4)
        return 0;

    int length = bytes[0] >= 0xF0 ? 4 : bytes[0] >= 0xE0 ? 3 : 2;
    *code &= 0x7FU >> length;
    for (int i = 1; i < length; i++) {
        if ((bytes[i] & 0xC0) != 0x80)
            return 0;
        *code = *code << 6 | (bytes[i] & 0x3F);
    }
    bool is_surrogate = *code >= 0xD800 && *code <= 0xDFFF;
    return *code < smallest[length] || *code > 0x10FFFF || is_surrogate ? 0 : length;
}

static bool starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

static bool is_mlir(const char *text)
{
    for (text += strspn(text, " \t\n"); starts_with(text, "//"); text += strspn(text, " \t\n"))
        text += strcspn(text, "\n");
    if (starts_with(text, "func.func") || starts_with(text, "\"builtin.module\""))
        return true;
    if (!starts_with(text, "module"))
        return false;
    text += strlen("module");
    text += strspn(text, " \t\n");
    return *text == '{' || *text == '@' || starts_with(text, "attributes");
}

const ptoc_source *pto_clean_source(ptoc_context *context, const ptoc_source *source, size_t length)
{
    static const char advice[] =
        "which shares the extension .pto; ptoc reads the stage language, so give this file to ptoas";
    ptoc_source *unshown = ptoc_new(context, ptoc_source);
    unshown->path = source->path;
    if (length > PTOC_MAX_SOURCE_BYTES) {
        ptoc_error(context, (ptoc_location){unshown, 1, 1}, "the file is larger than the limit of %d MiB",
                   PTOC_MAX_SOURCE_BYTES >> 20);
        return NULL;
    }
    if (starts_with(source->text, "PTOBC")) {
        ptoc_error(context, (ptoc_location){unshown, 1, 1}, "this is PTOAS bytecode, %s", advice);
        return NULL;
    }
    const ptoc_source *clean = ptoc_plain_text(context, source, length);
    if (clean && is_mlir(clean->text)) {
        ptoc_error(context, (ptoc_location){clean, 1, 1}, "this is MLIR for PTOAS, %s", advice);
        return NULL;
    }
    return clean;
}
