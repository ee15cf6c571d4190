// The enumerations and constants that PTO programs name.
#pragma once

#ifndef AICORE
#define AICORE __aicore__
#endif
#define PTO_INLINE inline
#define PTO_INTERNAL AICORE inline
#define PTO_INST AICORE inline
#define PTO_STATIC_ASSERT(...) static_assert(__VA_ARGS__)
#define PTO_ASSERT(condition, message) ::ptoc_sim::check(condition, message)
#define PTO_SYNCALL_AIV_KERNEL_META(...) static_assert(true)
#define PTO_SYNCALL_AIC_KERNEL_META(...) static_assert(true)
#define PTO_SYNCALL_MIX_AIC_KERNEL_META(...) static_assert(true)

#if defined(__CCE_AICORE__) && defined(PTOC_SIM_A5)
#define PTO_NPU_ARCH_A5
#elif defined(__CCE_AICORE__)
#define PTO_NPU_ARCH_A2A3
#endif

using int4b_t = ptoc_sim::Opaque<PTOC_I4>;

namespace pto
{

using ::int4b_t;

constexpr int DYNAMIC = -1;
constexpr int BLOCK_BYTE_SIZE = 32, C0_SIZE_BYTE = 32, REPEAT_BYTE = 256, REPEAT_MAX = 255, CUBE_BLOCK_SIZE = 512;
constexpr int BLOCK_LEN = 16, FRACTAL_NZ_ROW = 16, FRACTAL_ZZ_ROW = 16, ACC_C0_SIZE = 16, REPEAT_STRIDE_MAX = 255;
constexpr uint64_t BLOCK_MAX_PER_REPEAT = 8, MASK_LEN = 64;
constexpr uint32_t SHIFT_BLOCK_LEN = 4, SHIFT_BLOCK_BYTE = 5, SHIFT_FRACTAL_BYTE = 9;
constexpr uint32_t TMP_UB_OFFSET = 184 * 1024, TMP_UB_SIZE = 8 * 1024;

namespace TileConfig
{
constexpr int alignedSize = 32, fixedRowSize = 16, fixedColSize = 16;
constexpr int fractalABSize = 512, fractalCSize = 1024, fractalMxSize = 32;
} // namespace TileConfig

namespace GlobalTensorDim
{
constexpr int DIM_0 = 0, DIM_1 = 1, DIM_2 = 2, DIM_3 = 3, DIM_4 = 4, TOTAL_DIM = 5;
} // namespace GlobalTensorDim

// Where an enumeration has a twin in ptoc/isa.h, the two count alike.
enum class TileType { Vec, Mat, Left, Right, Acc, Bias, Scaling, ScaleLeft, ScaleRight };
enum class BLayout { RowMajor, ColMajor };
enum class SLayout { NoneBox, RowMajor, ColMajor };
enum class TileLayoutCustom : uint8_t { ND, DN, NZ, ZN, ZZ, NONE };
enum class CompactMode { Null, Normal, RowPlusOne, RowAlignedPadding };
enum class PadValue : uint64_t { Null, Zero, Max, Min, CustomBase = uint64_t{1} << 32 };
enum class RoundMode : uint8_t { CAST_NONE, CAST_RINT, CAST_ROUND, CAST_FLOOR, CAST_CEIL, CAST_TRUNC, CAST_ODD };
enum class SaturationMode : uint8_t { ON, OFF };
enum class CmpMode : uint8_t { EQ, NE, LT, LE, GT, GE };
enum class MaskPattern : uint8_t { P0101 = 1, P1010, P0001, P0010, P0100, P1000, P1111 };
enum class GatherAxis : uint8_t { GATHER_ROW, GATHER_COL };
enum class AtomicType : uint8_t { AtomicNone, AtomicAdd };
enum class ReluPreMode : uint8_t { NoRelu, NormalRelu };
enum class AccToVecMode : uint8_t { SingleModeVec0, SingleModeVec1, DualModeSplitM, DualModeSplitN };
enum class AccPhase : uint8_t { Unspecified = 0, Unknown = 0, Partial = 2, Final = 3 };
enum class STPhase : uint8_t { Unspecified = 0, Partial = 2, Final = 3 };
enum class TFillPadMode : uint8_t { Normal, InPlace, Expand };
enum class Coalesce : uint8_t { Row, Elem };
enum class GatherOOB : uint8_t { Undefined, Clamp, Wrap, Zero };
enum class ScatterOOB : uint8_t { Undefined, Skip, Clamp, Wrap };
enum class ScatterAtomicOp : uint8_t { None, Add, Max, Min };
enum class SyncAllMode : uint8_t { Hard, Soft };
enum class SyncCoreType : uint8_t { AIVOnly, AICOnly, Mix };
enum class PrintFormat : uint8_t { Width8_Precision4, Width8_Precision2, Width10_Precision6 };

// The simulator models the first five.
enum class Layout {
    ND,
    DN,
    NZ,
    MX_A_ND,
    MX_B_DN,
    MX_A_DN,
    MX_B_ND,
    MX_A_ZZ,
    MX_B_NN,
    NCHW,
    NHWC,
    NC1HWC0,
    NDC1HWC0,
    FRACTAL_Z,
    FRACTAL_Z_3D
};

enum class DivAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };
enum class ExpAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };
enum class LogAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };
enum class RecipAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };
enum class RsqrtAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };
enum class SqrtAlgorithm : uint8_t { DEFAULT, HIGH_PRECISION };

struct MrgSortExecutedNumList {
    uint16_t mrgSortList0, mrgSortList1, mrgSortList2, mrgSortList3;
};

// A pad value of the user's own: the bits of the number, beside a mark.
constexpr PadValue PadValueCustom(float value)
{
    return static_cast<PadValue>(static_cast<uint64_t>(PadValue::CustomBase) | __builtin_bit_cast(uint32_t, value));
}

template <int ExponentBits> constexpr PadValue PadValueCustom(ptoc_sim::SmallFloat<ExponentBits> value)
{
    return static_cast<PadValue>(static_cast<uint64_t>(PadValue::CustomBase) | __builtin_bit_cast(uint16_t, value));
}

template <auto Value> inline constexpr PadValue PadCustom = PadValueCustom(static_cast<float>(Value));

template <class Number> constexpr Number CeilDivision(Number dividend, Number divisor)
{
    return divisor == 0 ? 0 : (dividend + divisor - 1) / divisor;
}

template <class Number> constexpr Number CeilAlignment(Number value, Number multiple)
{
    return CeilDivision(value, multiple) * multiple;
}

} // namespace pto
