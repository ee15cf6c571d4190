/* Weights that lie in files beside the model. A model may come from anyone, so it can name no file outside its folder.
 */
#include "frontend/onnx/importer.h"

#include <ctype.h>
#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char *entry_of(const Onnx__Tensor *tensor, const char *key)
{
    for (size_t i = 0; i < tensor->n_external; i++)
        if (strcmp(tensor->external[i]->key, key) == 0)
            return tensor->external[i]->value;
    return NULL;
}

static int64_t number_of(onnx_importer *im, const Onnx__Tensor *tensor, const char *key, int64_t otherwise)
{
    const char *text = entry_of(tensor, key);
    if (!text)
        return otherwise;
    char *end = NULL;
    int64_t number = strtoll(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end)
        onnx_fail(im, "the external data of '%s' has the %s '%s'", tensor->name, key, text);
    return number;
}

static const char *folder_of(ptoc_context *context, const char *path)
{
    return dirname(ptoc_format(context, "%s", path));
}

/* NULL on failure, with errno set. */
static const char *resolved(ptoc_context *context, const char *path)
{
    char buffer[PATH_MAX];
    return realpath(path, buffer) ? ptoc_format(context, "%s", buffer) : NULL;
}

static bool is_below(const char *path, const char *folder)
{
    size_t length = strlen(folder);
    return strncmp(path, folder, length) == 0 && (path[length] == '/' || length == 1);
}

/* A download cache keeps a model and its data side by side, and hands out links to both. */
static bool is_beside_model(const onnx_importer *im, const char *path)
{
    const char *model = resolved(im->context, im->request->path);
    return model && strcmp(folder_of(im->context, path), folder_of(im->context, model)) == 0;
}

static const char *find_file(onnx_importer *im, const Onnx__Tensor *tensor, const char *location)
{
    ptoc_context *context = im->context;
    const char *folder = resolved(context, folder_of(context, im->request->path));
    if (*location != '/' && !strstr(ptoc_format(context, "/%s/", location), "/../")) {
        const char *path = folder ? resolved(context, ptoc_format(context, "%s/%s", folder, location)) : NULL;
        if (!path)
            onnx_fail(im, "cannot read %s, the external data of '%s': %s", location, tensor->name, strerror(errno));
        if (is_below(path, folder) || is_beside_model(im, path))
            return path;
    }
    onnx_fail(im, "%s, the external data of '%s', lies outside the model's folder", location, tensor->name);
}

const void *onnx_read_external(onnx_importer *im, const Onnx__Tensor *tensor, size_t size)
{
    const char *location = entry_of(tensor, "location");
    if (!location)
        onnx_fail(im, "the external data of '%s' has no location", tensor->name);
    const char *path = find_file(im, tensor, location);
    int64_t offset = number_of(im, tensor, "offset", 0), length = number_of(im, tensor, "length", (int64_t)size);
    if ((size_t)length != size)
        onnx_fail(im, "the external data of '%s' has %lld bytes, but its shape needs %zu", tensor->name,
                  (long long)length, size);
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        onnx_fail(im, "%s, the external data of '%s', is not a file", location, tensor->name);
    if (offset > status.st_size - length)
        onnx_fail(im, "%s ends before the external data of '%s' does", location, tensor->name);

    void *bytes = ptoc_allocate(im->context, size, 1);
    FILE *file = fopen(path, "rb");
    bool is_whole = file && fseeko(file, offset, SEEK_SET) == 0 && fread(bytes, 1, size, file) == size;
    int cause = errno;
    if (file)
        (void)fclose(file);
    if (!is_whole)
        onnx_fail(im, "cannot read %s, the external data of '%s': %s", location, tensor->name, strerror(cause));
    return bytes;
}
