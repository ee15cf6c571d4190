/* Folders that ptoc fills. A JSON file in each says its format and version, and only such a folder is written over. */
#ifndef PTOC_TOOLS_FOLDER_H
#define PTOC_TOOLS_FOLDER_H

#include "ptoc/context.h"

#include <jansson.h>

typedef struct {
    const char *title; /* "a run directory" */
    const char *index; /* the JSON file */
    const char *name;  /* its "format" */
    int version;
} folder_format;

/* Whether the folder is missing, empty, or of this format in no later version. Reports why not. */
bool may_fill_folder(ptoc_context *context, const char *folder, const folder_format *format);

/* The start of an index. */
json_t *new_index(const folder_format *format);

/* The file ends up complete, or as it was. Both report a failure. */
bool write_in(const char *folder, const char *name, ptoc_text text);
bool write_json_in(ptoc_context *context, const char *folder, const char *name, const json_t *value);

/* A member that is a string, or "". */
const char *text_at(const json_t *object, const char *key);
bool has_text(const json_t *object, const char *key, const char *text);

#define foreach_json(item, array)                                                                                      \
    for (size_t item##_index = 0, item##_once = 1; item##_once; item##_once = 0)                                       \
        for (json_t * item; (item = json_array_get(array, item##_index)); item##_index++)

#endif
