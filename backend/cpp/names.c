/* C++ identifiers for the user's names.
 *
 * Nearly every macro and every type of PTO's begins with a capital, so only a single capital, the usual name of a dim,
 * is kept as it is. A macro with parameters matters only before a parenthesis, and the names that stand there all have
 * a suffix of ours. What remains to avoid is listed here. */
#include "backend/cpp/writer.h"

#include <string.h>

static const char reserved_names[] =
    /* C++ */
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await co_return co_yield "
    "compl concept const const_cast consteval constexpr constinit continue decltype default delete do double "
    "dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace "
    "new noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires "
    "restrict return short signed sizeof static static_assert static_cast struct switch template this thread_local "
    "throw true try typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq std "
    "int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t "
    /* Macros of compilers and of the C library */
    "complex d_fileno errno h_errno h_addr i386 linux math_errhandling sched_priority stderr stdin stdout unix "
    /* CCE and PTO */
    "aicore aicpu block_idx block_num ffts_cross_core_sync get_block_idx get_block_num get_subblockid half host "
    "pipe_barrier pto set_ffts_base_addr set_flag set_intra_block set_mask_norm set_vector_mask tile_size wait_flag "
    "wait_flag_dev wait_intra_block set_atomic_none bfloat16_t event_t "
    "float8_e4m3_t float8_e5m2_t float8_e8m0_t float4_e2m1x2_t "
    /* The emitted file's own */
    "add_strides add_tensor block_dim call_kernel device dims fail floor_div floor_mod launch max_of min_of "
    "signal_address "
    "check_launch queue_kernels signal_message stream tensors workspace workspace_bytes kAmongVectors kCubeAndVectors ";

/* The C library defines many fields of its structures as macros. */
static const char *const reserved_prefixes[] = {"ptoc_", "sa_", "si_", "sigev_", "st_"};

typedef struct {
    bool is_taken;
    bool is_argument; /* and so taken outside the functions */
    int last_number;  /* of those in scope that were numbered from this stem */
} spelling;

typedef struct ptoc_binding {
    const void *object;
    const char *hidden; /* the object's name further out */
    spelling *own, *stem;
    int earlier_number;
} ptoc_binding;

static spelling *spelling_of(ptoc_cpp_writer *w, const char *name, size_t length)
{
    void **slot = ptoc_map_slot(w->context, &w->spellings, name, length);
    if (!*slot) {
        spelling *fresh = ptoc_new(w->context, spelling);
        fresh->last_number = 1;
        *slot = fresh;
    }
    return *slot;
}

void ptoc_cpp_reserve_names(ptoc_cpp_writer *w)
{
    for (const char *name = reserved_names; *name; name = strchr(name, ' ') + 1)
        spelling_of(w, name, strcspn(name, " "))->is_taken = true;
}

static bool is_capital(char c)
{
    return c >= 'A' && c <= 'Z';
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Letters and digits, with single underscores between them. */
static char *plain_identifier(ptoc_context *context, const char *hint)
{
    char *name = ptoc_new_array(context, char, strlen(hint) + 1);
    size_t length = 0;
    for (const char *at = hint; *at; at++) {
        if (is_capital(*at) || is_digit(*at) || (*at >= 'a' && *at <= 'z'))
            name[length++] = *at;
        else if (length > 0 && name[length - 1] != '_')
            name[length++] = '_';
    }
    if (length > 0 && name[length - 1] == '_')
        name[length - 1] = '\0';
    return name;
}

static bool needs_prefix(const char *name)
{
    for (int i = 0; i < PTOC_COUNT(reserved_prefixes); i++)
        if (strncmp(name, reserved_prefixes[i], strlen(reserved_prefixes[i])) == 0)
            return true;
    return is_digit(name[0]);
}

static const char *safe_stem(ptoc_context *context, const char *hint, const char *suffix)
{
    char *name = plain_identifier(context, ptoc_format(context, "%s_%s", hint, suffix));
    if (is_capital(name[0]) && name[1])
        for (char *at = name; *at; at++)
            if (is_capital(*at))
                *at = (char)(*at - 'A' + 'a');
    if (!name[0])
        return "value";
    return needs_prefix(name) ? ptoc_format(context, "v_%s", name) : name;
}

static void set_name(ptoc_cpp_writer *w, const void *object, const char *name)
{
    *ptoc_map_slot(w->context, &w->bindings, (const void *)&object, sizeof object) = (void *)name;
}

const char *ptoc_cpp_name(const ptoc_cpp_writer *w, const void *object)
{
    return ptoc_map_get(&w->bindings, (const void *)&object, sizeof object);
}

const char *ptoc_cpp_bind(ptoc_cpp_writer *w, const void *object, const char *hint, const char *suffix)
{
    const char *stem = safe_stem(w->context, hint, suffix), *name = stem;
    ptoc_binding *binding = ptoc_new(w->context, ptoc_binding);
    binding->object = object;
    binding->hidden = ptoc_cpp_name(w, object);
    binding->own = binding->stem = spelling_of(w, stem, strlen(stem));
    binding->earlier_number = binding->stem->last_number;
    while (binding->own->is_taken || (binding->own->is_argument && !w->function)) {
        name = safe_stem(w->context, stem, ptoc_format(w->context, "%d", ++binding->stem->last_number));
        binding->own = spelling_of(w, name, strlen(name));
    }
    binding->own->is_taken = true;
    ptoc_push(w->context, &w->scope, binding);
    set_name(w, object, name);
    return name;
}

void ptoc_cpp_bind_argument(ptoc_cpp_writer *w, const void *object, const char *hint, const char *suffix)
{
    ptoc_cpp_bind(w, object, hint, suffix);
    *w->scope.items[w->scope.count - 1]->own = (spelling){.is_argument = true, .last_number = 1};
}

void ptoc_cpp_bind_verbatim(ptoc_cpp_writer *w, const void *object, const char *expression)
{
    set_name(w, object, expression);
}

void ptoc_cpp_leave_scope(ptoc_cpp_writer *w, int scope_count)
{
    while (w->scope.count > scope_count) {
        const ptoc_binding *binding = w->scope.items[--w->scope.count];
        binding->own->is_taken = false;
        binding->stem->last_number = binding->earlier_number;
        set_name(w, binding->object, binding->hidden);
    }
}
