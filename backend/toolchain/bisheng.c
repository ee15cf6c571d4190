/* Builds bisheng's command line from a description, and runs it. backend/toolchain/bisheng/ has the descriptions. */
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include <libxml/parser.h>
#include <libxml/xmlschemas.h>

#include "backend/toolchain/cpp_job.h"
#include "backend/toolchain/pto_isa.h"

static const ptoc_location nowhere;

typedef struct {
    ptoc_context *context;
    ptoc_source *source;
    bool failed;
} description_reader;

static void report(description_reader *reader, const xmlError *error)
{
    const char *message = error && error->message ? error->message : "it cannot be read";
    ptoc_location where = {reader->source, error && error->line > 0 ? error->line : 1, 1};
    if (!reader->failed)
        ptoc_error(reader->context, where, "not a description of bisheng's flags: %.*s", (int)strcspn(message, "\n"),
                   message);
    reader->failed = true;
}

#if LIBXML_VERSION >= 21200
static void report_violation(void *reader, const xmlError *error)
#else
static void report_violation(void *reader, xmlError *error)
#endif
{
    report(reader, error);
}

static void check_against_schema(description_reader *reader, xmlDoc *document, const char *schema_text)
{
    xmlSchemaParserCtxt *parser = xmlSchemaNewMemParserCtxt(schema_text, (int)strlen(schema_text));
    xmlSchema *schema = xmlSchemaParse(parser);
    xmlSchemaValidCtxt *validator = xmlSchemaNewValidCtxt(schema);
    xmlSchemaSetValidStructuredErrors(validator, report_violation, reader);
    if (document->intSubset)
        report(reader, &(xmlError){.message = (char[]){"it may not have a DOCTYPE"}});
    else if (xmlSchemaValidateDoc(validator, document) != 0)
        report(reader, NULL);
    xmlSchemaFreeValidCtxt(validator);
    xmlSchemaFree(schema);
    xmlSchemaFreeParserCtxt(parser);
}

static const char *installed_description(ptoc_context *context, const char *name, const char *suffix)
{
    return ptoc_installed_path(context, ptoc_format(context, "share/ptoc/bisheng/%s.%s", name, suffix));
}

/* The caller frees the document. */
static xmlDoc *read_description(ptoc_context *context, const char *name_or_path)
{
    bool is_built_in = strcmp(name_or_path, "full") == 0 || strcmp(name_or_path, "minimal") == 0;
    const char *path = is_built_in ? installed_description(context, name_or_path, "xml") : name_or_path;
    const char *schema_path = installed_description(context, "bisheng", "xsd");
    size_t size = 0;
    const char *schema = path && schema_path ? ptoc_read_whole_file(context, schema_path, NULL) : NULL;
    const char *text = schema ? ptoc_read_whole_file(context, path, &size) : NULL;
    if (!text)
        return NULL;

    description_reader reader = {.context = context, .source = ptoc_new(context, ptoc_source)};
    *reader.source = (ptoc_source){path, text};
    xmlParserCtxt *parser = xmlNewParserCtxt();
    xmlDoc *document = xmlCtxtReadMemory(parser, text, size < INT_MAX ? (int)size : INT_MAX, path, NULL,
                                         XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    if (document)
        check_against_schema(&reader, document, schema);
    else
        report(&reader, xmlCtxtGetLastError(parser));
    xmlFreeParserCtxt(parser);
    if (!reader.failed)
        return document;
    xmlFreeDoc(document);
    return NULL;
}

static const char *attribute(const xmlNode *element, const char *name)
{
    const xmlAttr *found = xmlHasProp(element, (const xmlChar *)name);
    return found && found->children ? (const char *)found->children->content : NULL;
}

static bool suits_cann(xmlDoc *description, const char *version)
{
    const char *oldest = attribute(xmlDocGetRootElement(description), "oldest-cann");
    long major = version ? strtol(version, NULL, 10) : 0;
    return !oldest || major <= 0 || major >= strtol(oldest, NULL, 10);
}

static xmlDoc *choose_description(const ptoc_cpp_job *job)
{
    const ptoc_cpp_build *build = job->build;
    xmlDoc *description = read_description(job->context, build->flag_set ? build->flag_set : "full");
    if (!description || build->flag_set || suits_cann(description, build->toolchain->cann_version))
        return description;
    xmlFreeDoc(description);
    ptoc_note(job->context, nowhere, "using --bisheng-flags minimal for CANN %s", build->toolchain->cann_version);
    return read_description(job->context, "minimal");
}

static bool allows(const xmlNode *element, const char *name, const char *actual)
{
    const char *wanted = attribute(element, name);
    return !wanted || strcmp(wanted, actual) == 0;
}

static const char *fill_in(const ptoc_cpp_job *job, const char *word, size_t length)
{
    const ptoc_toolchain *toolchain = job->build->toolchain;
    const char *const slots[][2] = {{"{home}", toolchain->cann.value},
                                    {"{toolkit}", toolchain->toolkit.value},
                                    {"{source}", job->source},
                                    {"{output}", job->library}};
    ptoc_text text = {.context = job->context};
    for (const char *at = word; at < word + length;) {
        int slot = 0;
        while (slot < PTOC_COUNT(slots) && strncmp(at, slots[slot][0], strlen(slots[slot][0])) != 0)
            slot++;
        if (slot < PTOC_COUNT(slots)) {
            ptoc_print(&text, "%s", slots[slot][1]);
            at += strlen(slots[slot][0]);
        } else {
            ptoc_print(&text, "%c", *at++);
        }
    }
    return ptoc_text_string(&text);
}

static void add_flags(const ptoc_cpp_job *job, const xmlNode *element, ptoc_command *command)
{
    static const char spaces[] = " \t\r\n";
    if (!allows(element, "arch", ptoc_arch_word(job->build->chip->arch)) ||
        !allows(element, "cores", ptoc_cores_word(job->cores)) ||
        !allows(element, "mode", job->build->print_debug ? "print-debug" : "plain"))
        return;
    xmlChar *content = xmlNodeGetContent(element);
    /* Flags from a web page are parted by no-break spaces. */
    for (char *at = (char *)content; at && (at = strstr(at, "\xc2\xa0"));)
        memset(at, ' ', 2);
    for (const char *at = (const char *)content; at && *(at += strspn(at, spaces)); at += strcspn(at, spaces))
        ptoc_push(job->context, command, fill_in(job, at, strcspn(at, spaces)));
    xmlFree(content);
}

static void add_user_flags(const ptoc_cpp_job *job, ptoc_command *command)
{
    const ptoc_toolchain *toolchain = job->build->toolchain;
    ptoc_foreach (flag, &job->user_flags)
        ptoc_push(job->context, command, *flag);
    if (strcmp(toolchain->pto_lib.value, toolchain->toolkit.value) == 0)
        return;
    ptoc_push(job->context, command, ptoc_format(job->context, "-I%s/include", toolchain->pto_lib.value));
}

static void warn_of_headers(const ptoc_cpp_job *job)
{
    const ptoc_toolchain *toolchain = job->build->toolchain;
    const char *folder = toolchain->pto_lib.value;
    const char *lacks = ptoc_pto_isa_lacks(job->context, folder, job->build->source.text);
    if (lacks)
        ptoc_warning(job->context, nowhere, "the pto-isa in %s lacks %s, which %s may need: %s", folder, lacks,
                     job->build->source.path, ptoc_pto_isa_remedy(job->context, toolchain));
    if (job->build->print_debug && strcmp(folder, toolchain->toolkit.value) != 0)
        ptoc_warning(job->context, nowhere,
                     "with --print-debug, bisheng prefers any PTO headers in CANN to those in %s", folder);
}

/* clang's words for a flag of its own, and LLVM's for one after -mllvm. */
static bool is_about_flags(const char *output)
{
    return strcasestr(output, "unknown argument") || strcasestr(output, "unknown command line argument") ||
           strcasestr(output, "unsupported option");
}

static bool names_any(const char *output, const ptoc_command *flags)
{
    ptoc_foreach (flag, flags)
        if (strcmp(*flag, "-mllvm") != 0 && strstr(output, *flag))
            return true;
    return false;
}

bool ptoc_run_bisheng(const ptoc_cpp_job *job)
{
    ptoc_context *context = job->context;
    xmlDoc *description = choose_description(job);
    if (!description)
        return false;
    ptoc_command whole = {0}, required = {0}, optional = {0};
    ptoc_add_words(context, &whole, job->build->toolchain->bisheng.value);
    ptoc_add_words(context, &required, job->build->toolchain->bisheng.value);
    for (xmlNode *element = xmlFirstElementChild(xmlDocGetRootElement(description)); element;
         element = xmlNextElementSibling(element)) {
        int first = whole.count;
        if (strcmp((const char *)element->name, "flags") == 0)
            add_flags(job, element, &whole);
        else
            add_user_flags(job, &whole);
        for (int i = first; i < whole.count; i++)
            ptoc_add_words(context, attribute(element, "optional") ? &optional : &required, whole.items[i]);
    }
    xmlFreeDoc(description);
    warn_of_headers(job);

    ptoc_outcome outcome;
    ptoc_try_job_commands(job, 1, &whole, &outcome);
    if (outcome.failure && is_about_flags(outcome.output) && names_any(outcome.output, &optional)) {
        ptoc_note(context, nowhere, "building without %s, which this bisheng rejects",
                  ptoc_quote_command(context, &optional));
        ptoc_try_job_commands(job, 1, &required, &outcome);
    }
    if (!outcome.failure)
        return true;
    ptoc_report_job_failure(job, &whole, &outcome);
    if (is_about_flags(outcome.output))
        ptoc_note(context, nowhere, "an older bisheng may accept --bisheng-flags minimal");
    return false;
}
