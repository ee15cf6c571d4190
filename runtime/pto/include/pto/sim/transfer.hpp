// Instructions that move data, with the rules that bisheng enforces on their types.
#pragma once

namespace ptoc_sim
{

using pto::TileType;

template <class G>
constexpr ptoc_layout global_layout = G::layout <= pto::Layout::NZ ? ptoc_layout(G::layout) : PTOC_ZZ;

template <class T, class G> constexpr bool check_load()
{
    constexpr Form tile = T::form;
    constexpr ptoc_layout from = global_layout<G>;
    constexpr bool is_tiled =
        (from == PTOC_ND && tile.layout == PTOC_NZ) || (from == PTOC_DN && tile.layout == PTOC_ZN);
    constexpr bool is_turned = is_a5 && from == PTOC_DN && tile.layout == PTOC_NZ;
    static_assert(tile.is(TileType::Vec) || tile.is(TileType::Mat), "TLOAD fills a Vec or a Mat tile");
    static_assert(supports(PTOC_TLOAD, tile.dtype), "TLOAD does not take this element type on this chip: load bytes");
    static_assert(sizeof(typename G::DType) == tile.element_bytes, "TLOAD does not convert between element sizes");
    static_assert(from == tile.layout || (tile.is(TileType::Mat) && (is_tiled || is_turned)),
                  "TLOAD keeps the layout, except that into a Mat tile ND may become NZ and DN may become ZN");
    static_assert(!is_tiled || (G::staticShape[0] == 1 && G::staticShape[1] == 1 && G::staticShape[2] == 1),
                  "a load that changes the layout needs a shape that begins with three constant ones");
    static_assert(!is_tiled || tile.element_bytes < 8, "a load that changes the layout takes no 8-byte type");
    static_assert(is_a5 || !tile.is(TileType::Vec) || tile.rows < 4096, "a Vec tile is loaded in under 4096 rows");
    static_assert(!is_a5 || !tile.is(TileType::Vec) || from != PTOC_ND || tile.valid_columns == pto::DYNAMIC ||
                      G::staticShape[4] == pto::DYNAMIC || tile.valid_columns == G::staticShape[4],
                  "the tile's valid columns must be the tensor's");
    return true;
}

template <class G>
constexpr bool is_scale_tensor = G::layout >= pto::Layout::MX_A_ND && G::layout <= pto::Layout::MX_B_NN;

template <class T, class G> constexpr bool check_scale_load()
{
    constexpr Form tile = T::form;
    constexpr bool is_left =
        G::layout == pto::Layout::MX_A_ND || G::layout == pto::Layout::MX_A_DN || G::layout == pto::Layout::MX_A_ZZ;
    static_assert(is_a5 && tile.dtype == PTOC_E8M0 && G::dtype == PTOC_E8M0, "scales are float8_e8m0_t, on A5");
    static_assert(tile.is(TileType::Mat) && tile.layout == (is_left ? PTOC_ZZ : PTOC_NN) &&
                      T::SFractalSize == pto::TileConfig::fractalMxSize,
                  "scales go to a Mat tile with fractals of 32 bytes: ZZ for the left operand, and NN for the right");
    return true;
}

// Of the tensor, the library heeds only the address and the stride between lines.
inline Operand scale_window(const ptoc_isa_operand &tile, const ptoc_isa_operand &tensor)
{
    const bool by_rows = tile.layout == PTOC_ZZ;
    ptoc_isa_operand window = tensor;
    window.layout = by_rows ? PTOC_ND : PTOC_DN;
    window.shape[0] = window.shape[1] = window.shape[2] = 1;
    window.shape[3] = tile.valid_rows;
    window.shape[4] = tile.valid_columns;
    window.stride[3] = by_rows ? tensor.stride[2] : 1;
    window.stride[4] = by_rows ? 1 : tensor.stride[2];
    return {window};
}

template <class T, class G, bool IsScaled> constexpr bool check_store()
{
    constexpr Form tile = T::form;
    constexpr ptoc_layout to = global_layout<G>;
    if constexpr (tile.is(TileType::Acc)) {
        static_assert(to != PTOC_DN, "an accumulator is stored as ND or NZ");
        static_assert(tile.dtype == PTOC_F32 || tile.dtype == PTOC_I32, "an accumulator holds float or int32_t");
        static_assert(tile.columns < 4096 && (to != PTOC_ND || tile.rows <= 8192), "the accumulator is too large");
        static_assert(IsScaled || sizeof(typename G::DType) > 1, "storing an accumulator as bytes needs a scale");
    } else {
        static_assert(!IsScaled, "only an accumulator is stored with a scale");
        static_assert(tile.is(TileType::Vec) || (tile.is(TileType::Mat) && !is_a5),
                      "TSTORE takes a Vec or an Acc tile, and on A2/A3 a Mat tile");
        static_assert(supports(PTOC_TSTORE, tile.dtype), "TSTORE does not take this element type on this chip");
        static_assert(sizeof(typename G::DType) == tile.element_bytes, "TSTORE does not convert between element sizes");
        static_assert(to == tile.layout || tile.rows == 1 || tile.columns == 1, "TSTORE keeps the layout");
    }
    return true;
}

constexpr bool is_cube_operand(Form tile)
{
    return tile.is(TileType::Left) || tile.is(TileType::Right);
}

constexpr bool has_path(Form to, Form from)
{
    if (from.is(TileType::Mat))
        return to.place > TileType::Mat && !to.is(TileType::Acc);
    if (from.is(TileType::Acc))
        return to.is(TileType::Mat) || (is_a5 && to.is(TileType::Vec));
    return from.is(TileType::Vec) && (to.is(TileType::Vec) || (is_a5 && to.is(TileType::Mat)));
}

template <class D, class S> constexpr bool check_move()
{
    constexpr Form to = D::form, from = S::form;
    static_assert(has_path(to, from), "this chip has no path between these memories; on A2/A3, cube and vector cores "
                                      "exchange data through global memory");
    static_assert(!is_cube_pass || !from.is(TileType::Vec), "the cube core has no vector unit: guard with __DAV_VEC__");
    if constexpr (is_cube_operand(to)) {
        constexpr bool is_transposed = (from.layout == PTOC_ZN) == to.is(TileType::Left);
        constexpr int square = to.element_bytes == 1 ? 32 : 16;
        static_assert(std::is_same_v<typename D::DType, typename S::DType>, "a move into L0 does not convert");
        static_assert(from.layout == PTOC_NZ || from.layout == PTOC_ZN || from.rows == 1,
                      "the source of a move into L0 is NZ or ZN");
        static_assert(to.layout == (to.is(TileType::Right) ? PTOC_ZN
                                    : is_a5                ? PTOC_NZ
                                                           : PTOC_ZZ),
                      "a cube operand needs the layout of TileLeft or TileRight");
        static_assert(is_a5 || !is_transposed || (to.rows | to.columns | from.rows | from.columns) % square == 0,
                      "a transposing move into L0 needs extents in multiples of 16, or of 32 for bytes");
    }
    static_assert(is_a5 || !from.is(TileType::Acc) || (to.layout == PTOC_NZ && to.element_bytes < 4),
                  "on A2/A3 an accumulator goes to an NZ tile of a narrower type");
    static_assert(!to.is(TileType::Bias) || (from.rows == 1 && to.columns * from.element_bytes % 64 == 0),
                  "a bias is one row, of a multiple of 64 bytes");
    static_assert(!to.is(TileType::Scaling) || (from.rows == 1 && to.bytes() % 128 == 0),
                  "scales are one row, of a multiple of 128 bytes");
    return true;
}

template <class D, class S> constexpr bool check_whole_move()
{
    constexpr bool must_match = !is_a5 || S::form.is(TileType::Mat);
    static_assert(!must_match || (D::Rows == S::Rows && D::Cols == S::Cols), "TMOV needs equal declared shapes");
    return check_move<D, S>();
}

constexpr ptoc_modifiers fixpipe(pto::ReluPreMode relu, pto::STPhase phase = pto::STPhase::Unspecified,
                                 pto::AccToVecMode delivery = pto::AccToVecMode::SingleModeVec0)
{
    ptoc_modifiers modifiers = {};
    modifiers.relu = relu == pto::ReluPreMode::NormalRelu;
    modifiers.unit_flag = phase != pto::STPhase::Unspecified;
    modifiers.delivery = static_cast<ptoc_delivery>(delivery);
    return modifiers;
}

constexpr ptoc_modifiers storing(pto::AtomicType atomic, pto::ReluPreMode relu,
                                 pto::STPhase phase = pto::STPhase::Unspecified)
{
    ptoc_modifiers modifiers = fixpipe(relu, phase);
    modifiers.atomic_add = atomic == pto::AtomicType::AtomicAdd;
    return modifiers;
}

constexpr ptoc_modifiers indexing(pto::Coalesce unit, ptoc_bounds bounds, bool adds = false)
{
    ptoc_modifiers modifiers = {};
    modifiers.by_element = unit == pto::Coalesce::Elem;
    modifiers.bounds = bounds;
    modifiers.atomic_add = adds;
    return modifiers;
}

template <class T> using IfTile = std::enable_if_t<pto::is_tile_data_v<T>, pto::RecordEvent>;
template <class T> using IfGlobal = std::enable_if_t<pto::is_global_data_v<T>, pto::RecordEvent>;

} // namespace ptoc_sim

namespace pto
{

template <class D, class S> RecordEvent TRESHAPE(D &dst, S &src, PTOC_EVENTS)
{
    static_assert(D::Loc == S::Loc && D::form.bytes() == S::form.bytes(), "TRESHAPE keeps the memory and the size");
    static_assert(D::isBoxedLayout == S::isBoxedLayout, "TRESHAPE cannot add or remove fractals");
    dst.operand.address = src.operand.address;
    return {site};
}

template <class D, class S> RecordEvent TGET_SCALE_ADDR(D &scales, S &factor, PTOC_EVENTS)
{
    scales.operand.address = factor.operand.address / PTOC_BYTES_PER_SCALE;
    return {site};
}

template <class D, class S> RecordEvent TSUBVIEW(D &dst, S &src, uint16_t row, uint16_t column, PTOC_EVENTS)
{
    static_assert(D::Loc == S::Loc, "a view lies in the same memory");
    dst.operand.address = src.operand.address + (row * S::RowStride + column * S::ColStride) * S::form.element_bytes;
    return {site};
}

template <class T, class G> RecordEvent TLOAD(T &dst, G &src, PTOC_EVENTS)
{
    if constexpr (ptoc_sim::is_scale_tensor<G>) {
        static_assert(ptoc_sim::check_scale_load<T, G>());
        return ptoc_sim::issue(site, PTOC_TLOAD, {}, dst, ptoc_sim::scale_window(dst.operand, src.operand));
    } else {
        static_assert(ptoc_sim::check_load<T, G>());
        return ptoc_sim::issue(site, PTOC_TLOAD, {}, dst, src);
    }
}

// Each of these exists with and without a leading STPhase.
#define PTOC_STORES(phase, ...)                                                                                        \
    template <__VA_ARGS__, AtomicType Atomic = AtomicType::AtomicNone, ReluPreMode Relu = ReluPreMode::NoRelu>         \
    RecordEvent TSTORE(G &dst, T &src, PTOC_EVENTS)                                                                    \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_store<T, G, false>());                                                           \
        return ptoc_sim::issue(site, PTOC_TSTORE, ptoc_sim::storing(Atomic, Relu, phase), dst, src);                   \
    }                                                                                                                  \
    template <__VA_ARGS__, AtomicType Atomic = AtomicType::AtomicNone, ReluPreMode Relu = ReluPreMode::NoRelu>         \
    RecordEvent TSTORE(G &dst, T &src, uint64_t scale, PTOC_EVENTS)                                                    \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_store<T, G, true>());                                                            \
        return ptoc_sim::issue(site, PTOC_TSTORE, ptoc_sim::storing(Atomic, Relu, phase), dst, src,                    \
                               ptoc_sim::Scalar(scale));                                                               \
    }
PTOC_STORES(STPhase::Unspecified, class T, class G)
PTOC_STORES(Phase, STPhase Phase, class T, class G)
#undef PTOC_STORES

template <class T, class G, class Scales, AtomicType Atomic = AtomicType::AtomicNone,
          ReluPreMode Relu = ReluPreMode::NoRelu>
RecordEvent TSTORE_FP(G &dst, T &src, Scales &scales, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_store<T, G, true>());
    return ptoc_sim::issue(site, PTOC_TSTORE_FP, ptoc_sim::storing(Atomic, Relu), dst, src, scales);
}

#define PTOC_MOVES(phase, delivery, ...)                                                                               \
    template <__VA_ARGS__, ReluPreMode Relu = ReluPreMode::NoRelu> RecordEvent TMOV(D &dst, S &src, PTOC_EVENTS)       \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_whole_move<D, S>());                                                             \
        return ptoc_sim::issue(site, PTOC_TMOV, ptoc_sim::fixpipe(Relu, phase, delivery), dst, src);                   \
    }                                                                                                                  \
    template <__VA_ARGS__, ReluPreMode Relu = ReluPreMode::NoRelu>                                                     \
    RecordEvent TMOV(D &dst, S &src, uint64_t scale, PTOC_EVENTS)                                                      \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_whole_move<D, S>());                                                             \
        return ptoc_sim::issue(site, PTOC_TMOV, ptoc_sim::fixpipe(Relu, phase, delivery), dst, src,                    \
                               ptoc_sim::Scalar(scale));                                                               \
    }
PTOC_MOVES(STPhase::Unspecified, AccToVecMode::SingleModeVec0, class D, class S)
PTOC_MOVES(STPhase::Unspecified, Delivery, class D, class S, AccToVecMode Delivery)
PTOC_MOVES(Phase, AccToVecMode::SingleModeVec0, STPhase Phase, class D, class S)
PTOC_MOVES(Phase, Delivery, STPhase Phase, class D, class S, AccToVecMode Delivery)
#undef PTOC_MOVES

template <class D, class S, class Scales, ReluPreMode Relu = ReluPreMode::NoRelu>
RecordEvent TMOV_FP(D &dst, S &src, Scales &scales, PTOC_EVENTS)
{
    static_assert(ptoc_sim::check_whole_move<D, S>());
    return ptoc_sim::issue(site, PTOC_TMOV, ptoc_sim::fixpipe(Relu), dst, src, scales);
}

#define PTOC_PARTIAL_MOVE(name)                                                                                        \
    template <class D, class S, ReluPreMode Relu = ReluPreMode::NoRelu>                                                \
    RecordEvent name(D &dst, S &src, uint16_t row = 0, uint16_t column = 0, PTOC_EVENTS)                               \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_move<D, S>());                                                                   \
        return ptoc_sim::issue(site, PTOC_##name, ptoc_sim::fixpipe(Relu), dst, src, ptoc_sim::Scalar(row),            \
                               ptoc_sim::Scalar(column));                                                              \
    }                                                                                                                  \
    template <class D, class S, ReluPreMode Relu = ReluPreMode::NoRelu>                                                \
    RecordEvent name(D &dst, S &src, uint64_t scale, uint16_t row, uint16_t column, PTOC_EVENTS)                       \
    {                                                                                                                  \
        static_assert(ptoc_sim::check_move<D, S>());                                                                   \
        return ptoc_sim::issue(site, PTOC_##name, ptoc_sim::fixpipe(Relu), dst, src, ptoc_sim::Scalar(scale),          \
                               ptoc_sim::Scalar(row), ptoc_sim::Scalar(column));                                       \
    }
PTOC_PARTIAL_MOVE(TEXTRACT)
PTOC_PARTIAL_MOVE(TINSERT)
#undef PTOC_PARTIAL_MOVE

template <Coalesce Unit = Coalesce::Row, GatherOOB Bounds = GatherOOB::Undefined, class D, class G, class Indices>
RecordEvent MGATHER(D &dst, G &table, Indices &indices, PTOC_EVENTS)
{
    static_assert(std::is_integral_v<typename Indices::DType> && sizeof(typename Indices::DType) == 4,
                  "indices are int32_t or uint32_t");
    return ptoc_sim::issue(site, PTOC_MGATHER, ptoc_sim::indexing(Unit, ptoc_bounds(Bounds)), dst, table, indices);
}

template <Coalesce Unit = Coalesce::Row, ScatterAtomicOp Atomic = ScatterAtomicOp::None,
          ScatterOOB Bounds = ScatterOOB::Undefined, class G, class S, class Indices>
RecordEvent MSCATTER(G &table, S &src, Indices &indices, PTOC_EVENTS)
{
    static_assert(std::is_integral_v<typename Indices::DType> && sizeof(typename Indices::DType) == 4,
                  "indices are int32_t or uint32_t");
    if (Atomic > ScatterAtomicOp::Add)
        return ptoc_sim::not_modelled(site, "MSCATTER with an atomic maximum or minimum");
    constexpr ptoc_bounds bounds[] = {PTOC_BOUNDS_UNCHECKED, PTOC_BOUNDS_SKIP, PTOC_BOUNDS_CLAMP, PTOC_BOUNDS_WRAP};
    return ptoc_sim::issue(site, PTOC_MSCATTER,
                           ptoc_sim::indexing(Unit, bounds[int(Bounds)], Atomic == ScatterAtomicOp::Add), table, src,
                           indices);
}

template <PrintFormat = PrintFormat::Width8_Precision4, class T> void TPRINT(T &tile, PTOC_HERE)
{
    ptoc_pto_print(site, &tile.operand);
}

} // namespace pto
