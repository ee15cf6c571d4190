/* A run's steps as JUnit XML, for CI systems. */
#include "tools/lib/pipeline/run.h"

#include "tools/lib/report/document.h"

bool write_junit(const pipeline_run *run)
{
    ptoc_context *context = run->context;
    document file = {context, xmlNewDoc(BAD_CAST "1.0"), NULL};
    xmlNode *suite = add_element(&file, add_element(&file, NULL, "testsuites", NULL), "testsuite", NULL);
    const char *name = text_at(run->index, "kernel");
    int tests = 0, failures = 0, skipped = 0;
    foreach_json (record, json_object_get(run->index, "steps")) {
        xmlNode *test = with_attribute(&file, add_element(&file, suite, "testcase", NULL), "classname", name);
        with_attribute(&file, test, "name", title_of(context, record));
        tests++;
        if (has_passed(record))
            continue;
        bool is_advice = json_is_true(json_object_get(record, "advice"));
        xmlNode *problem = add_element(&file, test, is_advice ? "skipped" : "failure", text_at(record, "message"));
        with_attribute(&file, problem, "message", text_at(record, "status"));
        ++*(is_advice ? &skipped : &failures);
    }
    with_attribute(&file, suite, "name", name);
    with_attribute(&file, suite, "tests", ptoc_format(context, "%d", tests));
    with_attribute(&file, suite, "failures", ptoc_format(context, "%d", failures));
    with_attribute(&file, suite, "skipped", ptoc_format(context, "%d", skipped));
    ptoc_text text = as_xml(&file);
    xmlFreeDoc(file.tree);
    return write_in(run->folder, "reports/junit.xml", text);
}
