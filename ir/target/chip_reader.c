/* The schema checks a description's form and ranges, so reading it is only a matter of copying numbers into place. */
#include "ir/target/chip_reader.h"

#include <errno.h>
#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include <libxml/parser.h>
#include <libxml/xmlschemas.h>

typedef struct {
    const char *name;
    const char *text;
} builtin_file;

/* Defines `chip_schema` and `builtin_chips` from the files of ir/target/chips/. */
#include "builtin_chips.inc"

enum { KIB = 1024, MIB = 1024 * 1024, LARGEST_DESCRIPTION = MIB };

typedef enum { AS_DOUBLE, AS_INT, AS_KIB, AS_MIB } storage;

typedef struct {
    const char *element, *attribute;
    size_t offset;
    storage stored_as;
    const char *const *rows; /* the names that pick a row of an array, or NULL */
    int row_count;
    size_t row_bytes;
} field;

static const char *const path_names[PTOC_PATH_COUNT] = {
    [PTOC_GM_TO_UB] = "gm-to-ub",   [PTOC_GM_TO_L1] = "gm-to-l1",       [PTOC_UB_TO_GM] = "ub-to-gm",
    [PTOC_L1_TO_GM] = "l1-to-gm",   [PTOC_L0C_TO_GM] = "l0c-to-gm",     [PTOC_L1_TO_L0A] = "l1-to-l0a",
    [PTOC_L1_TO_L0B] = "l1-to-l0b", [PTOC_L1_TO_TABLE] = "l1-to-table", [PTOC_L0C_TO_L1] = "l0c-to-l1",
    [PTOC_L0C_TO_UB] = "l0c-to-ub", [PTOC_UB_TO_L1] = "ub-to-l1",       [PTOC_L1_FILL] = "l1-fill",
};

static const char *const vector_names[PTOC_VECTOR_OPERATION_COUNT] = {
    [PTOC_VECTOR_ADD] = "add",
    [PTOC_VECTOR_MULTIPLY] = "multiply",
    [PTOC_VECTOR_MULTIPLY_ADD] = "multiply-add",
    [PTOC_VECTOR_WITH_SCALAR] = "with-scalar",
    [PTOC_VECTOR_DIVIDE] = "divide",
    [PTOC_VECTOR_EXP] = "exp",
    [PTOC_VECTOR_LOG] = "log",
    [PTOC_VECTOR_SQRT] = "sqrt",
    [PTOC_VECTOR_RSQRT] = "rsqrt",
    [PTOC_VECTOR_COPY] = "copy",
    [PTOC_VECTOR_CONVERT] = "convert",
    [PTOC_VECTOR_COMPARE] = "compare",
    [PTOC_VECTOR_SELECT] = "select",
    [PTOC_VECTOR_REDUCE_REPEAT] = "reduce-repeat",
    [PTOC_VECTOR_REDUCE_BLOCK] = "reduce-block",
    [PTOC_VECTOR_SPREAD] = "spread",
    [PTOC_VECTOR_GATHER] = "gather",
    [PTOC_VECTOR_PATTERN_GATHER] = "pattern-gather",
    [PTOC_VECTOR_TRANSPOSE] = "transpose",
    [PTOC_VECTOR_SORT] = "sort",
    [PTOC_VECTOR_MERGE] = "merge",
};

#define FIELD(element, attribute, member, stored_as)                                                                   \
    {element, attribute, offsetof(ptoc_chip, member), stored_as, NULL, 1, 0}
#define COLUMN(element, attribute, member, names, row_type)                                                            \
    {element, attribute, offsetof(ptoc_chip, member), AS_DOUBLE, names, PTOC_COUNT(names), sizeof(row_type)}

static const field fields[] = {
    FIELD("cores", "groups", groups, AS_INT),
    FIELD("cores", "vectors-per-group", vectors_per_group, AS_INT),
    FIELD("cores", "megahertz", megahertz, AS_INT),
    FIELD("memories", "l2-mib", l2_bytes, AS_MIB),
    FIELD("memories", "ub-kib", memory_bytes[PTOC_UB], AS_KIB),
    FIELD("memories", "ub-reserved-kib", ub_reserved_bytes, AS_KIB),
    FIELD("memories", "l1-kib", memory_bytes[PTOC_L1], AS_KIB),
    FIELD("memories", "l0a-kib", memory_bytes[PTOC_L0A], AS_KIB),
    FIELD("memories", "l0b-kib", memory_bytes[PTOC_L0B], AS_KIB),
    FIELD("memories", "l0c-kib", memory_bytes[PTOC_L0C], AS_KIB),
    FIELD("memories", "bias-kib", memory_bytes[PTOC_BIAS], AS_KIB),
    FIELD("memories", "scaling-kib", memory_bytes[PTOC_SCALING], AS_KIB),
    COLUMN("path", "startup-cycles", paths[0].startup_cycles, path_names, ptoc_path_cost),
    COLUMN("path", "bytes-per-cycle", paths[0].bytes_per_cycle, path_names, ptoc_path_cost),
    COLUMN("vector", "cycles-per-repeat", vector[0].cycles_per_repeat, vector_names, ptoc_vector_cost),
    COLUMN("vector", "latency-cycles", vector[0].latency_cycles, vector_names, ptoc_vector_cost),
    FIELD("cube", "f16-macs-per-cycle", cube.f16_macs_per_cycle, AS_DOUBLE),
    FIELD("cube", "f32-macs-per-cycle", cube.f32_macs_per_cycle, AS_DOUBLE),
    FIELD("cube", "i8-macs-per-cycle", cube.i8_macs_per_cycle, AS_DOUBLE),
    FIELD("cube", "startup-cycles", cube.startup_cycles, AS_DOUBLE),
    FIELD("scalar", "issue-cycles", scalar.issue_cycles, AS_DOUBLE),
    FIELD("scalar", "access-cycles", scalar.access_cycles, AS_DOUBLE),
    FIELD("scalar", "count-mode-cycles", scalar.count_mode_cycles, AS_DOUBLE),
    FIELD("scalar", "queue-depth", scalar.queue_depth, AS_DOUBLE),
    FIELD("sync", "flag-cycles", sync.flag_cycles, AS_DOUBLE),
    FIELD("sync", "cross-core-cycles", sync.cross_core_cycles, AS_DOUBLE),
    FIELD("sync", "all-core-cycles", sync.all_core_cycles, AS_DOUBLE),
    FIELD("sync", "dispatch-cycles", sync.dispatch_cycles, AS_DOUBLE),
    FIELD("sync", "launch-ns", sync.launch_ns, AS_DOUBLE),
    FIELD("sync", "queued-launch-ns", sync.queued_launch_ns, AS_DOUBLE),
    FIELD("gm", "uncached-read-gbps", gm.uncached_read_gbps, AS_DOUBLE),
    FIELD("gm", "fill-gbps", gm.fill_gbps, AS_DOUBLE),
    FIELD("gm", "write-gbps", gm.write_gbps, AS_DOUBLE),
    FIELD("gm", "mixing-factor", gm.mixing_factor, AS_DOUBLE),
    FIELD("gm", "burst-overhead-bytes", gm.burst_overhead_bytes, AS_DOUBLE),
    FIELD("gm", "write-behind-bytes", gm.write_behind_bytes, AS_DOUBLE),
    FIELD("gm", "miss-latency-ns", gm.miss_latency_ns, AS_DOUBLE),
    FIELD("gm", "l2-read-gbps", gm.l2_read_gbps, AS_DOUBLE),
    FIELD("gm", "l2-write-gbps", gm.l2_write_gbps, AS_DOUBLE),
    FIELD("gm", "l2-line-bytes", gm.l2_line_bytes, AS_DOUBLE),
    FIELD("gm", "hit-latency-ns", gm.hit_latency_ns, AS_DOUBLE),
    FIELD("gm", "transfers-in-flight", gm.transfers_in_flight, AS_DOUBLE),
    FIELD("start", "first-block-ns", start.first_block_ns, AS_DOUBLE),
    FIELD("start", "next-block-ns", start.next_block_ns, AS_DOUBLE),
    FIELD("banks", "groups", banks.groups, AS_DOUBLE),
    FIELD("banks", "bank-bytes", banks.bank_bytes, AS_DOUBLE),
    COLUMN("vector", "cycles-without-conflict", banks.cycles_per_repeat[0], vector_names, double),
    FIELD("scalar", "vector-start-cycles", vector_start_cycles, AS_DOUBLE),
    FIELD("gm", "unaligned-row-cycles", unaligned_row_cycles, AS_DOUBLE),
};

enum { MOST_ROWS = PTOC_VECTOR_OPERATION_COUNT };
_Static_assert((int)PTOC_PATH_COUNT <= (int)MOST_ROWS, "`given` has a place for each row");

typedef struct {
    ptoc_context *context;
    const ptoc_source *source;
    ptoc_chip *chip;
    ptoc_chip *builtins; /* those read so far, by their place in `builtin_chips`; the others have a size of 0 */
    int soc_count;
    bool given[PTOC_COUNT(fields)][MOST_ROWS];
} reader;

static ptoc_location at_line(const reader *r, long line)
{
    return (ptoc_location){r->source, line > 0 ? (int)line : 1, 1};
}

/* Text in the document's memory, or NULL. */
static const char *attribute_of(const xmlNode *element, const char *name)
{
    const xmlAttr *attribute = xmlHasProp(element, (const xmlChar *)name);
    return attribute && attribute->children ? (const char *)attribute->children->content : NULL;
}

static bool is_named(const xmlNode *element, const char *name)
{
    return strcmp((const char *)element->name, name) == 0;
}

/* The decimal point is a full stop in every locale. */
static double parse_decimal(const char *text)
{
    const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    const double value = strtod_l(text, NULL, plain);
    freelocale(plain);
    return value;
}

static int row_of(const field *f, const xmlNode *element)
{
    int row = 0;
    while (f->rows && strcmp(f->rows[row], attribute_of(element, "name")) != 0)
        row++;
    return row;
}

static void store(ptoc_chip *chip, const field *f, int row, double value)
{
    void *place = (char *)chip + f->offset + (size_t)row * f->row_bytes;
    switch (f->stored_as) {
    case AS_DOUBLE:
        *(double *)place = value;
        break;
    case AS_INT:
        *(int *)place = (int)value;
        break;
    case AS_KIB:
        *(int64_t *)place = (int64_t)value * KIB;
        break;
    case AS_MIB:
        *(int64_t *)place = (int64_t)value * MIB;
        break;
    }
}

static bool read_fields(reader *r, const xmlNode *element)
{
    for (int i = 0; i < PTOC_COUNT(fields); i++) {
        const char *text = is_named(element, fields[i].element) ? attribute_of(element, fields[i].attribute) : NULL;
        if (!text)
            continue;
        const int row = row_of(&fields[i], element);
        if (r->given[i][row]) {
            ptoc_error(r->context, at_line(r, xmlGetLineNo(element)), "'%s' of <%s> is given twice",
                       fields[i].attribute, fields[i].element);
            return false;
        }
        r->given[i][row] = true;
        store(r->chip, &fields[i], row, parse_decimal(text));
    }
    return true;
}

static bool read_soc(reader *r, const xmlNode *element)
{
    if (r->soc_count == PTOC_MAX_SOCS) {
        ptoc_error(r->context, at_line(r, xmlGetLineNo(element)), "a chip may name at most %d SoCs", PTOC_MAX_SOCS);
        return false;
    }
    if (r->soc_count == 0)
        memset(r->chip->socs, 0, sizeof r->chip->socs);
    snprintf(r->chip->socs[r->soc_count++], sizeof r->chip->socs[0], "%s", attribute_of(element, "prefix"));
    return true;
}

static bool check_complete(const reader *r, const xmlNode *root)
{
    const ptoc_location where = at_line(r, xmlGetLineNo(root));
    const char *advice = "give every value, or start from a built-in chip with base=\"" PTOC_DEFAULT_CHIP "\"";
    if (!attribute_of(root, "arch")) {
        ptoc_error(r->context, where, "'arch' of <chip> is missing; %s", advice);
        return false;
    }
    for (int i = 0; i < PTOC_COUNT(fields); i++) {
        const field *f = &fields[i];
        for (int row = 0; row < f->row_count; row++) {
            if (r->given[i][row] || f->offset >= PTOC_FIRST_CHIP_BYTES)
                continue;
            const char *which = f->rows ? ptoc_format(r->context, " name=\"%s\"", f->rows[row]) : "";
            ptoc_error(r->context, where, "'%s' of <%s%s> is missing; %s", f->attribute, f->element, which, advice);
            return false;
        }
    }
    return true;
}

static const builtin_file *find_builtin(const char *name)
{
    for (int i = 0; i < PTOC_COUNT(builtin_chips); i++)
        if (strcasecmp(builtin_chips[i].name, name) == 0)
            return &builtin_chips[i];
    return NULL;
}

static const ptoc_chip *read_builtin(ptoc_context *context, ptoc_chip *builtins, const builtin_file *file);

static bool read_base(const reader *r, const xmlNode *root, const char *base)
{
    if (find_builtin(base)) {
        *r->chip = *read_builtin(r->context, r->builtins, find_builtin(base));
        return true;
    }
    ptoc_error(r->context, at_line(r, xmlGetLineNo(root)), "the base '%s' is not a built-in chip; those are %s", base,
               ptoc_builtin_chip_names(r->context));
    return false;
}

static void read_identity(ptoc_chip *chip, const xmlNode *root)
{
    chip->size = sizeof *chip;
    memset(chip->name, 0, sizeof chip->name);
    snprintf(chip->name, sizeof chip->name, "%s", attribute_of(root, "name"));
    const char *arch = attribute_of(root, "arch"), *calibrated = attribute_of(root, "calibrated");
    if (arch)
        chip->arch = strcmp(arch, "a5") == 0 ? PTOC_ARCH_A5 : PTOC_ARCH_A2A3;
    chip->is_calibrated = calibrated && (strstr(calibrated, "true") || strchr(calibrated, '1'));
}

static bool read_chip(reader *r, xmlNode *root)
{
    memset(r->chip, 0, sizeof *r->chip);
    const char *base = attribute_of(root, "base");
    if (base && !read_base(r, root, base))
        return false;
    read_identity(r->chip, root);
    for (xmlNode *element = xmlFirstElementChild(root); element; element = xmlNextElementSibling(element))
        if (!(is_named(element, "soc") ? read_soc(r, element) : read_fields(r, element)))
            return false;
    if (!base && !check_complete(r, root))
        return false;
    if (ptoc_usable_bytes(r->chip, PTOC_UB) > 0)
        return true;
    ptoc_error(r->context, at_line(r, xmlGetLineNo(root)), "'ub-reserved-kib' must be less than 'ub-kib'");
    return false;
}

static void report(const reader *r, const xmlError *error)
{
    const char *message = error && error->message ? error->message : "cannot be parsed";
    ptoc_error(r->context, at_line(r, error ? error->line : 0), "invalid chip description: %.*s",
               (int)strcspn(message, "\n"), message);
}

#if LIBXML_VERSION >= 21200
typedef const xmlError reported_error;
#else
typedef xmlError reported_error;
#endif

static void report_to_reader(void *user, reported_error *error)
{
    report(user, error);
}

static bool follows_schema(reader *r, xmlDoc *document)
{
    const xmlNode *root = xmlDocGetRootElement(document);
    /* Entities are declared there, and nothing in a description needs one. */
    if (document->intSubset) {
        ptoc_error(r->context, at_line(r, 1), "a chip description may not have a DOCTYPE");
        return false;
    }
    const char *version = attribute_of(root, "version");
    if (is_named(root, "chip") && version && strcmp(version, "1") != 0) {
        ptoc_error(r->context, at_line(r, xmlGetLineNo(root)),
                   "this chip description is of version %s, but this ptoc reads version 1", version);
        return false;
    }
    xmlSchemaParserCtxt *parser = xmlSchemaNewMemParserCtxt(chip_schema, (int)strlen(chip_schema));
    xmlSchema *schema = xmlSchemaParse(parser);
    xmlSchemaValidCtxt *validator = xmlSchemaNewValidCtxt(schema);
    xmlSchemaSetValidStructuredErrors(validator, report_to_reader, r);
    const int verdict = xmlSchemaValidateDoc(validator, document);
    xmlSchemaFreeValidCtxt(validator);
    xmlSchemaFree(schema);
    xmlSchemaFreeParserCtxt(parser);
    if (verdict < 0)
        report(r, NULL);
    return verdict == 0;
}

/* Parsing the schema takes longer than compiling a small program, so a test checks the built-in chips against it. */
static bool read_description(ptoc_context *context, ptoc_chip *builtins, const char *path, const char *text,
                             size_t length, ptoc_chip *chip)
{
    ptoc_source *source = ptoc_new(context, ptoc_source);
    *source = (ptoc_source){ptoc_format(context, "%s", path), text};
    reader r = {.context = context, .source = source, .chip = chip, .builtins = builtins};
    xmlParserCtxt *parser = xmlNewParserCtxt();
    if (!parser)
        ptoc_abandon(context, at_line(&r, 0), "out of memory");
    xmlDoc *document = xmlCtxtReadMemory(parser, text, (int)length, NULL, NULL,
                                         XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING);
    if (!document)
        report(&r, xmlCtxtGetLastError(parser));
    const bool is_read = document && (find_builtin(path) || follows_schema(&r, document)) &&
                         read_chip(&r, xmlDocGetRootElement(document));
    xmlFreeDoc(document);
    xmlFreeParserCtxt(parser);
    return is_read;
}

static const ptoc_chip *read_builtin(ptoc_context *context, ptoc_chip *builtins, const builtin_file *file)
{
    ptoc_chip *chip = &builtins[file - builtin_chips];
    if (!chip->size && !read_description(context, builtins, file->name, file->text, strlen(file->text), chip))
        ptoc_abandon(context, (ptoc_location){0}, "cannot read the built-in chip '%s'", file->name);
    return chip;
}

static const char *read_users_file(ptoc_context *context, const char *path, size_t *size)
{
    const ptoc_location nowhere = {0};
    char *text = ptoc_new_array(context, char, LARGEST_DESCRIPTION + 1);
    FILE *file = fopen(path, "rb");
    const size_t length = *size = file ? fread(text, 1, LARGEST_DESCRIPTION, file) : 0;
    const int failure = !file || ferror(file) ? errno : 0;
    if (file)
        fclose(file);

    if (failure == ENOENT && !strpbrk(path, "/."))
        ptoc_error(context, nowhere, "unknown chip '%s'; expected one of %s, or the path of a chip description", path,
                   ptoc_builtin_chip_names(context));
    else if (failure)
        ptoc_error(context, nowhere, "cannot read the chip description '%s': %s", path, strerror(failure));
    else if (length == LARGEST_DESCRIPTION)
        ptoc_error(context, nowhere, "'%s' is too large to be a chip description", path);
    else if (length == 0)
        ptoc_error(context, nowhere, "the chip description '%s' is empty", path);
    else
        return text;
    return NULL;
}

bool ptoc_is_builtin_chip(const char *name)
{
    return find_builtin(name) != NULL;
}

bool ptoc_load_chip(ptoc_context *context, const char *name_or_path, ptoc_chip *chip)
{
    ptoc_chip *builtins = ptoc_new_array(context, ptoc_chip, PTOC_COUNT(builtin_chips));
    if (find_builtin(name_or_path)) {
        *chip = *read_builtin(context, builtins, find_builtin(name_or_path));
        return true;
    }
    size_t length = 0;
    const char *text = read_users_file(context, name_or_path, &length);
    return text && read_description(context, builtins, name_or_path, text, length, chip);
}

const ptoc_chip *ptoc_load_builtin_chips(ptoc_context *context, int *count)
{
    *count = PTOC_COUNT(builtin_chips);
    ptoc_chip *builtins = ptoc_new_array(context, ptoc_chip, *count);
    for (int i = 0; i < *count; i++)
        read_builtin(context, builtins, &builtin_chips[i]);
    return builtins;
}

const char *ptoc_chip_for_soc(ptoc_context *context, const char *soc)
{
    const char *best = NULL;
    size_t longest = 0;
    int count = 0;
    const ptoc_chip *chips = ptoc_load_builtin_chips(context, &count);
    for (int i = 0; i < count; i++) {
        for (int j = 0; j < PTOC_MAX_SOCS && chips[i].socs[j][0]; j++) {
            const size_t length = strlen(chips[i].socs[j]);
            if (length > longest && strncmp(soc, chips[i].socs[j], length) == 0) {
                best = builtin_chips[i].name;
                longest = length;
            }
        }
    }
    return best;
}

const char *ptoc_builtin_chip_names(ptoc_context *context)
{
    ptoc_text names = {.context = context};
    for (int i = 0; i < PTOC_COUNT(builtin_chips); i++)
        ptoc_print(&names, "%s%s", i > 0 ? ", " : "", builtin_chips[i].name);
    return ptoc_text_string(&names);
}
