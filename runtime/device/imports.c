/* Tells a library that bisheng built by the runtime functions that it imports. Loading it to ask would fail wherever
 * CANN is not loaded yet. */
#include <elf.h>
#include <stdio.h>
#include <string.h>

#include "runtime/device/device.h"

static bool read_at(FILE *file, uint64_t offset, void *bytes, size_t size)
{
    return offset <= INT64_MAX && fseeko(file, (off_t)offset, SEEK_SET) == 0 && fread(bytes, size, 1, file) == 1;
}

static bool read_section(FILE *file, const Elf64_Ehdr *header, uint32_t index, Elf64_Shdr *section)
{
    return read_at(file, header->e_shoff + index * sizeof *section, section, sizeof *section);
}

/* CANN's runtime names its functions rtKernelLaunch, rtDevBinaryRegister and so on, and ACL aclrtLaunchKernel. */
static bool is_runtime_function(const char *name)
{
    name += strncmp(name, "acl", 3) == 0 ? 3 : 0;
    return name[0] == 'r' && name[1] == 't' && name[2] >= 'A' && name[2] <= 'Z';
}

static bool imports_runtime(FILE *file, const Elf64_Shdr *symbols, const Elf64_Shdr *names)
{
    Elf64_Sym symbol;
    for (uint64_t at = 0; at < symbols->sh_size && read_at(file, symbols->sh_offset + at, &symbol, sizeof symbol);
         at += sizeof symbol) {
        char start[8];
        if (symbol.st_shndx == SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) == STB_GLOBAL &&
            read_at(file, names->sh_offset + symbol.st_name, start, sizeof start) && is_runtime_function(start))
            return true;
    }
    return false;
}

bool ptoc_needs_npu(const char *path)
{
    FILE *file = fopen(path, "rb");
    if (!file)
        return false;
    Elf64_Ehdr header;
    Elf64_Shdr symbols, names;
    bool needs = false;
    if (read_at(file, 0, &header, sizeof header) && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0) {
        for (uint32_t i = 0; !needs && i < header.e_shnum && read_section(file, &header, i, &symbols); i++)
            needs = symbols.sh_type == SHT_DYNSYM && read_section(file, &header, symbols.sh_link, &names) &&
                    imports_runtime(file, &symbols, &names);
    }
    (void)fclose(file);
    return needs;
}
