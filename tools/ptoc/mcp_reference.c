#include "tools/ptoc/mcp_reference.h"

#include "ir/tile/spelling.h"
#include "ptoc/frontend.h"
#include "ptoc/instruction.h"

#include <string.h>

enum { MOST_SHOWN = 40, NAME_WEIGHT = 4 };

typedef struct {
    const char *name, *text;
    int score;
} entry;
typedef PTOC_ARRAY(entry) entry_list;

static const char *types_text(ptoc_context *context, ptoc_arch arch, ptoc_opcode opcode)
{
    ptoc_text text = {.context = context};
    for (ptoc_dtype dtype = 0; dtype < PTOC_DTYPE_COUNT; dtype++)
        if (dtype != PTOC_BOOL && ptoc_supports_type(arch, opcode, dtype))
            ptoc_print(&text, "%s%s", text.length ? " " : "", ptoc_dtype_name(dtype));
    return text.length ? text.data : "none";
}

static const char *forms_text(ptoc_context *context, const ptoc_opcode_info *info)
{
    static const char letters[] = "wrut-s";
    static const char *const roles[] = {"written", "read", "updated", "scratch", "ignored", "scalar"};
    ptoc_text text = {.context = context};
    ptoc_print(&text, "%s(", info->name);
    for (const char *at = info->forms; *at; at++) {
        if (*at == '|')
            ptoc_print(&text, ") or %s(", info->name);
        else
            ptoc_print(&text, "%s%s", at > info->forms && at[-1] != '|' ? ", " : "",
                       roles[strchr(letters, *at) - letters]);
    }
    return ptoc_format(context, "%s)", text.data);
}

static entry_list all_entries(ptoc_context *context)
{
    entry_list entries = {0};
    int count = 0;
    const ptoc_function_info *functions = ptoc_language_functions(context, &count);
    for (const ptoc_function_info *each = functions; each < functions + count; each++)
        ptoc_push(context, &entries,
                  (entry){each->name,
                          ptoc_format(context, "function (%s) %s: %s", each->group, each->signature, each->summary)});
    for (ptoc_opcode opcode = 0; opcode < PTOC_OPCODE_COUNT; opcode++) {
        const ptoc_opcode_info *info = ptoc_describe_opcode(opcode);
        ptoc_push(context, &entries,
                  (entry){info->name,
                          ptoc_format(
                              context, "instruction %s: usually on pipe %s; %s in place; types on A2/A3: %s; on A5: %s",
                              forms_text(context, info), ptoc_pipe_words[info->pipe],
                              info->in_place == PTOC_IN_PLACE_ALLOWED ? "may work" : "not",
                              types_text(context, PTOC_ARCH_A2A3, opcode), types_text(context, PTOC_ARCH_A5, opcode))});
    }
    return entries;
}

const char *search_reference(ptoc_context *context, const char *query)
{
    entry_list entries = all_entries(context);
    char *rest = NULL;
    for (const char *word = strtok_r(ptoc_format(context, "%s", query), " ,\t\n", &rest); word;
         word = strtok_r(NULL, " ,\t\n", &rest))
        ptoc_foreach (each, &entries)
            each->score += strcasecmp(each->name, word) == 0 ? NAME_WEIGHT : strcasestr(each->text, word) != NULL;
    ptoc_text found = {.context = context};
    for (int shown = 0; shown < MOST_SHOWN; shown++) {
        entry *best = NULL;
        ptoc_foreach (each, &entries)
            best = each->score > (best ? best->score : 0) ? each : best;
        if (!best)
            break;
        ptoc_print(&found, "%s\n", best->text);
        best->score = 0;
    }
    return found.length ? found.data : "No function or instruction matches.";
}
