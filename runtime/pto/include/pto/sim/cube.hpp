// Matrix products.
#pragma once

namespace ptoc_sim
{

template <class C, class A, class B> constexpr bool check_product()
{
    constexpr Form result = C::form, left = A::form, right = B::form;
    static_assert(result.is(TileType::Acc) && left.is(TileType::Left) && right.is(TileType::Right),
                  "a product takes an Acc, a Left and a Right tile");
    constexpr bool are_fp8 = PTOC_TYPES_FP8 >> left.dtype & PTOC_TYPES_FP8 >> right.dtype & 1;
    static_assert((left.dtype == right.dtype || are_fp8) && supports(PTOC_TMATMUL, left.dtype) &&
                      result.dtype == (left.dtype == PTOC_I8 ? PTOC_I32 : PTOC_F32),
                  "a product takes two tiles of half, bfloat16_t or float to float, two of int8_t to int32_t, "
                  "or on A5 two of fp8 to float");
    return true;
}

template <class C, class A, class B> constexpr bool check_scaled_product()
{
    constexpr Form result = C::form, left = A::form, right = B::form;
    static_assert(result.is(TileType::Acc) && left.is(TileType::Left) && right.is(TileType::Right),
                  "a product takes an Acc, a Left and a Right tile");
    static_assert(supports(PTOC_TMATMUL_MX, left.dtype) && supports(PTOC_TMATMUL_MX, right.dtype) &&
                      result.dtype == PTOC_F32,
                  "TMATMUL_MX takes two tiles of fp8 or two of fp4 to float, on A5");
    static_assert(left.columns % PTOC_SCALED_DEPTH == 0, "TMATMUL_MX takes K in multiples of 64");
    return true;
}

template <class C, class Bias> constexpr bool check_bias()
{
    static_assert(Bias::form.is(TileType::Bias) && Bias::Rows == 1 && Bias::form.dtype == C::form.dtype,
                  "a bias is a one-row Bias tile of the result's type");
    return true;
}

constexpr ptoc_modifiers in_phase(pto::AccPhase phase)
{
    ptoc_modifiers modifiers = {};
    modifiers.unit_flag = phase != pto::AccPhase::Unspecified;
    return modifiers;
}

} // namespace ptoc_sim

namespace pto
{

#define PTOC_PRODUCTS(name, phase, ...)                                                                                \
    template <__VA_ARGS__> RecordEvent name(C &c, A &a, B &b, PTOC_EVENTS)                                             \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_product<C, A, B>());                                                             \
        return ptoc_sim::issue(site, PTOC_##name, ptoc_sim::in_phase(phase), c, a, b);                                 \
    }                                                                                                                  \
    template <__VA_ARGS__> RecordEvent name##_ACC(C &c, A &a, B &b, PTOC_EVENTS)                                       \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_product<C, A, B>());                                                             \
        return ptoc_sim::issue(site, PTOC_##name##_ACC, ptoc_sim::in_phase(phase), c, a, b);                           \
    }                                                                                                                  \
    template <__VA_ARGS__> RecordEvent name##_ACC(C &c, C &ignored, A &a, B &b, PTOC_EVENTS)                           \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_product<C, A, B>());                                                             \
        return ptoc_sim::issue(site, PTOC_##name##_ACC, ptoc_sim::in_phase(phase), c, ignored, a, b);                  \
    }                                                                                                                  \
    template <__VA_ARGS__, class Bias> RecordEvent name##_BIAS(C &c, A &a, B &b, Bias &bias, PTOC_EVENTS)              \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_product<C, A, B>() && ptoc_sim::check_bias<C, Bias>());                          \
        return ptoc_sim::issue(site, PTOC_##name##_BIAS, ptoc_sim::in_phase(phase), c, a, b, bias);                    \
    }
PTOC_PRODUCTS(TMATMUL, AccPhase::Unspecified, class C, class A, class B)
PTOC_PRODUCTS(TMATMUL, Phase, AccPhase Phase, class C, class A, class B)
PTOC_PRODUCTS(TGEMV, AccPhase::Unspecified, class C, class A, class B)
PTOC_PRODUCTS(TGEMV, Phase, AccPhase Phase, class C, class A, class B)
#undef PTOC_PRODUCTS

#define PTOC_SCALED_PRODUCTS(phase, ...)                                                                               \
    template <__VA_ARGS__> RecordEvent TMATMUL_MX(C &c, A &a, AS &a_scales, B &b, BS &b_scales, PTOC_EVENTS)           \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_scaled_product<C, A, B>());                                                      \
        return ptoc_sim::issue(site, PTOC_TMATMUL_MX, ptoc_sim::in_phase(phase), c, a, a_scales, b, b_scales);         \
    }                                                                                                                  \
    template <__VA_ARGS__>                                                                                             \
    RecordEvent TMATMUL_MX(C &c, C &ignored, A &a, AS &a_scales, B &b, BS &b_scales, PTOC_EVENTS)                      \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_scaled_product<C, A, B>());                                                      \
        return ptoc_sim::issue(site, PTOC_TMATMUL_MX_ACC, ptoc_sim::in_phase(phase), c, ignored, a, a_scales, b,       \
                               b_scales);                                                                              \
    }                                                                                                                  \
    template <__VA_ARGS__, class Bias>                                                                                 \
    std::enable_if_t<Bias::Loc == TileType::Bias, RecordEvent> TMATMUL_MX(C &c, A &a, AS &a_scales, B &b,              \
                                                                          BS &b_scales, Bias &bias, PTOC_EVENTS)       \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_scaled_product<C, A, B>() && ptoc_sim::check_bias<C, Bias>());                   \
        return ptoc_sim::issue(site, PTOC_TMATMUL_MX_BIAS, ptoc_sim::in_phase(phase), c, a, a_scales, b, b_scales,     \
                               bias);                                                                                  \
    }
PTOC_SCALED_PRODUCTS(AccPhase::Unspecified, class C, class A, class AS, class B, class BS)
PTOC_SCALED_PRODUCTS(Phase, AccPhase Phase, class C, class A, class AS, class B, class BS)
#undef PTOC_SCALED_PRODUCTS

} // namespace pto
