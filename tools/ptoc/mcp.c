/* `ptoc mcp`: a Model Context Protocol server, a line of JSON-RPC to a message. Each tool is a ptoc command. */
#include "tools/lib/driver/children.h"
#include "tools/lib/report/folder.h"
#include "tools/lib/support/console.h"
#include "tools/lib/support/files.h"
#include "tools/ptoc/commands.h"
#include "tools/ptoc/mcp_reference.h"

#include <stdlib.h>
#include <string.h>

enum {
    PARSE_ERROR = -32700,
    INVALID_REQUEST = -32600,
    NO_SUCH_METHOD = -32601,
    INVALID_PARAMETERS = -32602,
    INTERNAL_ERROR = -32603
};
enum { TOOL_SECONDS = 3600 };

static const char *const protocol_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

typedef struct {
    const char *name, *option, *type, *description;
} parameter;

static const parameter parameters[] = {
    {"source", NULL, "string", "The text of a .pto program. Give this or path."},
    {"path", NULL, "string", "A .pto, .py or .onnx file"},
    {"chip", "--chip", "string", "910b1 to 910b4, a3, a5, or a part such as 910b4-1"},
    {"define", "-D", "string", "Dims to fix at compile time, as M=256,N=128"},
    {"range", "--range", "string", "The range of an imported model's dim, as tokens=1..4096"},
    {"fuse", "--fuse", "boolean", "Let all stages be fused"},
    {"compose", "--compose", "string", "stream for a chain of launches, or single for one launch"},
    {"explain", "--explain", "boolean", "Also say what became of each seam, and what the workspace holds and why"},
    {"batch_invariant", "--batch-invariant", "boolean", "Give a row the same bits whatever else is in the batch"},
    {"target", "--target", "string", "auto, npu or sim"},
    {"at", "--at", "string", "One point instead of the sweep, as M=256,N=128"},
    {"output", "-o", "string", "Where to write kernel.so, or the text of emit"},
    {"emit", "--emit", "string",
     "Give this text instead of a kernel: cpp, program, stages, schedule, graph, loops or tile"},
    {"query", NULL, "string", "Names or words, such as softmax, TROWSUM or gather rows"},
};

#define OF_PROGRAM " source path chip define range fuse compose batch_invariant target "
static const struct {
    const char *name, *parameters, *description;
} tools[] = {
    {"check", OF_PROGRAM, "Check a program's contract, and show its stages, seams, launches and workspace."},
    {"compile", OF_PROGRAM "output emit explain ",
     "Compile a program into a kernel.so at output, or with emit into text such as PTO C++."},
    {"validate", OF_PROGRAM "at ",
     "Check every stage and the chain against float64. The simulator also finds races and deadlocks."},
    {"bench", OF_PROGRAM "at explain ",
     "Time each stage, source line and layer, and say what bounds each stage and what to try. Times are modelled "
     "unless they say device."},
    {"search_reference", " query ",
     "Search the reference of the stage language's functions and of the PTO instructions."},
};

typedef struct {
    ptoc_context *context; /* of one message */
    json_t *request, *result;
    int error;
    const char *problem;
    int tool;
    json_t *arguments;
} exchange;

static bool takes(const exchange *x, int tool, const char *name)
{
    return !strchr(name, ' ') && strstr(tools[tool].parameters, ptoc_format(x->context, " %s ", name));
}

static json_t *list_tools(const exchange *x)
{
    json_t *list = json_array();
    for (int i = 0; i < PTOC_COUNT(tools); i++) {
        json_t *properties = json_object();
        for (const parameter *p = parameters; p < parameters + PTOC_COUNT(parameters); p++)
            if (takes(x, i, p->name))
                json_object_set_new(properties, p->name,
                                    json_pack("{ss ss}", "type", p->type, "description", p->description));
        json_array_append_new(list, json_pack("{ss ss s{ss so sb}}", "name", tools[i].name, "description",
                                              tools[i].description, "inputSchema", "type", "object", "properties",
                                              properties, "additionalProperties", false));
    }
    return json_pack("{so}", "tools", list);
}

static json_t *tool_result(const char *text, bool is_error)
{
    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", json_text(text), "isError", is_error);
}

static bool is_boolean(const char *name)
{
    for (const parameter *p = parameters; p < parameters + PTOC_COUNT(parameters); p++)
        if (strcmp(p->name, name) == 0)
            return strcmp(p->type, "boolean") == 0;
    return false;
}

/* NULL if they are right. */
static const char *fault_in_arguments(const exchange *x)
{
    for (void *each = json_object_iter(x->arguments); each; each = json_object_iter_next(x->arguments, each)) {
        const char *name = json_object_iter_key(each);
        const json_t *value = json_object_iter_value(each);
        bool is_flag = is_boolean(name);
        if (!takes(x, x->tool, name))
            return ptoc_format(x->context, "%s takes no argument '%s'", tools[x->tool].name, name);
        if (is_flag ? !json_is_boolean(value) : !json_is_string(value))
            return ptoc_format(x->context, "'%s' must be a %s", name, is_flag ? "boolean" : "string");
    }
    if (takes(x, x->tool, "path") && !json_object_get(x->arguments, "path") == !json_object_get(x->arguments, "source"))
        return "give either 'source' or 'path'";
    return NULL;
}

static bool run_tool_in(const char *folder, void *user)
{
    exchange *x = user;
    const char *path = text_at(x->arguments, "path");
    if (!json_object_get(x->arguments, "path")) {
        ptoc_text source = {.context = x->context};
        ptoc_print(&source, "%s", text_at(x->arguments, "source"));
        if (!write_text(path = ptoc_format(x->context, "%s/program.pto", folder), &source))
            return false;
    }
    ptoc_command line = ptoc_line(x->context, tools[x->tool].name);
    for (const parameter *p = parameters; p < parameters + PTOC_COUNT(parameters); p++) {
        const json_t *value = json_object_get(x->arguments, p->name);
        if (p->option && value && !json_is_false(value))
            ptoc_add_words(x->context, &line, p->option, json_string_value(value));
    }
    ptoc_add_words(x->context, &line, "--", path);
    ptoc_outcome outcome = run_child(x->context, line, NULL, TOOL_SECONDS);
    const char *ending = !outcome.failure          ? *outcome.results ? "" : "done"
                         : outcome.exit_status < 0 ? outcome.failure
                                                   : "";
    x->result = tool_result(ptoc_format(x->context, "%s%s%s", outcome.results, outcome.output, ending),
                            outcome.failure != NULL);
    return true;
}

static void call_tool(exchange *x, const json_t *call)
{
    while (x->tool < PTOC_COUNT(tools) && !has_text(call, "name", tools[x->tool].name))
        x->tool++;
    x->arguments = json_object_get(call, "arguments");
    if (x->tool == PTOC_COUNT(tools)) {
        x->error = INVALID_PARAMETERS;
        x->problem = "there is no such tool";
    } else if (fault_in_arguments(x)) {
        x->result = tool_result(fault_in_arguments(x), true);
    } else if (takes(x, x->tool, "query")) {
        x->result = tool_result(search_reference(x->context, text_at(x->arguments, "query")), false);
    } else {
        with_scratch_folder(x->context, run_tool_in, x);
    }
}

static json_t *initialise(const json_t *offer)
{
    const char *version = protocol_versions[0];
    for (int i = 0; i < PTOC_COUNT(protocol_versions); i++)
        version = has_text(offer, "protocolVersion", protocol_versions[i]) ? protocol_versions[i] : version;
    return json_pack("{ss s{s{}} s{ss ss}}", "protocolVersion", version, "capabilities", "tools", "serverInfo", "name",
                     "ptoc", "version", PTOC_VERSION);
}

static bool serve(ptoc_context *scratch, void *user)
{
    exchange *x = user;
    const json_t *given = json_object_get(x->request, "params");
    x->context = scratch;
    if (has_text(x->request, "method", "initialize")) {
        x->result = initialise(given);
    } else if (has_text(x->request, "method", "ping")) {
        x->result = json_object();
    } else if (has_text(x->request, "method", "tools/list")) {
        x->result = list_tools(x);
    } else if (has_text(x->request, "method", "tools/call")) {
        call_tool(x, given);
    } else {
        x->error = NO_SUCH_METHOD;
        x->problem = "there is no such method";
    }
    return true;
}

/* Notifications and responses get no answer. */
static void answer(ptoc_context *context, const char *line)
{
    exchange x = {.request = json_loads(line, JSON_DECODE_ANY, NULL),
                  .error = INTERNAL_ERROR,
                  .problem = "the server failed; see its standard error"};
    json_t *id = json_object_get(x.request, "id");
    bool is_message = json_is_object(x.request), is_request = is_message && id && json_object_get(x.request, "method");
    if (!is_message) {
        x.error = x.request ? INVALID_REQUEST : PARSE_ERROR;
        x.problem = "expected a JSON object on one line";
    } else if (is_request) {
        with_scratch_context(context, serve, &x);
    }
    if (is_request || !is_message) {
        json_t *body = x.result ? x.result : json_pack("{si ss}", "code", x.error, "message", x.problem);
        json_t *response = json_pack("{ss sO? so}", "jsonrpc", "2.0", "id", id, x.result ? "result" : "error", body);
        json_dumpf(response, stdout, JSON_COMPACT);
        json_decref(response);
        putchar('\n');
        fflush(stdout);
    }
    json_decref(x.request);
}

static exit_status mcp(const invocation *call)
{
    char *line = NULL;
    size_t capacity = 0;
    while (getline(&line, &capacity, stdin) > 0)
        if (line[strspn(line, " \t\r\n")])
            answer(call->context, line);
    free(line);
    return STATUS_OK;
}

const command mcp_command = {
    .name = "mcp",
    .synopsis = "",
    .summary = "Serve tools to coding agents, by the Model Context Protocol",
    .run = mcp,
};
