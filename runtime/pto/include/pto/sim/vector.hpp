// Instructions of the vector unit, with the rules that bisheng enforces on their types.
#pragma once

namespace ptoc_sim
{

// The type of the first tile is the one that the instruction works on.
template <ptoc_opcode Opcode, class Data, class... Others> constexpr bool check_vector()
{
    static_assert(!is_cube_pass || sizeof(Data) == 0, "the cube core has no vector unit: guard with __DAV_VEC__");
    static_assert(Data::form.is(TileType::Vec) && (Others::form.is(TileType::Vec) && ...),
                  "a vector instruction takes Vec tiles");
    static_assert(supports(Opcode, Data::form.dtype), "the instruction does not take this element type on this chip");
    return true;
}

template <ptoc_opcode Opcode, class Data, class... Others> constexpr bool check_one_type()
{
    static_assert(((Data::form.dtype == Others::form.dtype) && ...), "the tiles must have one element type");
    return check_vector<Opcode, Data, Others...>();
}

template <ptoc_opcode Opcode, class Data, class... Others> constexpr bool check_elementwise()
{
    static_assert(Data::isRowMajor && (Others::isRowMajor && ...), "an elementwise instruction takes row-major tiles");
    return check_one_type<Opcode, Data, Others...>();
}

template <class T, class Number> constexpr bool check_iota()
{
    static_assert(T::Rows == 1, "TCI fills a tile of one row");
    static_assert(std::is_same_v<typename T::DType, Number>, "the start must have the tile's element type");
    return check_vector<PTOC_TCI, T>();
}

inline ptoc_modifiers converting(pto::RoundMode rounding, ptoc_saturation saturation = PTOC_SATURATE_DEFAULT)
{
    ptoc_modifiers modifiers = {};
    modifiers.rounding = static_cast<ptoc_rounding>(rounding);
    modifiers.saturation = saturation;
    return modifiers;
}

inline ptoc_modifiers converting(pto::RoundMode rounding, pto::SaturationMode saturation)
{
    return converting(rounding, saturation == pto::SaturationMode::ON ? PTOC_SATURATE_ON : PTOC_SATURATE_OFF);
}

template <class Field> ptoc_modifiers with(Field ptoc_modifiers::*field, int value)
{
    ptoc_modifiers modifiers = {};
    modifiers.*field = static_cast<Field>(value);
    return modifiers;
}

inline pto::RecordEvent merge_lists(Site site, bool until_exhausted, pto::MrgSortExecutedNumList &counts, Optional dst,
                                    Optional tmp, Optional a, Optional b, Optional c = {}, Optional d = {})
{
    const ptoc_modifiers modifiers = with(&ptoc_modifiers::until_exhausted, until_exhausted);
    const int64_t taken = execute(site, PTOC_TMRGSORT, modifiers, dst, tmp, a, b, c, d);
    if (until_exhausted)
        counts = {uint16_t(taken), uint16_t(taken >> 16), uint16_t(taken >> 32), uint16_t(taken >> 48)};
    return {site};
}

} // namespace ptoc_sim

namespace pto
{

// The trailing macro arguments are the template parameters that come before the tiles' types.
#define PTOC_UNARY(name, check, ...)                                                                                   \
    template <__VA_ARGS__ class D, class A> RecordEvent name(D &dst, A &a, PTOC_EVENTS)                                \
    {                                                                                                                  \
        static_assert(ptoc_sim::check<PTOC_##name, A, D>());                                                           \
        return ptoc_sim::issue(site, PTOC_##name, {}, dst, a);                                                         \
    }
#define PTOC_BINARY(name, check, ...)                                                                                  \
    template <__VA_ARGS__ class D, class A, class B> RecordEvent name(D &dst, A &a, B &b, PTOC_EVENTS)                 \
    {                                                                                                                  \
        static_assert(ptoc_sim::check<PTOC_##name, A, B, D>());                                                        \
        return ptoc_sim::issue(site, PTOC_##name, {}, dst, a, b);                                                      \
    }
#define PTOC_WITH_SCALAR(name, check, ...)                                                                             \
    template <__VA_ARGS__ class D, class A> RecordEvent name(D &dst, A &a, typename A::DType scalar, PTOC_EVENTS)      \
    {                                                                                                                  \
        static_assert(ptoc_sim::check<PTOC_##name, A, D>());                                                           \
        return ptoc_sim::issue(site, PTOC_##name, {}, dst, a, ptoc_sim::Scalar(scalar));                               \
    }
#define PTOC_UNARY_WITH_SCRATCH(name, check, ...)                                                                      \
    template <__VA_ARGS__ class D, class A, class Tmp> ptoc_sim::IfTile<Tmp> name(D &dst, A &a, Tmp &tmp, PTOC_EVENTS) \
    {                                                                                                                  \
        static_assert(ptoc_sim::check<PTOC_##name, A, D>());                                                           \
        return ptoc_sim::issue(site, PTOC_##name, {}, dst, a, tmp);                                                    \
    }
#define PTOC_BINARY_WITH_SCRATCH(name, check, ...)                                                                     \
    template <__VA_ARGS__ class D, class A, class B, class Tmp>                                                        \
    ptoc_sim::IfTile<Tmp> name(D &dst, A &a, B &b, Tmp &tmp, PTOC_EVENTS)                                              \
    {                                                                                                                  \
        static_assert(ptoc_sim::check<PTOC_##name, B, A, D>());                                                        \
        return ptoc_sim::issue(site, PTOC_##name, {}, dst, a, b, tmp);                                                 \
    }
#define PTOC_EXPANDS(operation, ...)                                                                                   \
    PTOC_BINARY(TCOLEXPAND##operation, check_one_type, __VA_ARGS__)                                                    \
    PTOC_BINARY(TROWEXPAND##operation, check_one_type, __VA_ARGS__)                                                    \
    PTOC_BINARY_WITH_SCRATCH(TROWEXPAND##operation, check_one_type, __VA_ARGS__)

PTOC_UNARY(TABS, check_elementwise, )
PTOC_UNARY(TNEG, check_elementwise, )
PTOC_UNARY(TNOT, check_elementwise, )
PTOC_UNARY(TRELU, check_elementwise, )
PTOC_UNARY(TEXP, check_elementwise, auto = ExpAlgorithm::DEFAULT, )
PTOC_UNARY(TLOG, check_elementwise, auto = LogAlgorithm::DEFAULT, )
PTOC_UNARY(TSQRT, check_elementwise, auto = SqrtAlgorithm::DEFAULT, )
PTOC_UNARY(TRECIP, check_elementwise, auto = RecipAlgorithm::DEFAULT, )
PTOC_UNARY(TRSQRT, check_elementwise, auto = RsqrtAlgorithm::DEFAULT, )
PTOC_UNARY_WITH_SCRATCH(TRSQRT, check_elementwise, auto = RsqrtAlgorithm::DEFAULT, )

PTOC_BINARY(TADD, check_elementwise, )
PTOC_BINARY(TSUB, check_elementwise, )
PTOC_BINARY(TMUL, check_elementwise, )
PTOC_BINARY(TDIV, check_elementwise, auto = DivAlgorithm::DEFAULT, )
PTOC_BINARY(TMAX, check_elementwise, )
PTOC_BINARY(TMIN, check_elementwise, )
PTOC_BINARY(TAND, check_elementwise, )
PTOC_BINARY(TOR, check_elementwise, )
PTOC_BINARY(TSHL, check_elementwise, )
PTOC_BINARY(TSHR, check_elementwise, )
PTOC_BINARY(TMULADDDST, check_elementwise, )
PTOC_BINARY(TFUSEDMULADD, check_elementwise, )

PTOC_WITH_SCALAR(TADDS, check_one_type, )
PTOC_WITH_SCALAR(TSUBS, check_one_type, )
PTOC_WITH_SCALAR(TMULS, check_one_type, )
PTOC_WITH_SCALAR(TDIVS, check_one_type, auto = DivAlgorithm::DEFAULT, )
PTOC_WITH_SCALAR(TMAXS, check_one_type, )
PTOC_WITH_SCALAR(TMINS, check_one_type, )
PTOC_WITH_SCALAR(TLRELU, check_one_type, )
PTOC_WITH_SCALAR(TSHLS, check_one_type, )
PTOC_WITH_SCALAR(TSHRS, check_one_type, )
PTOC_WITH_SCALAR(TAXPY, check_vector, )

PTOC_UNARY_WITH_SCRATCH(TROWSUM, check_one_type, )
PTOC_UNARY_WITH_SCRATCH(TROWMAX, check_one_type, )
PTOC_UNARY_WITH_SCRATCH(TROWMIN, check_one_type, )
PTOC_UNARY_WITH_SCRATCH(TROWARGMAX, check_vector, )
PTOC_UNARY_WITH_SCRATCH(TROWARGMIN, check_vector, )
PTOC_BINARY_WITH_SCRATCH(TROWARGMAX, check_vector, )
PTOC_BINARY_WITH_SCRATCH(TROWARGMIN, check_vector, )
PTOC_UNARY(TCOLSUM, check_elementwise, )
PTOC_UNARY(TCOLMAX, check_elementwise, )
PTOC_UNARY(TCOLMIN, check_elementwise, )

PTOC_UNARY(TROWEXPAND, check_one_type, )
PTOC_UNARY(TCOLEXPAND, check_elementwise, )
PTOC_EXPANDS(ADD, )
PTOC_EXPANDS(SUB, )
PTOC_EXPANDS(MUL, )
PTOC_EXPANDS(DIV, auto = DivAlgorithm::DEFAULT, )
PTOC_EXPANDS(MAX, )
PTOC_EXPANDS(MIN, )
PTOC_EXPANDS(EXPDIF, )

PTOC_UNARY_WITH_SCRATCH(TTRANS, check_vector, )
PTOC_BINARY(TSORT32, check_vector, )

#undef PTOC_UNARY
#undef PTOC_BINARY
#undef PTOC_WITH_SCALAR
#undef PTOC_UNARY_WITH_SCRATCH
#undef PTOC_BINARY_WITH_SCRATCH
#undef PTOC_EXPANDS

template <auto = DivAlgorithm::DEFAULT, class D, class A>
ptoc_sim::IfTile<A> TDIVS(D &dst, typename D::DType scalar, A &a, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_one_type<PTOC_TDIVS, A, D>());
    return ptoc_sim::issue(site, PTOC_TDIVS, {}, dst, ptoc_sim::Scalar(scalar), a);
}

template <class D, class A, class Tmp> RecordEvent TCOLSUM(D &dst, A &a, Tmp &tmp, bool binary, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TCOLSUM, A, D, Tmp>());
    return ptoc_sim::issue(site, PTOC_TCOLSUM, ptoc_sim::with(&ptoc_modifiers::binary, binary), dst, a, tmp);
}

// A pair of types that the chip cannot convert compiles, as with bisheng. The simulator reports it.
#define PTOC_CONVERSION(modes, ...)                                                                                    \
    template <bool = true, class D, class A> RecordEvent TCVT(D &dst, A &a, __VA_ARGS__, PTOC_EVENTS)                  \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_vector<PTOC_TCVT, A, D>());                                                      \
        return ptoc_sim::issue(site, PTOC_TCVT, ptoc_sim::converting modes, dst, a);                                   \
    }                                                                                                                  \
    template <bool = true, class D, class A, class Tmp>                                                                \
    ptoc_sim::IfTile<Tmp> TCVT(D &dst, A &a, Tmp &tmp, __VA_ARGS__, PTOC_EVENTS)                                       \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_vector<PTOC_TCVT, A, D>());                                                      \
        return ptoc_sim::issue(site, PTOC_TCVT, ptoc_sim::converting modes, dst, a, tmp);                              \
    }
PTOC_CONVERSION((rounding), RoundMode rounding)
PTOC_CONVERSION((rounding, saturation), RoundMode rounding, SaturationMode saturation)
#undef PTOC_CONVERSION

template <class Mask, class A, class B> RecordEvent TCMP(Mask &mask, A &a, B &b, CmpMode mode, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_one_type<PTOC_TCMP, A, B>());
    return ptoc_sim::issue(site, PTOC_TCMP, ptoc_sim::with(&ptoc_modifiers::comparison, int(mode)), mask, a, b);
}

// 16-bit integers compile, as with bisheng, though A2/A3 compares them as half. The simulator reports it.
template <class Mask, class A> RecordEvent TCMPS(Mask &mask, A &a, typename A::DType scalar, CmpMode mode, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_vector<ptoc_sim::is_a5 ? PTOC_TCMPS : PTOC_TSEL, A, Mask>());
    return ptoc_sim::issue(site, PTOC_TCMPS, ptoc_sim::with(&ptoc_modifiers::comparison, int(mode)), mask, a,
                           ptoc_sim::Scalar(scalar));
}

template <class Mask, class A, class B> ptoc_sim::IfTile<B> TCMPS(Mask &, A &, B &, CmpMode, PTOC_EVENTS)
{
    return ptoc_sim::not_modelled(site, "TCMPS with its scalar in a tile");
}

template <class T, class Mask, class Tmp> RecordEvent TSEL(T &dst, Mask &mask, T &a, T &b, Tmp &tmp, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TSEL, T>());
    return ptoc_sim::issue(site, PTOC_TSEL, {}, dst, mask, a, b, tmp);
}

template <class D, class Mask, class A, class Tmp>
RecordEvent TSELS(D &dst, Mask &mask, A &a, Tmp &tmp, typename A::DType scalar, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TSELS, A, D>());
    return ptoc_sim::issue(site, PTOC_TSELS, {}, dst, mask, a, tmp, ptoc_sim::Scalar(scalar));
}

template <class T> RecordEvent TEXPANDS(T &dst, typename T::DType scalar, PTOC_EVENTS)
{
    if constexpr (T::Loc != TileType::Mat)
        static_assert(ptoc_sim::check_vector<PTOC_TEXPANDS, T>());
    return ptoc_sim::issue(site, PTOC_TEXPANDS, {}, dst, ptoc_sim::Scalar(scalar));
}

template <TFillPadMode Mode = TFillPadMode::Normal, class D, class A> RecordEvent TFILLPAD(D &dst, A &a, PTOC_EVENTS)
{
    constexpr ptoc_opcode opcodes[] = {PTOC_TFILLPAD, PTOC_TFILLPAD_INPLACE, PTOC_TFILLPAD_EXPAND};
    if constexpr (D::Loc == TileType::Mat) {
        static_assert(std::is_same_v<D, A> && D::form.layout == PTOC_NZ, "in L1, TFILLPAD pads one NZ tile");
    } else {
        static_assert(ptoc_sim::check_vector<PTOC_TFILLPAD, A, D>());
        static_assert(D::form.pad != PadValue::Null, "the result of TFILLPAD needs a PadValue");
        static_assert(Mode == TFillPadMode::Expand ? D::Rows >= A::Rows && D::Cols >= A::Cols
                                                   : D::Rows == A::Rows && D::Cols == A::Cols,
                      "TFILLPAD needs equal declared shapes, and TFILLPAD_EXPAND a result that is no smaller");
    }
    return ptoc_sim::issue(site, opcodes[int(Mode)], {}, dst, a);
}

template <class D, class A> RecordEvent TFILLPAD_INPLACE(D &dst, A &a, PTOC_EVENTS)
{
    return TFILLPAD<TFillPadMode::InPlace>(dst, a, site);
}

template <class D, class A> RecordEvent TFILLPAD_EXPAND(D &dst, A &a, PTOC_EVENTS)
{
    return TFILLPAD<TFillPadMode::Expand>(dst, a, site);
}

template <class T, int IsUpper> RecordEvent TTRI(T &dst, int diagonal, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TTRI, T>());
    static_assert(IsUpper == 0 || IsUpper == 1, "TTRI takes 0 for the lower triangle, or 1 for the upper");
    return ptoc_sim::issue(site, PTOC_TTRI, ptoc_sim::with(&ptoc_modifiers::upper, IsUpper), dst,
                           ptoc_sim::Scalar(diagonal));
}

template <class T, class Number, int Descends> RecordEvent TCI(T &dst, Number start, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_iota<T, Number>());
    return ptoc_sim::issue(site, PTOC_TCI, ptoc_sim::with(&ptoc_modifiers::descending, Descends), dst,
                           ptoc_sim::Scalar(start));
}

template <class T, class Tmp, class Number, int Descends> RecordEvent TCI(T &dst, Number start, Tmp &tmp, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_iota<T, Number>());
    return ptoc_sim::issue(site, PTOC_TCI, ptoc_sim::with(&ptoc_modifiers::descending, Descends), dst,
                           ptoc_sim::Scalar(start), tmp);
}

template <class D, class A, class Indices, class Tmp>
ptoc_sim::IfTile<Tmp> TGATHER(D &dst, A &a, Indices &indices, Tmp &tmp, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_one_type<PTOC_TGATHER, A, D>());
    static_assert(ptoc_sim::is_a5 || Indices::form.element_bytes == 4, "on A2/A3, indices have 32 bits");
    return ptoc_sim::issue(site, PTOC_TGATHER, {}, dst, a, indices, tmp);
}

template <class D, class A, MaskPattern Pattern = MaskPattern::P1111, auto Axis = GatherAxis::GATHER_ROW>
RecordEvent TGATHER(D &dst, A &a, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_vector<PTOC_TGATHER, A, D>());
    if (Pattern == MaskPattern::P1111 || Axis != GatherAxis::GATHER_ROW)
        return ptoc_sim::not_modelled(site, "TGATHER with P1111 or GATHER_COL");
    return ptoc_sim::issue(site, PTOC_TGATHER, ptoc_sim::with(&ptoc_modifiers::pattern, int(Pattern)), dst, a);
}

template <class D, class A, class Indices, class Tmp>
ptoc_sim::IfTile<Tmp> TSORT32(D &dst, A &a, Indices &indices, Tmp &tmp, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_one_type<PTOC_TSORT32, A, D>());
    return ptoc_sim::issue(site, PTOC_TSORT32, {}, dst, a, indices, tmp);
}

template <class D, class A> RecordEvent TMRGSORT(D &dst, A &a, uint32_t run_length, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TMRGSORT, A, D>());
    return ptoc_sim::issue(site, PTOC_TMRGSORT, {}, dst, a, ptoc_sim::Scalar(run_length));
}

template <class D, class Tmp, class A, class B, bool UntilExhausted>
RecordEvent TMRGSORT(D &dst, MrgSortExecutedNumList &counts, Tmp &tmp, A &a, B &b, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TMRGSORT, A, B, D>());
    return ptoc_sim::merge_lists(site, UntilExhausted, counts, dst, tmp, a, b);
}

template <class D, class Tmp, class A, class B, class C, bool UntilExhausted>
RecordEvent TMRGSORT(D &dst, MrgSortExecutedNumList &counts, Tmp &tmp, A &a, B &b, C &c, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TMRGSORT, A, B, C, D>());
    return ptoc_sim::merge_lists(site, UntilExhausted, counts, dst, tmp, a, b, c);
}

template <class D, class Tmp, class A, class B, class C, class E, bool UntilExhausted>
RecordEvent TMRGSORT(D &dst, MrgSortExecutedNumList &counts, Tmp &tmp, A &a, B &b, C &c, E &e, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_elementwise<PTOC_TMRGSORT, A, B, C, E, D>());
    return ptoc_sim::merge_lists(site, UntilExhausted, counts, dst, tmp, a, b, c, e);
}

} // namespace pto
