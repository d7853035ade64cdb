/* The C interface of kiln.
 *
 * A function that can fail returns a kiln_error, which the caller frees, or NULL. A value that comes back, through a
 * `kiln_value**` or from a kiln_make_ function, is a reference for the caller to release. Values passed in are only
 * borrowed. Values never change, and any thread may use them. Text is UTF-8.
 *
 * A struct that starts with `size` may grow: set that to its sizeof, and every member that you do not use to zero. */
#ifndef KILN_H
#define KILN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define KILN_API __attribute__((visibility("default")))
#define KILN_ABI_VERSION 1

typedef struct kiln_error kiln_error;
typedef struct kiln_value kiln_value;
typedef struct kiln_runtime kiln_runtime;

KILN_API const char* kiln_version(void);

/* Errors */

typedef enum kiln_error_kind {
    /* The input is wrong. */
    KILN_ERROR_SYNTAX = 1,
    KILN_ERROR_NAME,
    KILN_ERROR_TYPE,
    KILN_ERROR_VALUE,
    KILN_ERROR_INDEX,
    KILN_ERROR_FILE,
    KILN_ERROR_PLUGIN,
    KILN_ERROR_LIMIT,
    /* Something failed while running. */
    KILN_ERROR_MEMORY = 32,
    KILN_ERROR_DEVICE,
    KILN_ERROR_IO,
    KILN_ERROR_CANCELLED,
    KILN_ERROR_INTERNAL
} kiln_error_kind;

/* `line` and `column` count from 1, and are 0 for an error with no place. */
KILN_API kiln_error* kiln_error_create(kiln_error_kind kind, const char* message, int line, int column);
KILN_API void kiln_error_free(kiln_error* error);
KILN_API kiln_error_kind kiln_error_kind_of(const kiln_error* error);
KILN_API const char* kiln_error_message(const kiln_error* error);
KILN_API int kiln_error_line(const kiln_error* error);
KILN_API int kiln_error_column(const kiln_error* error);

/* Tensors */

typedef enum kiln_dtype {
    KILN_NO_DTYPE,
    KILN_BOOL,
    KILN_INT8,
    KILN_INT16,
    KILN_INT32,
    KILN_INT64,
    KILN_UINT8,
    KILN_UINT16,
    KILN_UINT32,
    KILN_UINT64,
    KILN_FLOAT16,
    KILN_BFLOAT16,
    KILN_FLOAT32,
    KILN_FLOAT64,
    KILN_COMPLEX64,
    KILN_COMPLEX128
} kiln_dtype;

/* NumPy's name for a dtype, and the reverse; KILN_NO_DTYPE for an unknown name. */
KILN_API const char* kiln_dtype_name(kiln_dtype dtype);
KILN_API kiln_dtype kiln_dtype_named(const char* name);

enum { KILN_HOST = 1, KILN_CUDA = 2 };

/* Laid out as DLPack's DLTensor, with its codes. */
typedef struct kiln_tensor {
    void* data;
    int32_t device_type; /* KILN_HOST or KILN_CUDA */
    int32_t device_id;
    int32_t ndim;
    uint8_t dtype_code;
    uint8_t dtype_bits;
    uint16_t dtype_lanes;
    const int64_t* shape;
    const int64_t* strides; /* In elements; NULL for row-major. */
    uint64_t byte_offset;
} kiln_tensor;

KILN_API void kiln_tensor_set_dtype(kiln_tensor* tensor, kiln_dtype dtype);
KILN_API kiln_dtype kiln_tensor_dtype(const kiln_tensor* tensor);

/* Values */

typedef enum kiln_kind {
    KILN_KIND_NONE,
    KILN_KIND_BOOL,
    KILN_KIND_INT,
    KILN_KIND_FLOAT,
    KILN_KIND_STRING,
    KILN_KIND_TENSOR,
    KILN_KIND_CSR,   /* Its items are data, indices, indptr and shape. */
    KILN_KIND_TEXTS, /* A column of text; its items are strings. */
    KILN_KIND_LIST,  /* Also a formula's tuple. */
    KILN_KIND_RECORD,
    KILN_KIND_FUNCTION,
    KILN_KIND_SOURCE,
    KILN_KIND_SINK
} kiln_kind;

KILN_API kiln_value* kiln_retain(kiln_value* value);
KILN_API void kiln_release(kiln_value* value);
/* NULL is the value none. */
KILN_API kiln_kind kiln_kind_of(const kiln_value* value);

/* Plain numbers are weak: they take the dtype of the array that they meet. */
KILN_API kiln_value* kiln_make_bool(int value);
KILN_API kiln_value* kiln_make_int(int64_t value);
KILN_API kiln_value* kiln_make_float(double value);
KILN_API kiln_value* kiln_make_string(const char* text, size_t length);
/* A list, a column of text, a record or a CSR matrix. Only a record reads `names`. */
KILN_API kiln_error* kiln_collect(kiln_kind kind, size_t count, kiln_value* const* items, const char* const* names,
                                  kiln_value** result);

/* These also take a tensor of one element, and wait for it. */
KILN_API kiln_error* kiln_as_int(kiln_value* value, int64_t* result);
KILN_API kiln_error* kiln_as_float(kiln_value* value, double* result);
/* What these give lives as long as the value does. */
KILN_API kiln_error* kiln_as_string(kiln_value* value, const char** text, size_t* length);
KILN_API kiln_error* kiln_as_tensor(kiln_value* value, kiln_tensor* result);
KILN_API const char* kiln_item_name(const kiln_value* record, size_t position);

KILN_API size_t kiln_count(const kiln_value* value);
KILN_API kiln_error* kiln_item(kiln_value* value, size_t position, kiln_value** result);
KILN_API kiln_error* kiln_field(kiln_value* record, const char* name, kiln_value** result);

/* A tensor over the caller's memory. Unless this fails, `release(owner)` is called once kiln is done with it. */
KILN_API kiln_error* kiln_wrap(const kiln_tensor* tensor, void (*release)(void* owner), void* owner,
                               kiln_value** result);
/* The rows from `first` up to `last`, without a copy. */
KILN_API kiln_error* kiln_slice(kiln_value* tensor, int64_t first, int64_t last, kiln_value** result);
/* Copies a tensor's elements to the host, row-major and as `dtype`. */
KILN_API kiln_error* kiln_read(kiln_value* tensor, kiln_dtype dtype, void* to, size_t bytes);
/* Makes the CUDA stream `stream` wait until a tensor on a GPU is written. */
KILN_API kiln_error* kiln_order_before(kiln_value* tensor, void* stream);

/* A string: as NumPy prints the value, or as JSON. */
KILN_API kiln_error* kiln_to_text(kiln_value* value, kiln_value** result);
KILN_API kiln_error* kiln_to_json(kiln_value* value, kiln_value** result);

/* Rows that come or go in pieces. A source has `read`, which gives none at its end; a sink has `write`. */
typedef struct kiln_rows {
    size_t size;
    void* state;
    kiln_error* (*read)(void* state, int64_t most_rows, kiln_value** rows);
    kiln_error* (*write)(void* state, kiln_value* rows);
    void (*release)(void* state);
    kiln_error* (*finish)(void* state); /* See kiln_finish_rows. */
    int64_t (*count)(void* state);
} kiln_rows;

KILN_API kiln_error* kiln_open_rows(const kiln_rows* rows, kiln_value** result);
KILN_API kiln_error* kiln_read_rows(kiln_value* source, int64_t most_rows, kiln_value** rows);
KILN_API kiln_error* kiln_write_rows(kiln_value* sink, kiln_value* rows);
/* Ends a pass: a source goes back to its start, and a sink is completed. A sink that is not leaves no file. */
KILN_API kiln_error* kiln_finish_rows(kiln_value* rows);
/* All of a source's rows, or -1 if that is not known. */
KILN_API int64_t kiln_row_count(const kiln_value* source);
/* A .npy file of any size. */
KILN_API kiln_error* kiln_open_npy(const char* path, kiln_value** source);
KILN_API kiln_error* kiln_create_npy(const char* path, kiln_value** sink);

/* Runtimes */

typedef struct kiln_config {
    size_t size;
    const char* device; /* auto, cpu, cuda or cuda:N; NULL for KILN_DEVICE, or else auto. */
    size_t plugin_path_count;
    const char* const* plugin_paths;
    void* listener; /* Passed to the callbacks; it must outlive the runtime. */
    void (*on_warning)(void* listener, const char* text);
    int (*on_progress)(void* listener, const char* task, double fraction); /* Nonzero cancels. */
    void* cuda_stream;   /* A stream to work on, in its own context. It must outlive the runtime. */
    int32_t profiles;    /* Whether to wait for each kernel and time it; see kiln_stats. */
    int32_t joins_ranks; /* Whether to share work with the other processes of an MPI launcher, if there is one. */
    int (*is_cancelled)(void* listener); /* Asked 20 times a second, on the thread of a long call. */
} kiln_config;

typedef enum kiln_precision { KILN_DEFAULT_PRECISION, KILN_ACCURATE, KILN_FAST } kiln_precision;

/* Wherever options are taken, NULL gives the defaults. */
typedef struct kiln_options {
    size_t size;
    const char* device; /* NULL for the runtime's. */
    kiln_dtype dtype;   /* Floating inputs are cast to it, and generators give it. */
    kiln_precision precision;
    int32_t threads; /* The block size on a GPU, the workers on a CPU. */
    int32_t has_seed;
    uint64_t seed;
    uint64_t stream; /* Calls with one seed and different streams share no random numbers. */
    double timeout;  /* In seconds, compiling included; 0 for none. */
} kiln_options;

typedef struct kiln_arguments {
    size_t size;
    size_t count;
    kiln_value* const* values;
    const char* const* names; /* NULL, or a name or NULL for each value. */
    size_t output_count;      /* Row-major tensors to write the call's arrays into, in order. */
    kiln_value* const* outputs;
} kiln_arguments;

KILN_API kiln_error* kiln_runtime_create(const kiln_config* config, kiln_runtime** result);
/* Zero is no limit. */
typedef struct kiln_limits {
    size_t size;
    size_t allow_count;
    const char* const* allow; /* The host's functions, and the plugins or their parts, that may be used; "*" for all. */
    size_t max_bytes;         /* Of the arrays that the scope has made and that still live. */
    double timeout;           /* In seconds, for each call, compiling included. */
} kiln_limits;
/* A runtime for one user's formulas: its definitions are private, and it shares its host's kernels. Destroy it first.
 */
KILN_API kiln_error* kiln_scope_create(kiln_runtime* runtime, const kiln_limits* limits, kiln_runtime** result);
KILN_API void kiln_runtime_destroy(kiln_runtime* runtime);
/* Ends the calls under way on a runtime and its scopes. Any thread, or a signal handler, may call it. */
KILN_API void kiln_cancel(kiln_runtime* runtime);
/* Waits until the devices that the runtime has used are idle, and so is the compiler of any interrupted call. */
KILN_API kiln_error* kiln_synchronize(kiln_runtime* runtime);
/* Copies a tensor to `device`, or to the runtime's. */
KILN_API kiln_error* kiln_copy(kiln_runtime* runtime, kiln_value* tensor, const char* device, kiln_value** result);
/* A record: device, compiled, cache_hits, launches, peak_bytes, seconds; and if the runtime profiles, kernels: a list
 * of records of name, calls and seconds. Then, if `reset`, counts start again. */
KILN_API kiln_error* kiln_stats(kiln_runtime* runtime, int reset, kiln_value** result);
/* A list of records, one for each device and library: name, found, detail. */
KILN_API kiln_error* kiln_diagnose(kiln_runtime* runtime, kiln_value** result);

/* Ranks: see docs/scaling.md. Every rank must make the same calls of ops, of pipelines and of the last three functions
 * here, in one order. Arrays that cross between ranks come on the host. A runtime that has joined none is rank 0 of 1.
 */

KILN_API int kiln_rank(const kiln_runtime* runtime);
KILN_API int kiln_rank_count(const kiln_runtime* runtime);
/* The sum of the ranks' numbers or arrays, or of lists and records of them. A rank with nothing to add gives none. */
KILN_API kiln_error* kiln_all_reduce(kiln_runtime* runtime, kiln_value* own, kiln_value** result);
/* A list of each rank's value. */
KILN_API kiln_error* kiln_gather(kiln_runtime* runtime, kiln_value* own, kiln_value** result);
/* Takes over this rank's error, or NULL, and gives every rank the same one, or NULL if none has failed. */
KILN_API kiln_error* kiln_agree(kiln_runtime* runtime, kiln_error* own);

/* Files, by their extension: .npy, .npz, .csv, .tsv, .txt and, unless `runtime` is NULL, its plugins' formats. Either
 * every file is written or none is. `options` is none, or a record of the format's own. */
KILN_API kiln_error* kiln_load(kiln_runtime* runtime, const char* path, kiln_value* options, kiln_value** result);
KILN_API kiln_error* kiln_save(kiln_runtime* runtime, size_t count, const char* const* paths,
                               kiln_value* const* values);
/* A string: a whole UTF-8 file, without its byte-order mark. Any other encoding is refused. */
KILN_API kiln_error* kiln_read_text(const char* path, kiln_value** result);

/* Formulas */

/* Parses a formula, given as text or as a file. `entry` picks one of several defs; NULL picks the last. */
KILN_API kiln_error* kiln_function(kiln_runtime* runtime, const char* text, size_t length, const char* entry,
                                   kiln_value** result);
KILN_API kiln_error* kiln_function_from_file(kiln_runtime* runtime, const char* path, const char* entry,
                                             kiln_value** result);
/* Whether a formula is a lambda or a def, as against an expression. */
KILN_API int kiln_is_definition(const kiln_value* function);
/* A record: the names of its parameters; those of the optional ones, which have defaults; its source; its entry. */
KILN_API kiln_error* kiln_describe_function(kiln_value* function, kiln_value** result);
/* A raw kernel, as a function. Its declaration is YAML text or a record; see docs/kernels.md. */
KILN_API kiln_error* kiln_kernel(kiln_runtime* runtime, const char* name, kiln_value* declaration, kiln_value** result);
/* Makes a function a word of the language, for every call that starts afterwards. NULL removes the word. */
KILN_API kiln_error* kiln_define(kiln_runtime* runtime, const char* name, kiln_value* function, int replaces_built_in);
/* A record of the functions that are not built in, by name. */
KILN_API kiln_error* kiln_definitions(kiln_runtime* runtime, kiln_value** result);
/* The function with what its names mean now, and so the same in any runtime. Refuses an unknown name. */
KILN_API kiln_error* kiln_bind(kiln_runtime* runtime, kiln_value* function, kiln_value** result);
KILN_API kiln_error* kiln_call(kiln_runtime* runtime, kiln_value* function, const kiln_arguments* arguments,
                               const kiln_options* options, kiln_value** result);
/* What that call would do. A record: device; steps, stored and notes, as lines of text; and each kernel's source. */
KILN_API kiln_error* kiln_explain(kiln_runtime* runtime, kiln_value* function, const kiln_arguments* arguments,
                                  const kiln_options* options, kiln_value** result);

/* Plugins and pipelines */

/* A list of records, one for each plugin found: its manifest, its `folder`, and its `problem` if it is broken. */
KILN_API kiln_error* kiln_plugins(kiln_runtime* runtime, kiln_value** result);
/* `name` is PLUGIN.OP. The inputs and the result are records. */
KILN_API kiln_error* kiln_call_op(kiln_runtime* runtime, const char* name, kiln_value* inputs,
                                  const kiln_options* options, kiln_value** result);
/* `params` is a record of overrides, or NULL. Gives a record of what the pipeline prints. */
KILN_API kiln_error* kiln_run(kiln_runtime* runtime, const char* path, kiln_value* params, const char* output_folder,
                              const kiln_options* options, kiln_value** result);
/* The same, waiting for each step. Gives a record: printed; is_sweep; steps, each with its name, runs, seconds and
 * peak_bytes; figures, by name; and the seed (as text), device, dtype and precision that it used. */
KILN_API kiln_error* kiln_run_in_detail(kiln_runtime* runtime, const char* path, kiln_value* params,
                                        const char* output_folder, const kiln_options* options, kiln_value** result);
/* Gives one error with all the faults that can be known without running. kiln_run starts with this. */
KILN_API kiln_error* kiln_check(kiln_runtime* runtime, const char* path, kiln_value* params, const char* output_folder);

/* What an op is given. It lives until the op returns, and until then a GPU's context is the thread's current one. */
typedef struct kiln_context {
    size_t size;
    kiln_runtime* runtime;
    const kiln_options* options; /* With the device and a seed filled in. */
    void* host;                  /* Passed to the callbacks. */
    void (*warn)(void* host, const char* text);
    kiln_error* (*progress)(void* host, double fraction); /* Gives an error, for the op to return, if cancelled. */
    void* cuda_stream; /* On which a GPU's work is ordered; NULL for the legacy default stream. */
    /* These are NULL unless the op's manifest has `checkpoints` and the caller has named a file. */
    kiln_value* resumed; /* The state that an earlier call with these inputs kept last, if any. */
    kiln_error* (*is_checkpoint_due)(void* host, int* is_due); /* Every rank must ask, and gets one answer. */
    kiln_error* (*checkpoint)(void* host, kiln_value* state);
} kiln_context;

/* A plugin's library exports one of these, named kiln_plugin_entry. It has one state for each runtime, and its ops may
 * be called from several threads at once. Inputs have been checked against the manifest, and defaults filled in. */
typedef struct kiln_plugin {
    uint32_t abi_version;
    uint32_t size;
    kiln_error* (*open)(kiln_runtime* runtime, const char* folder, void** state);
    void (*close)(void* state);
    kiln_error* (*call)(void* state, const char* op, const kiln_context* context, kiln_value* inputs,
                        kiln_value** outputs);
    const char* const* ops; /* Their names and then NULL, to be checked against the manifest. */
} kiln_plugin;

#ifdef __cplusplus
}
#endif

#endif
