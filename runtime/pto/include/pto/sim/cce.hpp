// What bisheng provides with no #include, for a host compiler. ptoc includes this ahead of the source in each pass.
#pragma once

#include "pto/sim/bridge.h"
#include "pto/sim/small_float.hpp"

#include <cstddef>
#include <cstdint>
#include <typeinfo>

// ptoc finds these in the preprocessed text, and rewrites what they mark. A linter or an editor sees plain C++.
#define __global__ __global__
#if defined(PTOC_SIM_REWRITES)
#define __aicore__ [aicore]
#define __ubuf__ __ubuf__
#define __gm__ __gm__
#else
#define __aicore__
#define __ubuf__
#define __gm__
#endif

#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __fbuf__
#define __biasbuf__
#define __tf__
#define __in__
#define __out__
#define __schedmode__(mode)
#define __cce_get_tile_ptr(data) (data)

using half = ptoc_sim::SmallFloat<5>;
using bfloat16_t = ptoc_sim::SmallFloat<8>;
#define __fp16 half
using float16_t = half;
using float32_t = float;

using float8_e4m3_t = ptoc_sim::Opaque<PTOC_F8E4M3>;
using float8_e5m2_t = ptoc_sim::Opaque<PTOC_F8E5M2>;
using float8_e8m0_t = ptoc_sim::Opaque<PTOC_E8M0>;
using float4_e2m1x2_t = ptoc_sim::Opaque<PTOC_F4E2M1>;
// Tiles of these types can be declared. Using one is reported as not modelled.
using hifloat8_t = ptoc_sim::Opaque<PTOC_DTYPE_COUNT>;
using float4_e1m2x2_t = ptoc_sim::Opaque<PTOC_DTYPE_COUNT + 1>;

enum pipe_t {
    PIPE_S = PTOC_PIPE_S,
    PIPE_V = PTOC_PIPE_V,
    PIPE_M = PTOC_PIPE_M,
    PIPE_MTE1 = PTOC_PIPE_MTE1,
    PIPE_MTE2 = PTOC_PIPE_MTE2,
    PIPE_MTE3 = PTOC_PIPE_MTE3,
    PIPE_FIX = PTOC_PIPE_FIX,
    PIPE_ALL = PTOC_PIPE_ALL,
};
enum event_t : int { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
enum cache_line_t { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum dcci_dst_t { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC };
enum mem_dsb_t { DSB_ALL, DSB_DDR, DSB_UB, DSB_SEQ };

namespace ptoc_sim
{

#if defined(PTOC_SIM_A5)
constexpr ptoc_arch arch = PTOC_ARCH_A5;
#else
constexpr ptoc_arch arch = PTOC_ARCH_A2A3;
#endif
constexpr bool is_a5 = arch == PTOC_ARCH_A5;

#if defined(__DAV_CUBE__)
constexpr bool is_cube_pass = true;
#else
constexpr bool is_cube_pass = false;
#endif

// Where a call was written. An event converts to one by being waited for, which is how an instruction can end in
// either its events or a default argument that knows the caller's line.
struct Site : ptoc_pto_site {
    Site() : ptoc_pto_site{} {}
    Site(const char *in_file, int at_line) : ptoc_pto_site{in_file, at_line} {}
    template <class Event, class = typename Event::IsEvent>
    Site(Event &event, const char *in_file = __builtin_FILE(), int at_line = __builtin_LINE()) : Site(in_file, at_line)
    {
        event.Wait(*this);
    }
};
#define PTOC_HERE ::ptoc_sim::Site site = ::ptoc_sim::Site(__builtin_FILE(), __builtin_LINE())

#if defined(__CCE_AICORE__)
namespace
{
template <class Kernel, class Body> struct Enlisted {
    static void run(void *body)
    {
#if defined(PTOC_SIM_FFTS_IS_SET)
        ptoc_pto_set_ffts_base(PTOC_PTO_FFTS_ADDRESS);
#endif
        (*static_cast<Body *>(body))();
    }
    Enlisted() { ptoc_pto_enlist(&entry); }
    ptoc_pto_entry entry = {typeid(Kernel).name(), is_cube_pass, run, nullptr};
    static Enlisted instance;
};
template <class Kernel, class Body> Enlisted<Kernel, Body> Enlisted<Kernel, Body>::instance;
} // namespace
#endif

// A __global__ function becomes `struct Kernel {}; enter<Kernel>(__func__, [parameters]() mutable { body });`.
// The closure has one layout in all passes, so the host's bytes can be run as a core's.
template <class Kernel, class Body> void enter([[maybe_unused]] const char *name, [[maybe_unused]] const Body &body)
{
#if defined(__CCE_AICORE__)
    static_cast<void>(&Enlisted<Kernel, Body>::instance);
#else
    ptoc_pto_prepare(typeid(Kernel).name(), name, &body, sizeof body);
#endif
}

// `kernel<<<a, b, c>>>(arguments)` becomes `kernel(arguments), launch(a, b, c)`.
template <class Control = std::nullptr_t> void launch(int64_t blocks, Control = {}, void *stream = nullptr)
{
    ptoc_pto_launch(blocks, stream);
}

// Between these two, the simulator knows the tensors: it finds accesses outside them, and outputs left unwritten.
enum class Role { Input, Inout, Output, Workspace, PartialOutput };

inline void begin_call()
{
    ptoc_pto_begin_call();
}

inline void declare(const char *name, void *base, int64_t bytes, Role role)
{
    ptoc_pto_declare(name, base, bytes, static_cast<int>(role));
}

// After `declare`: nothing may be written between the tensor's elements. The strides count elements.
inline void declare_strides(const char *name, int64_t element_bytes, int rank, const int64_t *shape,
                            const int64_t *strides)
{
    ptoc_pto_declare_strides(name, element_bytes, rank, shape, strides);
}

// The text of the first fault, or nullptr.
inline const char *end_call()
{
    return ptoc_pto_end_call();
}

inline void check(bool holds, const char *text, PTOC_HERE)
{
    if (!holds)
        ptoc_pto_fault(site, text);
}

inline void promise(const void *tensor, int64_t bytes, int64_t run, int64_t part, const char *file, int line,
                    const char *text)
{
    ptoc_pto_promise({file, line}, text, tensor, bytes, run, part);
}

inline void end_promises(PTOC_HERE)
{
    ptoc_pto_end_promises(site);
}

struct Answer {
    ptoc_pto_question question;
    operator int64_t() const { return ptoc_pto_ask(question); }
};

} // namespace ptoc_sim

constexpr ptoc_sim::Answer block_idx{PTOC_PTO_BLOCK}, block_num{PTOC_PTO_BLOCKS};

inline int64_t get_block_idx()
{
    return ptoc_pto_ask(PTOC_PTO_BLOCK);
}

inline int64_t get_block_num()
{
    return ptoc_pto_ask(PTOC_PTO_BLOCKS);
}

inline int64_t get_subblockid()
{
    return ptoc_pto_ask(PTOC_PTO_SUBBLOCK);
}

inline int64_t get_subblockdim()
{
    return ptoc_pto_ask(PTOC_PTO_SUBBLOCKS);
}

inline int64_t get_coreid(PTOC_HERE)
{
    return ptoc_pto_core_id(site);
}

inline void set_flag(pipe_t from, pipe_t to, int64_t id, PTOC_HERE)
{
    ptoc_pto_set_flag(site, static_cast<ptoc_pipe>(from), static_cast<ptoc_pipe>(to), id);
}

inline void wait_flag(pipe_t from, pipe_t to, int64_t id, PTOC_HERE)
{
    ptoc_pto_wait_flag(site, static_cast<ptoc_pipe>(from), static_cast<ptoc_pipe>(to), id);
}

inline void pipe_barrier(pipe_t pipe, PTOC_HERE)
{
    ptoc_pto_barrier(site, static_cast<ptoc_pipe>(pipe));
}

inline void set_ffts_base_addr(uint64_t address)
{
    ptoc_pto_set_ffts_base(address);
}

inline void ffts_cross_core_sync(pipe_t pipe, uint64_t message, PTOC_HERE)
{
    ptoc_pto_signal(site, static_cast<ptoc_pipe>(pipe), message);
}

#if defined(PTOC_SIM_A5)
inline void wait_flag_dev(pipe_t pipe, int64_t id, PTOC_HERE)
{
    ptoc_pto_await(site, static_cast<ptoc_pipe>(pipe), id);
}
#else
inline void wait_flag_dev(int64_t id, PTOC_HERE)
{
    ptoc_pto_await(site, PTOC_PIPE_S, id);
}
#endif

// Sources for both architectures name these everywhere. On A2/A3, reaching one is a fault.
inline void set_intra_block(pipe_t pipe, int64_t id, PTOC_HERE)
{
    ptoc_pto_set_intra_block(site, static_cast<ptoc_pipe>(pipe), id);
}

inline void wait_intra_block(pipe_t pipe, int64_t id, PTOC_HERE)
{
    ptoc_pto_wait_intra_block(site, static_cast<ptoc_pipe>(pipe), id);
}

inline void dcci(const volatile void *address, int extent, int = CACHELINE_ALL, PTOC_HERE)
{
    ptoc_pto_flush(site, extent == ENTIRE_DATA_CACHE ? nullptr : const_cast<const void *>(address));
}

// What the scalar unit has stored precedes all that it issues afterwards.
inline void dsb(mem_dsb_t, PTOC_HERE)
{
    ptoc_pto_barrier(site, PTOC_PIPE_S);
}

// Not templates over one type, so that a source's own min and max are preferred.
template <class A, class B, class = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>>>
constexpr std::common_type_t<A, B> min(A a, B b)
{
    return b < a ? b : a;
}

template <class A, class B, class = std::enable_if_t<std::is_arithmetic_v<A> && std::is_arithmetic_v<B>>>
constexpr std::common_type_t<A, B> max(A a, B b)
{
    return a < b ? b : a;
}

inline void trap(PTOC_HERE)
{
    ptoc_pto_fault(site, "the kernel called trap()");
}

namespace cce
{
template <class... Values> void printf(const char *format, Values... values)
{
    __builtin_printf(format, values...);
}
} // namespace cce

#include "pto/sim/intrinsics.hpp"
#include "pto/sim/rewritten.hpp"
