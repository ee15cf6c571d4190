#include "backend/toolchain/pto_isa.h"

#include "backend/toolchain/cleanup.h"
#include "backend/toolchain/process.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { CLONE_TIMEOUT_SECONDS = 900 };

static const ptoc_location nowhere;
static const char clone_parent[] = "third_party";

/* What ptoc emits and pto-isa gained after its first release. Each costs a search, where asking bisheng takes minutes.
 */
static const struct {
    const char *name;
    bool with_scratch;
} features[] = {
    {"SYNCALL", false},        {"TAXPY", false}, {"TINSERT", false}, {"CompactMode", false},
    {"SaturationMode", false}, {"TCI", true},    {"TSEL", true},     {"TGATHER", true},
};

bool ptoc_has_pto_isa(ptoc_context *context, const char *folder)
{
    return folder && access(ptoc_format(context, "%s/include/pto/pto-inst.hpp", folder), R_OK) == 0;
}

static bool is_in_word(char c)
{
    return isalnum((unsigned char)c) || c == '_';
}

static bool is_in_comment(const char *text, const char *at)
{
    const char *line = at;
    while (line > text && line[-1] != '\n')
        line--;
    size_t length = (size_t)(at - line);
    return line[strspn(line, " \t")] == '*' || memmem(line, length, "//", 2) || memmem(line, length, "/*", 2);
}

/* A form with scratch has a parameter whose name or type says `tmp`. */
static bool mentions(const char *text, const char *name, bool with_scratch)
{
    for (const char *at = text; (at = strstr(at, name)); at++) {
        const char *after = at + strlen(name);
        if ((at > text && is_in_word(at[-1])) || is_in_word(*after) || is_in_comment(text, at))
            continue;
        const char *scratch = with_scratch && *after == '(' ? strcasestr(after, "tmp") : NULL;
        if (!with_scratch || (scratch && scratch < strchrnul(after, ')')))
            return true;
    }
    return false;
}

static void append_headers(ptoc_text *text, const char *folder)
{
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        FILE *file = strstr(entry->d_name, ".hpp")
                         ? fopen(ptoc_format(text->context, "%s/%s", folder, entry->d_name), "r")
                         : NULL;
        char chunk[1 << 14];
        while (file && !feof(file) && !ferror(file))
            ptoc_print(text, "%.*s", (int)fread(chunk, 1, sizeof chunk, file), chunk);
        if (file)
            (void)fclose(file);
    }
    if (listing)
        closedir(listing);
}

const char *ptoc_pto_isa_lacks(ptoc_context *context, const char *folder, const char *source)
{
    /* pto-isa declares its interface in common/, and ptoc's own header in sim/. */
    static const char *const parts[] = {".", "common", "sim"};
    ptoc_text headers = {.context = context}, lacking = {.context = context};
    for (int i = 0; i < PTOC_COUNT(parts); i++)
        append_headers(&headers, ptoc_format(context, "%s/include/pto/%s", folder, parts[i]));
    for (int i = 0; i < PTOC_COUNT(features); i++)
        if ((!source || mentions(source, features[i].name, false)) &&
            !mentions(ptoc_text_string(&headers), features[i].name, features[i].with_scratch))
            ptoc_print(&lacking, "%s%s%s", lacking.length ? ", " : "", features[i].name,
                       features[i].with_scratch ? " with scratch" : "");
    return lacking.length ? lacking.data : NULL;
}

const char *ptoc_pto_isa_remedy(ptoc_context *context, const ptoc_toolchain *toolchain)
{
    if (toolchain->pto_lib.source)
        return ptoc_format(context, "update that checkout, or set %s to a newer one", toolchain->pto_lib.source);
    return ptoc_format(context, "%srun `ptoc doctor --fix` to clone a newer one, or set PTO_LIB_PATH to a checkout",
                       ptoc_has_pto_isa(context, PTOC_PTO_ISA_CLONE) ? "remove " PTOC_PTO_ISA_CLONE " and " : "");
}

#define run_git(context, ...) ptoc_run_words(context, CLONE_TIMEOUT_SECONDS, "git", __VA_ARGS__)

/* Returns NULL, or what went wrong. */
static const char *clone_into(ptoc_context *context, const char *repository, const char *folder)
{
    const char *remedy = "set PTO_ISA_REPO to another copy of pto-isa, or PTO_LIB_PATH to a checkout";
    ptoc_outcome outcome = run_git(context, "clone", "--quiet", "--depth=1", "--", repository, folder);
    if (outcome.failure)
        return ptoc_format(context, "cannot clone %s, as git %s: %s\n%s", repository, outcome.failure, remedy,
                           outcome.output);
    bool is_pinned =
        !run_git(context, "-C", folder, "fetch", "--quiet", "--depth=1", "origin", PTOC_PTO_ISA_COMMIT).failure &&
        !run_git(context, "-C", folder, "checkout", "--quiet", "--detach", "FETCH_HEAD").failure;
    if (!ptoc_has_pto_isa(context, folder))
        return ptoc_format(context, "%s has no include/pto/pto-inst.hpp: %s", repository, remedy);
    if (!is_pinned)
        ptoc_warning(context, nowhere,
                     "%s does not give commit %.8s, which ptoc was checked against; its latest is used", repository,
                     PTOC_PTO_ISA_COMMIT);
    return NULL;
}

bool ptoc_fetch_pto_isa(ptoc_context *context, ptoc_toolchain *toolchain)
{
    const ptoc_setting *found = &toolchain->pto_lib;
    if (toolchain->cann.problem || found->source || ptoc_has_pto_isa(context, PTOC_PTO_ISA_CLONE) ||
        (found->value && !ptoc_pto_isa_lacks(context, found->value, NULL)))
        return true;

    /* An interrupted clone must not pass for a whole one, so it gets its place last. */
    const char *draft = ptoc_format(context, ".pto-isa.%ld.part", (long)getpid());
    ptoc_track_path(draft);
    const char *problem = clone_into(context, toolchain->pto_repo.value, draft);
    if (!problem && ((mkdir(clone_parent, 0777) != 0 && errno != EEXIST) || rename(draft, PTOC_PTO_ISA_CLONE) != 0))
        problem = ptoc_format(context, "cannot put pto-isa in %s: %s", PTOC_PTO_ISA_CLONE, strerror(errno));
    ptoc_remove_path(draft);
    if (problem)
        (found->value ? ptoc_warning : ptoc_error)(context, nowhere, "%s", problem);
    else
        toolchain->pto_lib = ptoc_detect_pto_isa(context, &toolchain->toolkit);
    return found->value != NULL;
}
