/* A plugin in plain C. `echo` gives back its inputs, and `fail` warns and then fails. */

#include <kiln/kiln.h>
#include <string.h>

#ifndef PROBE_ABI_VERSION
#define PROBE_ABI_VERSION KILN_ABI_VERSION
#endif

static kiln_error* open_probe(kiln_runtime* runtime, const char* folder, void** state) {
    (void)folder;
    *state = runtime;
    return NULL;
}

static void close_probe(void* state) { (void)state; }

static kiln_error* call_probe(void* state, const char* op, const kiln_context* context, kiln_value* inputs,
                              kiln_value** outputs) {
    if (state != context->runtime) return kiln_error_create(KILN_ERROR_INTERNAL, "the state of another runtime", 0, 0);
    if (strcmp(op, "fail") == 0) {
        context->warn(context->host, "about to fail");
        return kiln_error_create(KILN_ERROR_VALUE, "it failed", 0, 0);
    }
    kiln_error* cancelled = context->progress(context->host, 0.5);
    if (!cancelled) *outputs = kiln_retain(inputs);
    return cancelled;
}

static const char* const ops[] = {"echo", "fail", NULL};

KILN_API const kiln_plugin kiln_plugin_entry = {PROBE_ABI_VERSION, sizeof(kiln_plugin), open_probe,
                                                close_probe,       call_probe,          ops};
