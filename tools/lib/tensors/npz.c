/* A .npz file is a zip archive of .npy files. */
#include "tools/lib/tensors/tensor_files.h"

#include <string.h>
#include <zip.h>

typedef struct {
    const file_contents *file;
    zip_t *archive;
    stored_tensors *tensors;
} reading;

static bool reject(ptoc_context *context, const file_contents *file, const char *problem)
{
    ptoc_error(context, (ptoc_location){0}, "%s is not a valid .npz file: %s", file->path, problem);
    return false;
}

bool is_npz(const file_contents *file)
{
    return file->size >= 4 && (memcmp(file->bytes, "PK\3\4", 4) == 0 || memcmp(file->bytes, "PK\5\6", 4) == 0);
}

static bool read_member(ptoc_context *context, const reading *r, const zip_stat_t *member)
{
    enum { BEST_DEFLATE_RATIO = 1032 }; /* and NumPy compresses in no other way */
    if (member->size / BEST_DEFLATE_RATIO > r->file->size)
        return reject(context, r->file, ptoc_format(context, "the size of %s is damaged", member->name));
    char *bytes = ptoc_allocate(context, member->size, 1), beyond;
    zip_file_t *stream = zip_fopen_index(r->archive, member->index, 0);
    if (!stream)
        return reject(context, r->file, ptoc_format(context, "%s: %s", member->name, zip_strerror(r->archive)));
    /* The checksum is compared only at the read that finds the end. */
    bool is_whole =
        zip_fread(stream, bytes, member->size) == (zip_int64_t)member->size && !zip_fread(stream, &beyond, 1);
    zip_fclose(stream);
    if (!is_whole)
        return reject(context, r->file, ptoc_format(context, "%s is damaged", member->name));

    file_contents array = {ptoc_format(context, "%s in %s", member->name, r->file->path), bytes, member->size};
    if (!parse_npy(context, &array, r->tensors))
        return false;
    r->tensors->items[r->tensors->count - 1].name =
        ptoc_copy_string(context, member->name, strlen(member->name) - strlen(".npy"));
    return true;
}

static bool read_members(ptoc_context *context, void *user)
{
    const reading *r = user;
    int before = r->tensors->count;
    for (zip_int64_t i = 0; i < zip_get_num_entries(r->archive, 0); i++) {
        zip_stat_t member;
        if (zip_stat_index(r->archive, (zip_uint64_t)i, 0, &member) != 0)
            return reject(context, r->file, zip_strerror(r->archive));
        const char *suffix = strrchr(member.name, '.');
        if (suffix && strcmp(suffix, ".npy") == 0 && !read_member(context, r, &member))
            return false;
    }
    return r->tensors->count > before || reject(context, r->file, "it holds no .npy file");
}

bool parse_npz(ptoc_context *context, const file_contents *file, stored_tensors *tensors)
{
    zip_source_t *source = zip_source_buffer_create(file->bytes, file->size, 0, NULL);
    zip_t *archive = source ? zip_open_from_source(source, ZIP_RDONLY, NULL) : NULL;
    if (!archive) {
        zip_source_free(source);
        return reject(context, file, "it is cut off, damaged or no zip archive");
    }
    bool is_read = ptoc_guard(context, read_members, &(reading){file, archive, tensors});
    zip_discard(archive);
    return is_read;
}
