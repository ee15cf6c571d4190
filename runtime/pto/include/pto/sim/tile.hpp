// Tiles, and binding them to addresses. A tile carries the operand that the simulator is given for it.
#pragma once

namespace ptoc_sim
{

template <class T> constexpr int opaque_dtype = PTOC_DTYPE_COUNT;
template <int Dtype> constexpr int opaque_dtype<Opaque<Dtype>> = Dtype < PTOC_DTYPE_COUNT ? Dtype : PTOC_DTYPE_COUNT;

template <class Element> constexpr ptoc_dtype dtype_of()
{
    using T = std::remove_cv_t<Element>;
    constexpr int size_class = __builtin_ctz(sizeof(T));
    constexpr ptoc_dtype signed_types[] = {PTOC_I8, PTOC_I16, PTOC_I32, PTOC_I64};
    constexpr ptoc_dtype unsigned_types[] = {PTOC_U8, PTOC_U16, PTOC_U32, PTOC_U64};
    if constexpr (std::is_integral_v<T>)
        return std::is_signed_v<T> ? signed_types[size_class] : unsigned_types[size_class];
    return std::is_same_v<T, float>        ? PTOC_F32
           : std::is_same_v<T, half>       ? PTOC_F16
           : std::is_same_v<T, bfloat16_t> ? PTOC_BF16
                                           : static_cast<ptoc_dtype>(opaque_dtype<T>);
}

// A type that is not modelled is left for the simulator to report.
constexpr bool supports(ptoc_opcode opcode, ptoc_dtype dtype)
{
    constexpr int types[] = {
#define PTOC_INSTRUCTION(name, forms, pipe, a2a3, a5, ...) is_a5 ? PTOC_TYPES_##a5 : PTOC_TYPES_##a2a3,
#include "ptoc/instructions.def"
#undef PTOC_INSTRUCTION
    };
    return dtype == PTOC_DTYPE_COUNT || (types[opcode] >> dtype & 1);
}

// What the static rules need to know of a tile's type.
struct Form {
    pto::TileType place;
    ptoc_dtype dtype;
    ptoc_layout layout;
    int element_bytes, rows, columns, valid_rows, valid_columns;
    pto::PadValue pad;
    pto::CompactMode compact;

    constexpr bool is(pto::TileType wanted) const { return place == wanted; }
    constexpr bool is_boxed() const { return layout != PTOC_ND && layout != PTOC_DN; }
    constexpr int bytes() const { return rows * columns * element_bytes / (dtype == PTOC_F4E2M1 ? 2 : 1); }
};

constexpr ptoc_layout layout_of(pto::BLayout outer, pto::SLayout inner)
{
    const bool by_rows = outer == pto::BLayout::RowMajor;
    if (inner == pto::SLayout::NoneBox)
        return by_rows ? PTOC_ND : PTOC_DN;
    if (inner == pto::SLayout::ColMajor)
        return by_rows ? PTOC_ZN : PTOC_NN;
    return by_rows ? PTOC_ZZ : PTOC_NZ;
}

struct Operand {
    ptoc_isa_operand operand = {};
};

struct TileBase : Operand {
    TileBase(const Form &form, int64_t valid_rows, int64_t valid_columns)
    {
        const bool is_modelled = form.compact <= pto::CompactMode::Normal;
        operand.kind = PTOC_ISA_TILE;
        operand.dtype = is_modelled ? form.dtype : PTOC_DTYPE_COUNT;
        operand.layout = form.layout;
        operand.memory = static_cast<ptoc_memory>(form.place);
        operand.custom_pad = form.pad >= pto::PadValue::CustomBase;
        operand.pad = operand.custom_pad ? PTOC_PAD_ZERO : static_cast<ptoc_pad>(form.pad);
        operand.integer = static_cast<uint32_t>(form.pad);
        operand.compact = form.compact == pto::CompactMode::Normal;
        operand.dynamic = form.valid_rows == pto::DYNAMIC || form.valid_columns == pto::DYNAMIC;
        operand.only_rows_dynamic = operand.dynamic && form.valid_columns != pto::DYNAMIC;
        operand.rows = form.rows;
        operand.columns = form.columns;
        operand.valid_rows = valid_rows;
        operand.valid_columns = valid_columns;
    }

    bool GetKAligned() const { return operand.k_aligned; }
    void SetKAligned(bool aligned) { operand.k_aligned = aligned; }
    // The mode is the core's, whichever tile sets it.
    void SetMadTF32Mode(pto::RoundMode rounding = pto::RoundMode::CAST_ROUND) const
    {
        const uint64_t control = sbitset1(get_ctrl(), PTOC_CCE_TF32);
        set_ctrl((rounding == pto::RoundMode::CAST_RINT ? sbitset0 : sbitset1)(control, PTOC_CCE_TF32_TIES_AWAY));
    }
    void ResetMadMode() const { set_ctrl(sbitset0(get_ctrl(), PTOC_CCE_TF32)); }
};

struct Scalar : Operand {
    template <class Number> explicit Scalar(Number value)
    {
        if constexpr (std::is_integral_v<Number>) {
            operand.kind = PTOC_ISA_INTEGER;
            operand.integer = static_cast<int64_t>(value);
        } else {
            operand.kind = PTOC_ISA_REAL;
            operand.real = static_cast<float>(value);
        }
    }
};

struct Optional {
    const ptoc_isa_operand *operand = nullptr;
    Optional() = default;
    Optional(const Operand &given) : operand(&given.operand) {}
};

inline int64_t execute(Site site, ptoc_opcode opcode, const ptoc_modifiers &modifiers, Optional a, Optional b,
                       Optional c = {}, Optional d = {}, Optional e = {}, Optional f = {})
{
    const ptoc_isa_operand *operands[] = {a.operand, b.operand, c.operand, d.operand, e.operand, f.operand};
    return ptoc_pto_execute(site, opcode, &modifiers, operands);
}

// ptoc takes the sizes from the chip's description.
constexpr int64_t memory_bytes[PTOC_MEMORY_COUNT] = {PTOC_SIM_MEMORY_BYTES};
#define PTO_UBUF_SIZE_BYTES uint32_t(::ptoc_sim::memory_bytes[PTOC_UB])
#define PTO_CBUF_SIZE_BYTES uint32_t(::ptoc_sim::memory_bytes[PTOC_L1])
#define PTO_L0A_SIZE_BYTES uint32_t(::ptoc_sim::memory_bytes[PTOC_L0A])
#define PTO_L0B_SIZE_BYTES uint32_t(::ptoc_sim::memory_bytes[PTOC_L0B])
#define PTO_L0C_SIZE_BYTES uint32_t(::ptoc_sim::memory_bytes[PTOC_L0C])

} // namespace ptoc_sim

namespace pto
{

template <TileType Place, class Element, int RowCount, int ColumnCount, BLayout Outer = BLayout::RowMajor,
          int RowValid = RowCount, int ColValid = ColumnCount, SLayout Inner = SLayout::NoneBox,
          int FractalBytes = TileConfig::fractalABSize, auto Pad = PadValue::Null,
          CompactMode Packing = CompactMode::Null>
struct Tile : ptoc_sim::TileBase {
    using DType = Element;
    using TileDType = Element *;
    static constexpr TileType Loc = Place;
    static constexpr int Rows = RowCount, Cols = ColumnCount, Numel = Rows * Cols;
    static constexpr int ValidRow = RowValid, ValidCol = ColValid, SFractalSize = FractalBytes;
    static constexpr BLayout BFractal = Outer;
    static constexpr SLayout SFractal = Inner;
    static constexpr auto PadVal = Pad;
    static constexpr CompactMode Compact = Packing;
    static constexpr bool isRowMajor = Outer == BLayout::RowMajor, isBoxedLayout = Inner != SLayout::NoneBox;
    static constexpr int RowStride = isRowMajor ? Cols : 1, ColStride = isRowMajor ? 1 : Rows;

    static constexpr int fractal_depth = FractalBytes / BLOCK_LEN / int{sizeof(Element)};
    static constexpr int InnerRows = !isBoxedLayout ? 1 : Inner == SLayout::RowMajor ? BLOCK_LEN : fractal_depth;
    static constexpr int InnerCols = !isBoxedLayout ? 1 : Inner == SLayout::ColMajor ? BLOCK_LEN : fractal_depth;
    static constexpr int InnerNumel = InnerRows * InnerCols;
    static constexpr bool isInnerRowMajor = Inner == SLayout::RowMajor, isInnerColMajor = Inner == SLayout::ColMajor;
    static constexpr ptoc_sim::Form form = {Place,
                                            ptoc_sim::dtype_of<Element>(),
                                            ptoc_sim::layout_of(Outer, Inner),
                                            sizeof(Element),
                                            Rows,
                                            Cols,
                                            RowValid,
                                            ColValid,
                                            static_cast<PadValue>(Pad),
                                            Packing};

    static_assert(Rows > 0 && Cols > 0 && RowValid <= Rows && ColValid <= Cols,
                  "a tile's valid shape must lie within its declared shape");
    static_assert(FractalBytes == TileConfig::fractalABSize || FractalBytes == TileConfig::fractalCSize ||
                      FractalBytes == TileConfig::fractalMxSize,
                  "a fractal has 512 bytes, or 1024 in an accumulator");
    static_assert(isBoxedLayout || (isRowMajor ? Cols : Rows) * sizeof(Element) % BLOCK_BYTE_SIZE == 0,
                  "the rows of a row-major tile, and the columns of a column-major one, must be multiples of 32 bytes");
    static_assert(Cols % InnerCols == 0 && (Rows % InnerRows == 0 || Rows == 1 || Place == TileType::Vec ||
                                            FractalBytes == TileConfig::fractalMxSize),
                  "a tile with a fractal layout must be declared as whole fractals");

    Tile() : TileBase(form, RowValid, ColValid) {}
    Tile(unsigned valid)
        : TileBase(form, RowValid == DYNAMIC ? valid : RowValid, ColValid == DYNAMIC ? valid : ColValid)
    {
        static_assert((RowValid == DYNAMIC) != (ColValid == DYNAMIC), "a tile takes one argument per DYNAMIC extent");
    }
    Tile(unsigned rows, unsigned columns) : TileBase(form, rows, columns)
    {
        static_assert(RowValid == DYNAMIC && ColValid == DYNAMIC, "a tile takes one argument per DYNAMIC extent");
    }

    template <int Valid = RowValid> static constexpr std::enable_if_t<Valid != DYNAMIC, unsigned> GetValidRow()
    {
        return Valid;
    }
    template <int Valid = ColValid> static constexpr std::enable_if_t<Valid != DYNAMIC, unsigned> GetValidCol()
    {
        return Valid;
    }
    template <int Valid = RowValid> std::enable_if_t<Valid == DYNAMIC, unsigned> GetValidRow() const
    {
        return static_cast<unsigned>(operand.valid_rows);
    }
    template <int Valid = ColValid> std::enable_if_t<Valid == DYNAMIC, unsigned> GetValidCol() const
    {
        return static_cast<unsigned>(operand.valid_columns);
    }

    void SetValidRow(unsigned rows)
    {
        static_assert(RowValid == DYNAMIC, "only a DYNAMIC extent can be set");
        operand.valid_rows = rows;
    }
    void SetValidCol(unsigned columns)
    {
        static_assert(ColValid == DYNAMIC, "only a DYNAMIC extent can be set");
        operand.valid_columns = columns;
    }
    void SetValidShape(unsigned rows, unsigned columns)
    {
        SetValidRow(rows);
        SetValidCol(columns);
    }

    // The lower half of the pointer is the offset into the tile's memory. Only one into UB can be followed.
    Element *data() const { return static_cast<Element *>(ptoc_sim::OnChip(operand.address)); }

    Element GetValue(uint32_t offset, PTOC_HERE) const
    {
        static_assert(Place == TileType::Vec, "the scalar unit reaches only Vec tiles");
        const int64_t value = ptoc_sim::execute(site, PTOC_GET_VALUE, {}, *this, ptoc_sim::Scalar(offset));
        if constexpr (std::is_integral_v<Element>)
            return static_cast<Element>(value);
        else
            return static_cast<Element>(__builtin_bit_cast(double, value));
    }
    void SetValue(uint32_t offset, Element value, PTOC_HERE)
    {
        static_assert(Place == TileType::Vec, "the scalar unit reaches only Vec tiles");
        ptoc_sim::execute(site, PTOC_SET_VALUE, {}, *this, ptoc_sim::Scalar(offset), ptoc_sim::Scalar(value));
    }
};

#define PTOC_CUBE_TILE(name, place, outer, inner, fractal)                                                             \
    template <class Element, int Rows, int Cols, int RowValid = Rows, int ColValid = Cols>                             \
    using name = Tile<TileType::place, Element, Rows, Cols, outer, RowValid, ColValid, inner, TileConfig::fractal>;    \
    template <class Element, int Rows, int Cols, int RowValid = Rows, int ColValid = Cols>                             \
    using name##Compact = Tile<TileType::place, Element, Rows, Cols, outer, RowValid, ColValid, inner,                 \
                               TileConfig::fractal, PadValue::Null, CompactMode::Normal>
PTOC_CUBE_TILE(TileLeft, Left, ptoc_sim::is_a5 ? BLayout::ColMajor : BLayout::RowMajor, SLayout::RowMajor,
               fractalABSize);
PTOC_CUBE_TILE(TileRight, Right, BLayout::RowMajor, SLayout::ColMajor, fractalABSize);
PTOC_CUBE_TILE(TileAcc, Acc, BLayout::ColMajor, SLayout::RowMajor, fractalCSize);
PTOC_CUBE_TILE(TileLeftScale, ScaleLeft, BLayout::RowMajor, SLayout::RowMajor, fractalMxSize);
PTOC_CUBE_TILE(TileRightScale, ScaleRight, BLayout::ColMajor, SLayout::ColMajor, fractalMxSize);
#undef PTOC_CUBE_TILE

template <class T> constexpr bool is_tile_data_v = std::is_base_of_v<ptoc_sim::TileBase, T>;

template <class T> constexpr TileLayoutCustom GetTileLayoutCustom()
{
    return static_cast<TileLayoutCustom>(T::form.layout);
}

template <class Address> void TASSIGN(ptoc_sim::TileBase &tile, Address address)
{
    static_assert(std::is_integral_v<Address> || std::is_enum_v<Address>, "a tile's address is a byte offset");
    tile.operand.address = ptoc_sim::offset_on_chip(static_cast<uint64_t>(address));
}

// Where the scales of a Left or Right tile belong.
template <class Element> uint64_t GetScaleAddr(Element *data)
{
    return ptoc_sim::offset_on_chip(reinterpret_cast<uint64_t>(data)) / PTOC_BYTES_PER_SCALE;
}

template <std::size_t Address, class T> void TASSIGN(T &tile)
{
    static_assert(Address % BLOCK_BYTE_SIZE == 0, "a tile's address must be a multiple of 32 bytes");
    static_assert(T::Loc > TileType::Scaling ||
                      static_cast<int64_t>(Address) + T::form.bytes() <= ptoc_sim::memory_bytes[int(T::Loc)],
                  "the tile does not fit in its memory at this address");
    tile.operand.address = Address;
}

} // namespace pto
