#include "backend/toolchain/checksum.h"

#include "backend/toolchain/process.h"

#include <elf.h>
#include <string.h>
#include <zlib.h>

/* The last line is this mark, then the CRC-32 of all before it as 8 hex digits. */
static const char mark[] = "\nptoc crc32 ";
enum { MARK_BYTES = sizeof mark - 1, LINE_BYTES = MARK_BYTES + 9 };

static bool is_elf(const char *bytes, size_t size)
{
    return size >= SELFMAG && memcmp(bytes, ELFMAG, SELFMAG) == 0;
}

static const char *checksum_line(ptoc_context *context, const char *bytes, size_t size)
{
    return ptoc_format(context, "%s%08lx\n", mark, crc32_z(0, (const Bytef *)bytes, size));
}

const char *ptoc_append_checksum(ptoc_context *context, const char *library, size_t *size)
{
    if (!is_elf(library, *size))
        return library;
    char *longer = ptoc_allocate(context, *size + LINE_BYTES, 1);
    memcpy(mempcpy(longer, library, *size), checksum_line(context, library, *size), LINE_BYTES);
    *size += LINE_BYTES;
    return longer;
}

typedef struct {
    const char *bytes;
    size_t size;
    size_t end; /* of the last part that was found */
} elf_file;

static bool has_part(elf_file *file, uint64_t offset, uint64_t size)
{
    if (offset > file->size || size > file->size - offset)
        return false;
    file->end = offset + size > file->end ? offset + size : file->end;
    return true;
}

static bool read_part(elf_file *file, uint64_t offset, void *part, size_t size)
{
    return has_part(file, offset, size) && memcpy(part, file->bytes + offset, size);
}

static bool has_all_parts(elf_file *file)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    Elf64_Shdr section;
    if (!read_part(file, 0, &header, sizeof header))
        return false;
    for (uint64_t i = 0; i < header.e_phnum; i++)
        if (!read_part(file, header.e_phoff + i * sizeof segment, &segment, sizeof segment) ||
            !has_part(file, segment.p_offset, segment.p_filesz))
            return false;
    /* A copy that reserved its space and then stopped has zeros for the table of sections, which comes last. */
    for (uint64_t i = 0; i < header.e_shnum; i++)
        if (!read_part(file, header.e_shoff + i * sizeof section, &section, sizeof section) ||
            (section.sh_type != SHT_NOBITS && !has_part(file, section.sh_offset, section.sh_size)) ||
            (i && i == header.e_shstrndx && section.sh_type != SHT_STRTAB))
            return false;
    return true;
}

static ptoc_library_state reject(ptoc_context *context, const char *path, const char *problem)
{
    ptoc_error(context, (ptoc_location){0}, "%s is %s; build or copy it again", path, problem);
    return PTOC_LIBRARY_BAD;
}

ptoc_library_state ptoc_check_library(ptoc_context *context, const char *path)
{
    elf_file file = {0};
    if (!(file.bytes = ptoc_read_whole_file(context, path, &file.size)))
        return PTOC_LIBRARY_BAD;
    if (!is_elf(file.bytes, file.size))
        return reject(context, path, file.size ? "damaged, or is no shared library" : "empty");
    if (!has_all_parts(&file))
        return reject(context, path, "cut off or damaged");

    /* A damaged header can claim the line as one of its parts, so the file's very end is tried first. */
    const char *last = file.bytes + file.size - LINE_BYTES, *rest = file.bytes + file.end;
    size_t left = file.size - file.end;
    const char *line = memcmp(last, mark, MARK_BYTES) == 0 ? last : memmem(rest, left, mark, MARK_BYTES);
    if (line ? line > last : left && left < MARK_BYTES && memcmp(rest, mark, left) == 0)
        return reject(context, path, "cut off");
    if (!line)
        return PTOC_LIBRARY_UNVERIFIED;
    if (memcmp(line, checksum_line(context, file.bytes, (size_t)(line - file.bytes)), LINE_BYTES) != 0)
        return reject(context, path, "damaged, as it no longer matches its checksum");
    return PTOC_LIBRARY_INTACT;
}
