#include "tools/lib/report/folder.h"

#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/lib/support/invocation.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>

const char *text_at(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool has_text(const json_t *object, const char *key, const char *text)
{
    return strcmp(text_at(object, key), text) == 0;
}

static bool is_empty(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
    return true;
}

bool may_fill_folder(ptoc_context *context, const char *folder, const folder_format *format)
{
    DIR *listing = opendir(folder);
    if (!listing) {
        bool is_missing = errno == ENOENT;
        if (!is_missing)
            fail(context, "cannot use %s as %s: %s", folder, format->title, strerror(errno));
        return is_missing;
    }
    bool was_empty = is_empty(listing);
    closedir(listing);
    if (was_empty)
        return true;

    const char *path = ptoc_format(context, "%s/%s", folder, format->index);
    json_error_t error;
    json_t *index = json_load_file(path, 0, &error);
    if (!index && json_error_code(&error) != json_error_cannot_open_file) {
        fail(context,
             "%s is damaged (line %d: %s), so its folder was left alone; remove the folder, or name another with -o",
             path, error.line, error.text);
        return false;
    }
    bool is_ours = has_text(index, "format", format->name);
    long long version = json_integer_value(json_object_get(index, "version"));
    json_decref(index);
    if (!is_ours)
        fail(context, "%s holds other files and is not %s, so it was left alone; name a new or empty folder with -o",
             folder, format->title);
    else if (version > format->version)
        fail(context, "%s is %s of version %lld, and this ptoc writes version %d, so it was left alone", folder,
             format->title, version, format->version);
    return is_ours && version <= format->version;
}

json_t *new_index(const folder_format *format)
{
    return json_pack("{ss si ss}", "format", format->name, "version", format->version, "ptoc", PTOC_VERSION);
}

bool write_in(const char *folder, const char *name, ptoc_text text)
{
    return write_text(ptoc_format(text.context, "%s/%s", folder, name), &text);
}

bool write_json_in(ptoc_context *context, const char *folder, const char *name, const json_t *value)
{
    ptoc_text text = {.context = context};
    append_json(&text, value);
    return write_in(folder, name, text);
}
