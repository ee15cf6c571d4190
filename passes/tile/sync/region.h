/* What the parts of `sync` share. A region is a stretch of one core's program that starts and ends with idle pipes. */
#ifndef PTOC_PASSES_TILE_SYNC_REGION_H
#define PTOC_PASSES_TILE_SYNC_REGION_H

#include "ptoc/tile.h"

enum {
    FIRST_EVENT = 1, /* the PTO library keeps id 0 for itself */
    EVENT_COUNT = 7,
    MOST_CARRIED_EVENTS = EVENT_COUNT - 1, /* one always stays free for a flag that is waited for at once */
};

/* --- The program --- */

typedef struct node node;

typedef struct {
    node *owner;       /* NULL at the region's top */
    node *loop, *nest; /* the innermost and the outermost loop around it, or NULL */
    int depth;
    node *nodes;
    int count;
    int last_gap;
} scope;

/* A step. The gaps between steps, where flags and barriers go, are numbered in the order of the text. */
struct node {
    ptoc_step *step;
    scope *parent;
    scope body, otherwise;
    int gap_before, gap_after;
    int first_access, end_access; /* its own, and those within it */
    bool always_turns;            /* a loop that runs at least once */
    struct buffer_facts *claimed;
};

typedef struct {
    ptoc_steps *block;
    ptoc_step *before;
    ptoc_location location;
    unsigned barriers, essential_barriers; /* a bit for each pipe, and for PTOC_PIPE_ALL */
    int first_action, end_action;
} gap;

typedef struct buffer_facts {
    const ptoc_buffer *buffer;
    node *claim; /* NULL unless it is claimed in the region */
    int period;  /* no slot comes back in fewer claims than this; 0 if it does not rotate */
    unsigned pipes;
    PTOC_ARRAY(int) accesses;
} buffer_facts;

typedef struct {
    const scope *where;       /* in which it is visible; NULL if that is more than the region */
    const ptoc_extent *value; /* of a `let` */
    bool is_expanded;
    PTOC_ARRAY(int) assignments; /* the gaps before them */
    const ptoc_extent *twin;     /* its value at another time */
    const ptoc_extent *later;    /* a loop variable's value in some later turn */
} symbol_facts;

/* Lines of `width` bytes, `pitch` apart, within `span` bytes from `offset`. Without a pitch all of the span counts. */
typedef struct {
    const ptoc_extent *offset, *span, *width, *pitch;
} area;

typedef struct {
    node *node;
    ptoc_pipe pipe;
    bool writes, is_atomic;
    bool only_follows;    /* it must follow earlier work, but later work follows another access of its instruction */
    bool is_signal;       /* it touches nothing, and follows the vector unit's work and scalar reads of memory */
    bool needs_barrier;   /* its pipe may overtake it */
    buffer_facts *buffer; /* on chip, or */
    const ptoc_window *window;
    const node *filled_claim; /* of which it loads a part that no other such access does; or NULL */
    area area;
    int64_t low, high; /* on chip: the addresses of the whole buffer */
    int column;        /* among the accesses that others depend on, or -1 */
} access;

/* --- What must be ordered --- */

/* How long ago an access ran: in this turn of every loop around it, before a loop went round (the further out, the
 * older), or some claims of its buffer ago. */
typedef int16_t age;
enum { NOT_PENDING = 0, THIS_TURN = 1, EARLIER_CLAIM = 16384 };

static inline age age_across(const node *loop)
{
    return (age)(EARLIER_CLAIM - loop->body.depth);
}

static inline bool can_turn_twice(const node *loop)
{
    return loop->step->symbol->min < loop->step->symbol->max;
}

/* `sink` touches what `source` touched, in each run of `source` that is at least `from_age` old. */
typedef struct {
    const access *source, *sink;
    age from_age;
    const scope *scope; /* where it is to be ordered */
    int set_gap, wait_gap;
    int distance; /* in runs of the scope */
} dependence;

/* --- What orders it --- */

/* The order of things within a gap. */
typedef enum { DRAINING, SETTING, WAITING, RELAYING, PHASE_COUNT } phase;

/* With a distance of 0, a set and then a wait. Otherwise a wait and then a set, which a later run of the scope waits
 * for: that takes `distance` ids, which are all set before the outermost loop and waited for after it. */
typedef struct {
    ptoc_pipe from, to;
    const scope *scope;
    int set_at, wait_at; /* gap * PHASE_COUNT + phase */
    int distance;
    const ptoc_extent *slot; /* chooses among its ids */
    int id;
    bool is_dropped;
    int rows[MOST_CARRIED_EVENTS]; /* where the analysis keeps its tokens */
} flag;

typedef enum { PRIME, SET, WAIT, DRAIN } action_kind;

typedef struct {
    action_kind kind;
    flag *flag;
    int at, sequence;
} action;

typedef PTOC_ARRAY(flag *) flag_list;

typedef struct {
    ptoc_context *context;
    const ptoc_chip *chip;
    bool is_cube, writes_overlap;

    scope top;
    PTOC_ARRAY(gap) gaps;
    PTOC_ARRAY(access) accesses;
    ptoc_map buffers, symbols;

    PTOC_ARRAY(dependence) dependences; /* in the order of their sinks */
    flag_list flags;
    PTOC_ARRAY(action) actions; /* in the order of the text */
} region;

static inline int position(int gap_index, phase within)
{
    return gap_index * PHASE_COUNT + (int)within;
}

/* region.c: the steps from `first` up to `end` (exclusive, or NULL), and what they touch. */
void ptoc_survey_region(region *r, ptoc_step *first, ptoc_step *end);
symbol_facts *ptoc_facts_of_symbol(const region *r, const ptoc_symbol *symbol); /* NULL if the region leaves it alone */

/* overlap.c: whether two accesses to one buffer or tensor may meet. Both are in one run of `shared`; or `later` is in a
 * later turn of `loop`. */
bool ptoc_may_meet_within(region *r, const access *earlier, const access *later, const scope *shared);
bool ptoc_may_meet_across(region *r, const access *earlier, const access *later, const node *loop);

/* dependences.c */
void ptoc_find_dependences(region *r);

/* flags.c */
void ptoc_propose_flags(region *r); /* enough for every dependence between two pipes */
flag *ptoc_add_flag(region *r, flag proposal);
void ptoc_sort_flags(const region *r, flag_list *flags, int (*compare)(const flag *a, const flag *b)); /* stable */
void ptoc_list_actions(region *r); /* of the flags that are not dropped */

/* ordering.c */
void ptoc_place_barriers(region *r); /* for the dependences within a pipe that the flags leave open */
void ptoc_drop_needless_orders(region *r);

/* events.c: returns true if some flag had to become stricter. */
bool ptoc_assign_event_ids(region *r);

#endif
