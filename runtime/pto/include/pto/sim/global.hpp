// Views of global memory.
#pragma once

namespace ptoc_sim
{

// Five numbers, each a constant or DYNAMIC. A constructor takes a value for each DYNAMIC one, or all five.
template <int64_t... Declared, class... Numbers> void set_five(int64_t *values, Numbers... numbers)
{
    constexpr size_t count = sizeof...(Numbers), dynamic_count = ((Declared == pto::DYNAMIC) + ...);
    static_assert(count == 0 || count == PTOC_GLOBAL_RANK || count == dynamic_count,
                  "give a value per DYNAMIC entry, or all five");
    const int64_t declared[] = {Declared...}, given[] = {static_cast<int64_t>(numbers)..., 1};
    for (int axis = 0, next = 0; axis < PTOC_GLOBAL_RANK; axis++) {
        const bool is_dynamic = declared[axis] == pto::DYNAMIC;
        values[axis] = is_dynamic ? given[next] : declared[axis];
        next += count == PTOC_GLOBAL_RANK || (count > 0 && is_dynamic);
    }
}

template <class... Numbers> using IfNumbers = std::enable_if_t<(std::is_convertible_v<Numbers, int64_t> && ...)>;

struct GlobalBase : Operand {
    GlobalBase(ptoc_dtype dtype, pto::Layout layout, const volatile void *data)
    {
        operand.kind = PTOC_ISA_GLOBAL;
        operand.dtype = layout <= pto::Layout::MX_B_DN ? dtype : PTOC_DTYPE_COUNT;
        operand.layout = layout <= pto::Layout::NZ ? static_cast<ptoc_layout>(layout) : PTOC_ND;
        operand.address = reinterpret_cast<uint64_t>(data);
    }

    // A constant in the type wins over whatever has been stored in its place.
    static void settle(int64_t *values, const int64_t *declared, const int64_t *given)
    {
        for (int axis = 0; axis < PTOC_GLOBAL_RANK; axis++)
            values[axis] = declared[axis] == pto::DYNAMIC ? given[axis] : declared[axis];
    }
};

constexpr int64_t product(int64_t a, int64_t b)
{
    return a == pto::DYNAMIC || b == pto::DYNAMIC ? pto::DYNAMIC : a * b;
}

constexpr int64_t quotient(int64_t a, int64_t b)
{
    return a == pto::DYNAMIC ? pto::DYNAMIC : a / b;
}

template <class Element> constexpr int64_t block_elements = pto::BLOCK_BYTE_SIZE / sizeof(Element);

} // namespace ptoc_sim

namespace pto
{

template <int64_t N0 = DYNAMIC, int64_t N1 = DYNAMIC, int64_t N2 = DYNAMIC, int64_t N3 = DYNAMIC, int64_t N4 = DYNAMIC>
struct Shape {
    static constexpr int64_t staticShape[] = {N0, N1, N2, N3, N4};
    int64_t shape[PTOC_GLOBAL_RANK];

    template <class... Numbers, class = ptoc_sim::IfNumbers<Numbers...>> Shape(Numbers... extents)
    {
        ptoc_sim::set_five<N0, N1, N2, N3, N4>(shape, extents...);
    }
};

template <int64_t S0 = DYNAMIC, int64_t S1 = DYNAMIC, int64_t S2 = DYNAMIC, int64_t S3 = DYNAMIC, int64_t S4 = DYNAMIC>
struct Stride {
    static constexpr int64_t staticStride[] = {S0, S1, S2, S3, S4};
    int64_t stride[PTOC_GLOBAL_RANK];

    template <class... Numbers, class = ptoc_sim::IfNumbers<Numbers...>> Stride(Numbers... strides)
    {
        ptoc_sim::set_five<S0, S1, S2, S3, S4>(stride, strides...);
    }
};

// The shape of a matrix.
template <class Element, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout Order = Layout::ND>
struct TileShape2D : Shape<1, 1, 1, Rows, Cols> {
    TileShape2D() = default;
    TileShape2D(int64_t rows, int64_t columns) : TileShape2D::Shape(1, 1, 1, rows, columns) {}
};

template <class Element, int64_t Rows, int64_t Cols>
struct TileShape2D<Element, Rows, Cols, Layout::NZ>
    : Shape<1, ptoc_sim::quotient(Cols, ptoc_sim::block_elements<Element>), ptoc_sim::quotient(Rows, FRACTAL_NZ_ROW),
            FRACTAL_NZ_ROW, ptoc_sim::block_elements<Element>> {
    TileShape2D() = default;
    TileShape2D(int64_t rows, int64_t columns)
        : TileShape2D::Shape(1, columns / ptoc_sim::block_elements<Element>, rows / FRACTAL_NZ_ROW, 0, 0)
    {
    }
};

// The strides of a dense matrix.
template <class Element, int64_t Rows = DYNAMIC, int64_t Cols = DYNAMIC, Layout Order = Layout::ND>
struct BaseShape2D : Stride<ptoc_sim::product(Rows, Cols), ptoc_sim::product(Rows, Cols), ptoc_sim::product(Rows, Cols),
                            Order == Layout::DN ? 1 : Cols, Order == Layout::DN ? Rows : 1> {
    BaseShape2D() = default;
    BaseShape2D(int64_t rows, int64_t columns)
        : BaseShape2D::Stride(rows * columns, rows * columns, rows * columns, columns, rows)
    {
    }
};

template <class Element, int64_t Rows, int64_t Cols>
struct BaseShape2D<Element, Rows, Cols, Layout::NZ>
    : Stride<ptoc_sim::product(Rows, Cols), ptoc_sim::product(Rows, ptoc_sim::block_elements<Element>),
             FRACTAL_NZ_ROW * ptoc_sim::block_elements<Element>, ptoc_sim::block_elements<Element>, 1> {
    BaseShape2D() = default;
    BaseShape2D(int64_t rows, int64_t columns)
        : BaseShape2D::Stride(rows * columns, rows * ptoc_sim::block_elements<Element>, 0, 0, 0)
    {
    }
};

// Scales are [lines, pairs of groups, 2].
#define PTOC_SCALE_SHAPE(order, Lines, Groups, lines, groups)                                                          \
    template <class Element, int64_t Rows, int64_t Cols>                                                               \
    struct TileShape2D<Element, Rows, Cols, Layout::order> : Shape<1, 1, Lines, ptoc_sim::quotient(Groups, 2), 2> {    \
        TileShape2D() = default;                                                                                       \
        TileShape2D(int64_t rows, int64_t columns) : TileShape2D::Shape(1, 1, lines, (groups) / 2, 2) {}               \
    };                                                                                                                 \
    template <class Element, int64_t Rows, int64_t Cols>                                                               \
    struct BaseShape2D<Element, Rows, Cols, Layout::order>                                                             \
        : Stride<ptoc_sim::product(Rows, Cols), ptoc_sim::product(Rows, Cols), Groups, 2, 1> {                         \
        BaseShape2D() = default;                                                                                       \
        BaseShape2D(int64_t rows, int64_t columns) : BaseShape2D::Stride(rows * columns, rows * columns, groups, 2, 1) \
        {                                                                                                              \
        }                                                                                                              \
    };
PTOC_SCALE_SHAPE(MX_A_ND, Rows, Cols, rows, columns)
PTOC_SCALE_SHAPE(MX_B_DN, Cols, Rows, columns, rows)
#undef PTOC_SCALE_SHAPE

template <class Element, class Extents, class Steps, Layout Order = Layout::ND>
struct GlobalTensor : ptoc_sim::GlobalBase {
    using DType = std::remove_cv_t<Element>;
    using RawDType = DType;
    using Shape = Extents;
    using Stride = Steps;
    static constexpr Layout layout = Order;
    static constexpr ptoc_dtype dtype = ptoc_sim::dtype_of<DType>();
    static constexpr auto &staticShape = Extents::staticShape;
    static constexpr auto &staticStride = Steps::staticStride;

    GlobalTensor(DType *data = nullptr, const Extents &shape = {}, const Steps &stride = {})
        : GlobalBase(dtype, Order, data)
    {
        settle(operand.shape, staticShape, shape.shape);
        settle(operand.stride, staticStride, stride.stride);
    }

    DType *data() const { return reinterpret_cast<DType *>(operand.address); }
    int64_t GetShape(int axis) const { return operand.shape[axis]; }
    int64_t GetStride(int axis) const { return operand.stride[axis]; }

    template <int Axis> static constexpr int64_t GetShape()
    {
        static_assert(staticShape[Axis] != DYNAMIC, "a DYNAMIC extent is not a constant");
        return staticShape[Axis];
    }
    template <int Axis> static constexpr int64_t GetStride()
    {
        static_assert(staticStride[Axis] != DYNAMIC, "a DYNAMIC stride is not a constant");
        return staticStride[Axis];
    }
    template <int... Axes, class... Numbers> void SetShape(Numbers... extents)
    {
        static_assert(((staticShape[Axes] == DYNAMIC) && ...), "only a DYNAMIC extent can be set");
        ((operand.shape[Axes] = static_cast<int64_t>(extents)), ...);
    }
    template <int... Axes, class... Numbers> void SetStride(Numbers... strides)
    {
        static_assert(((staticStride[Axes] == DYNAMIC) && ...), "only a DYNAMIC stride can be set");
        ((operand.stride[Axes] = static_cast<int64_t>(strides)), ...);
    }
};

template <class T> constexpr bool is_global_data_v = std::is_base_of_v<ptoc_sim::GlobalBase, T>;

template <class Element, class Extents, class Steps, Layout Order, class Pointee>
void TASSIGN(GlobalTensor<Element, Extents, Steps, Order> &tensor, Pointee *data)
{
    static_assert(std::is_same_v<std::remove_cv_t<Pointee>, std::remove_cv_t<Element>>,
                  "the pointer must have the tensor's element type");
    tensor.operand.address = reinterpret_cast<uint64_t>(data);
}

} // namespace pto
