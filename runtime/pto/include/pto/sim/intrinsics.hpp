// The CCE intrinsics of A2/A3. Those that do work are the rows of intrinsics.def; the rest set or read a register.
#pragma once

#include "runtime/sim/cce/formats.def"

// These functions' own stores need no checking, and are many. See runtime/pto/scalar_access.c.
#define PTOC_UNWATCHED __attribute__((no_sanitize("thread")))

namespace ptoc_sim
{

// The simulator's type for an element. What it does not know is taken by its size.
template <class T> constexpr ptoc_dtype element_type()
{
    if constexpr (std::is_void_v<T>)
        return PTOC_U8;
    else if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>)
        return std::is_same_v<T, half> ? PTOC_F16 : PTOC_BF16;
    else if constexpr (std::is_same_v<T, float>)
        return PTOC_F32;
    else if constexpr (std::is_signed_v<T>)
        return sizeof(T) == 1 ? PTOC_I8 : sizeof(T) == 2 ? PTOC_I16 : sizeof(T) == 4 ? PTOC_I32 : PTOC_I64;
    else
        return sizeof(T) == 1 ? PTOC_U8 : sizeof(T) == 2 ? PTOC_U16 : sizeof(T) == 4 ? PTOC_U32 : PTOC_U64;
}

// Any argument, whole. The simulator cuts it to its field, and so can tell when that changes it.
struct Argument : ptoc_cce_argument {
    template <class T> PTOC_UNWATCHED Argument(T *pointer)
    {
        constexpr ptoc_dtype element = element_type<std::remove_cv_t<T>>();
        bits = (uint64_t)pointer;
        dtype = element;
    }
    template <class T, class = std::enable_if_t<std::is_enum_v<T> || std::is_convertible_v<T, double>>>
    PTOC_UNWATCHED Argument(T value)
    {
        if constexpr (std::is_floating_point_v<T>) {
            bits = __builtin_bit_cast(uint32_t, static_cast<float>(value));
            dtype = PTOC_F32;
        } else if constexpr (std::is_same_v<T, half> || std::is_same_v<T, bfloat16_t>) {
            bits = __builtin_bit_cast(uint16_t, value);
            dtype = element_type<T>();
        } else {
            bits = static_cast<uint64_t>(static_cast<int64_t>(value));
            dtype = PTOC_I64;
        }
    }
};

// A field of a word of configuration.
constexpr uint64_t bits_of(uint64_t word, int first, int count)
{
    return word >> first & ((uint64_t{1} << count) - 1);
}

} // namespace ptoc_sim

namespace __cce_scalar
{

enum Order_t { VALUE_INDEX, INDEX_VALUE, ONLY_VALUE, ONLY_INDEX };
enum ub_addr8_t { VA0, VA1, VA2, VA3, VA4, VA5, VA6, VA7 };
enum addr_cal_mode_t { inc, dec };
enum pad_t { PAD_NONE };
enum atomic_type_t { ATOMIC_NONE, ATOMIC_F32, ATOMIC_F16, ATOMIC_S16, ATOMIC_S32, ATOMIC_S8, ATOMIC_BF16 };
enum atomic_op_t { ATOMIC_SUM };
enum QuantMode_t {
    NoQuant = 0,
    F322F16 = 1,
    VREQ8 = 8,
    REQ8 = 9,
    VDEQF16 = 10,
    DEQF16 = 11,
    VSHIFTS322S16 = 12,
    SHIFTS322S16 = 13,
    F322BF16 = 16,
    VQF322B8_PRE = 23,
    QF322B8_PRE = 24,
    QF322F16_PRE = 32, // A5's, which shared code names
    QF322BF16_PRE = 34,
    VQS322BF16_PRE = 35,
    QS322BF16_PRE = 36,
};

#define PTOC_PARAMETER(kind, name, ...) ::ptoc_sim::Argument name PTOC_DEFAULT_##kind,
#define PTOC_DEFAULT_POINTER
#define PTOC_DEFAULT_SCALAR
#define PTOC_DEFAULT_FIELD
#define PTOC_DEFAULT_OPTIONAL = 0
#define PTOC_ARGUMENT(kind, name, ...) name,
#define PTOC_INTRINSIC(name, format, ...)                                                                              \
    PTOC_UNWATCHED inline void name(PTOC_CCE_##format(PTOC_PARAMETER) PTOC_HERE)                                       \
    {                                                                                                                  \
        const ptoc_cce_argument arguments[] = {PTOC_CCE_##format(PTOC_ARGUMENT)};                                      \
        ptoc_pto_intrinsic(site, PTOC_CCE_##name, arguments);                                                          \
    }
#include "runtime/sim/cce/intrinsics.def"
#undef PTOC_INTRINSIC

// --- Forms that pack several fields into a word ---

template <class T> void vmrgsort4(T *dst, T *const *lists, uint64_t lengths, uint64_t configuration, PTOC_HERE)
{
    auto has = [&](int i) { return ptoc_sim::bits_of(configuration, 8 + i, 1); };
    auto list = [&](int i) { return has(i) ? lists[i] : nullptr; };
    auto length = [&](int i) { return has(i) ? ptoc_sim::bits_of(lengths, 16 * i, 16) : 0; };
    vmrgsort4(dst, list(0), length(0), list(1), length(1), list(2), length(2), list(3), length(3),
              ptoc_sim::bits_of(configuration, 0, 8), ptoc_sim::bits_of(configuration, 12, 1), site);
}

inline void create_cbuf_matrix(ptoc_sim::Argument dst, uint64_t configuration, ptoc_sim::Argument value, PTOC_HERE)
{
    using ptoc_sim::bits_of;
    if (value.dtype == PTOC_I64 && ptoc_dtype_bytes(dst.dtype) == 4) // an integer gives the bits of any such element
        dst.dtype = PTOC_U32;
    create_cbuf_matrix(dst, value, bits_of(configuration, 0, 16), bits_of(configuration, 16, 16),
                       bits_of(configuration, 32, 16), site);
}

inline void create_cbuf_matrix_bf16(bfloat16_t *dst, uint64_t configuration, bfloat16_t value, PTOC_HERE)
{
    create_cbuf_matrix(dst, configuration, value, site);
}

#define PTOC_PACKED_FIXPIPE(name)                                                                                      \
    inline void name(ptoc_sim::Argument dst, ptoc_sim::Argument src, uint64_t shape, uint64_t modes, PTOC_HERE)        \
    {                                                                                                                  \
        using ptoc_sim::bits_of;                                                                                       \
        name(dst, src, 0, bits_of(shape, 4, 12), bits_of(shape, 16, 16), bits_of(shape, 32, 32),                       \
             bits_of(modes, 0, 16), bits_of(modes, 32, 2), bits_of(modes, 34, 5), bits_of(modes, 39, 3),               \
             bits_of(modes, 42, 1), bits_of(modes, 43, 1), site);                                                      \
    }
PTOC_PACKED_FIXPIPE(copy_matrix_cc_to_gm)
PTOC_PACKED_FIXPIPE(copy_matrix_cc_to_cbuf)

// --- Registers ---

#define PTOC_SETTER(name, which)                                                                                       \
    inline void name(uint64_t value)                                                                                   \
    {                                                                                                                  \
        ptoc_pto_set_register(PTOC_CCE_##which, value);                                                                \
    }
PTOC_SETTER(set_ctrl, CONTROL)
PTOC_SETTER(set_mov_pad_val, COPY_PADDING)
PTOC_SETTER(set_padding, IMAGE_PADDING)
PTOC_SETTER(set_fmatrix, IMAGE_SHAPE)
PTOC_SETTER(set_fmatrix_b, IMAGE_SHAPE_B)
PTOC_SETTER(set_l3d_rpt, IMAGE_REPEAT)
PTOC_SETTER(set_nd_para, ND_MATRICES)
PTOC_SETTER(set_quant_pre, FIXPIPE_SCALE)
PTOC_SETTER(set_fpc, FIXPIPE_TABLE)

#define PTOC_GETTER(name, which)                                                                                       \
    inline int64_t name(PTOC_HERE)                                                                                     \
    {                                                                                                                  \
        return static_cast<int64_t>(ptoc_pto_get_register(site, PTOC_CCE_##which));                                    \
    }
PTOC_GETTER(get_ctrl, CONTROL)
PTOC_GETTER(get_rsvd_cnt, KEPT_COUNT)
PTOC_GETTER(get_vms4_sr, MERGED_COUNTS)

#define PTOC_MODE(name, which, value)                                                                                  \
    inline void name()                                                                                                 \
    {                                                                                                                  \
        ptoc_pto_set_register(PTOC_CCE_##which, value);                                                                \
    }
PTOC_MODE(set_atomic_none, ATOMIC_OPERATION, PTOC_CCE_NOT_ATOMIC)
PTOC_MODE(set_atomic_add, ATOMIC_OPERATION, PTOC_CCE_ATOMIC_ADD)
PTOC_MODE(set_atomic_max, ATOMIC_OPERATION, PTOC_CCE_ATOMIC_MAX)
PTOC_MODE(set_atomic_min, ATOMIC_OPERATION, PTOC_CCE_ATOMIC_MIN)
PTOC_MODE(set_atomic_f32, ATOMIC_TYPE, PTOC_F32)
PTOC_MODE(set_atomic_f16, ATOMIC_TYPE, PTOC_F16)
PTOC_MODE(set_atomic_bf16, ATOMIC_TYPE, PTOC_BF16)
PTOC_MODE(set_atomic_s32, ATOMIC_TYPE, PTOC_I32)
PTOC_MODE(set_atomic_s16, ATOMIC_TYPE, PTOC_I16)
PTOC_MODE(set_atomic_s8, ATOMIC_TYPE, PTOC_I8)

constexpr uint64_t sbitset0(uint64_t word, int bit)
{
    return word & ~(uint64_t{1} << bit);
}

constexpr uint64_t sbitset1(uint64_t word, int bit)
{
    return word | uint64_t{1} << bit;
}

PTOC_MODE(set_mask_norm, CONTROL, sbitset0(get_ctrl(), PTOC_CCE_COUNT_MODE))
PTOC_MODE(set_mask_count, CONTROL, sbitset1(get_ctrl(), PTOC_CCE_COUNT_MODE))

inline void set_vector_mask(uint64_t high, uint64_t low)
{
    ptoc_pto_set_register(PTOC_CCE_MASK_HIGH, high);
    ptoc_pto_set_register(PTOC_CCE_MASK_LOW, low);
}

inline void set_deqscale(half scale)
{
    ptoc_pto_set_register(PTOC_CCE_DEQUANTISATION_SCALE, __builtin_bit_cast(uint16_t, scale));
}

inline void set_va_reg_sb(ub_addr8_t which, const uint64_t *addresses)
{
    for (int word = 0; word < 2; word++) {
        uint64_t blocks = 0;
        for (int i = 0; i < 4; i++)
            blocks |= ptoc_sim::bits_of(addresses[4 * word + i] / PTOC_BLOCK_BYTES, 0, 16) << 16 * i;
        ptoc_pto_set_register(static_cast<ptoc_cce_register>(PTOC_CCE_BLOCK_ADDRESSES + 2 * which + word), blocks);
    }
}

// A cast of the result makes it a pointer into on-chip memory, as it would of the number itself.
constexpr uint64_t get_imm(uint64_t address)
{
    return address;
}

// Kernels read it to profile themselves. Nothing is timed while values are computed, so it only counts its readings.
inline int64_t get_sys_cnt()
{
    static int64_t readings;
    return ++readings;
}

// There is no instruction cache to warm.
inline void preload(const void *, int64_t = 0) {}

inline int64_t get_icache_prl_st()
{
    return 0;
}

// A store past the scalar cache. One to the address of the cross-core flags is a signal from the scalar pipe.
template <class Value, class T> void st_dev(Value value, T *address, int64_t offset, PTOC_HERE)
{
    if ((uint64_t)address + offset == PTOC_PTO_FFTS_ADDRESS)
        ptoc_pto_signal(site, PTOC_PIPE_S, value);
    else
        *(T *)((char *)address + offset) = value;
}

// --- For polling global memory, which the simulator cannot run ---

#define PTOC_UNAVAILABLE(name)                                                                                         \
    template <class = void, class... Arguments> uint64_t name(Arguments...)                                            \
    {                                                                                                                  \
        ptoc_pto_not_modelled({}, #name);                                                                              \
        return 0;                                                                                                      \
    }
PTOC_UNAVAILABLE(ld_dev)
PTOC_UNAVAILABLE(st_atomic)
PTOC_UNAVAILABLE(set_st_atomic_cfg)

#undef PTOC_PARAMETER
#undef PTOC_ARGUMENT
#undef PTOC_PACKED_FIXPIPE
#undef PTOC_SETTER
#undef PTOC_GETTER
#undef PTOC_MODE
#undef PTOC_UNAVAILABLE

} // namespace __cce_scalar

using namespace __cce_scalar;
