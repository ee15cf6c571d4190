// The library's own synchronisation: events between instructions, and barriers across cores.
#pragma once

// Where an instruction runs on one of several pipes, an event names the form.
// clang-format off
#define PTOC_OTHER_OPS(X) \
    X(SCALAR, S) X(VECTOR, V) X(TRESHAPE, S) X(TSTORE_VEC, MTE3) X(TSTORE_MAT, MTE3) X(TSTORE_ACC, FIX) \
    X(TMOV_V2V, V) X(TMOV_V2M, FIX) X(TMOV_M2B, MTE1) X(TMOV_M2L, MTE1) X(TMOV_M2R, MTE1) X(TMOV_M2S, FIX) \
    X(TMOV_A2V, FIX) X(TMOV_A2M, FIX) X(TEXTRACT_M2LR, MTE1) X(TEXTRACT_V2M, FIX) X(TEXTRACT_A2M, FIX) \
    X(TINSERT_A2M, FIX) X(TEXPANDS_MAT, MTE2) X(TFILLPAD_VEC, V) X(TFILLPAD_MAT, MTE2) X(MGATHER_VEC, V)
// clang-format on

namespace pto
{

enum class Op : uint16_t {
#define PTOC_INSTRUCTION(name, ...) name,
#include "ptoc/instructions.def"
    PTOC_OTHER_OPS(PTOC_INSTRUCTION)
#undef PTOC_INSTRUCTION
};

// What an instruction returns. Assigning it to an event sets the event's flag.
struct RecordEvent {
    ptoc_sim::Site site;
};

} // namespace pto

namespace ptoc_sim
{

// The pipe that the library's events take an instruction to run on, which for MSCATTER is not the true one.
constexpr pipe_t pipe_of(pto::Op op)
{
    constexpr pipe_t pipes[] = {
#define PTOC_INSTRUCTION(name, forms, pipe, ...) PIPE_##pipe,
#include "ptoc/instructions.def"
#undef PTOC_INSTRUCTION
#define PTOC_PIPE_OF(name, pipe) PIPE_##pipe,
        PTOC_OTHER_OPS(PTOC_PIPE_OF)
#undef PTOC_PIPE_OF
    };
    return op == pto::Op::TCI ? PIPE_S : op == pto::Op::MSCATTER ? PIPE_V : pipes[static_cast<int>(op)];
}

inline pto::RecordEvent issue(Site site, ptoc_opcode opcode, const ptoc_modifiers &modifiers, Optional a, Optional b,
                              Optional c = {}, Optional d = {}, Optional e = {}, Optional f = {})
{
    execute(site, opcode, modifiers, a, b, c, d, e, f);
    return {site};
}

inline pto::RecordEvent not_modelled(Site site, const char *what)
{
    ptoc_pto_not_modelled(site, what);
    return {site};
}

} // namespace ptoc_sim
#undef PTOC_OTHER_OPS

// The last parameters of an instruction: up to four events to wait for.
#define PTOC_EVENTS PTOC_HERE, ::ptoc_sim::Site = {}, ::ptoc_sim::Site = {}, ::ptoc_sim::Site = {}

namespace pto
{

template <Op Source, Op Target, bool PicksItsId = true, event_t Id = EVENT_ID0> struct Event {
    using IsEvent = void;
    static constexpr pipe_t srcPipe = ptoc_sim::pipe_of(Source), dstPipe = ptoc_sim::pipe_of(Target);
    int token = PicksItsId ? ptoc_pto_next_event(ptoc_pipe(srcPipe), ptoc_pipe(dstPipe)) : Id;

    Event() = default;
    Event(RecordEvent record) { Record(record.site); }
    Event &operator=(RecordEvent record)
    {
        Record(record.site);
        return *this;
    }

    Event &Init(PTOC_HERE) { return Record(site); }
    Event &Record(PTOC_HERE)
    {
        if constexpr (srcPipe != dstPipe)
            set_flag(srcPipe, dstPipe, token, site);
        return *this;
    }
    Event &Wait(PTOC_HERE)
    {
        if constexpr (srcPipe != dstPipe)
            wait_flag(srcPipe, dstPipe, token, site);
        else if constexpr (!ptoc_sim::is_a5 || srcPipe != PIPE_V)
            pipe_barrier(srcPipe, site);
        return *this;
    }
};

// Converting the arguments is what waits for them.
inline void TSYNC(ptoc_sim::Site, ptoc_sim::Site = {}, ptoc_sim::Site = {}, ptoc_sim::Site = {}) {}

template <Op Instruction> void TSYNC(PTOC_HERE)
{
    static_assert(!ptoc_sim::is_a5 || ptoc_sim::pipe_of(Instruction) != PIPE_V, "A5 has no barrier on the vector pipe");
    pipe_barrier(ptoc_sim::pipe_of(Instruction), site);
}

template <pipe_t From, pipe_t To>
void PtoSetWaitFlag(event_t set_id = EVENT_ID0, event_t wait_id = EVENT_ID0, PTOC_HERE)
{
    set_flag(From, To, set_id, site);
    wait_flag(From, To, wait_id, site);
}

constexpr uint16_t getFFTSMsg(uint16_t mode, uint16_t id, uint16_t count = 1)
{
    return static_cast<uint16_t>((count & 15) | (mode & 3) << 4 | (id & 15) << 8);
}

template <SyncCoreType Cores = SyncCoreType::AIVOnly> void SYNCALL(PTOC_HERE)
{
    ptoc_pto_sync_all(site, static_cast<int>(Cores));
}

template <SyncAllMode Mode, SyncCoreType Cores = SyncCoreType::AIVOnly, class Workspace>
void SYNCALL(Workspace &, int32_t = 0, PTOC_HERE)
{
    if constexpr (Mode == SyncAllMode::Hard)
        SYNCALL<Cores>(site);
    else
        ptoc_pto_not_modelled(site, "SYNCALL<SyncAllMode::Soft>");
}

} // namespace pto
