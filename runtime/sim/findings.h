/* The kinds of finding after which a launch goes on. Each is an error unless it has been lowered to a warning. */
#ifndef PTOC_SIM_FINDINGS_H
#define PTOC_SIM_FINDINGS_H

typedef enum {
    PTOC_SIM_RACE,          /* between two pipes or cores */
    PTOC_SIM_NO_BARRIER,    /* within one pipe */
    PTOC_SIM_UNINITIALISED, /* such data is stored, or read by the scalar unit */
    PTOC_SIM_OVERREAD,      /* a load begins in a tensor and runs past its end */
    PTOC_SIM_STALE,         /* the scalar unit's cache is out of date */
    PTOC_SIM_FLAG,          /* one is left set, overflows, lacks its address, or is taken by the library */
    PTOC_SIM_SUSPECT,       /* legal, but seldom meant; a warning in hand-written code */
} ptoc_sim_finding;

/* As --warn spells it. */
static inline const char *ptoc_sim_finding_name(ptoc_sim_finding kind)
{
    static const char *const names[] = {"race", "barrier", "uninitialised", "overread", "stale", "flag", "suspect"};
    return names[kind];
}

#endif
