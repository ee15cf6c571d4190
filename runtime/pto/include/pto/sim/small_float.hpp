// The 16-bit floats as scalars. Host compilers differ on _Float16 and __bf16, so these are classes.
#pragma once

#include <cstdint>
#include <type_traits>

namespace ptoc_sim
{

template <int ExponentBits> class SmallFloat
{
  public:
    SmallFloat() = default;
    template <class Number, class = std::enable_if_t<std::is_convertible_v<Number, double>>>
    constexpr SmallFloat(Number value) : bits(encode(static_cast<double>(value)))
    {
    }

    constexpr operator float() const
    {
        const int magnitude = bits & ~sign_bit, exponent = magnitude >> fraction_bits;
        const int fraction = magnitude & (leading_one - 1);
        double value = magnitude == infinity ? __builtin_inf() : __builtin_nan("");
        if (magnitude < infinity)
            value = exponent ? (leading_one + fraction) * unit(exponent) : fraction * unit(1);
        return static_cast<float>(bits & sign_bit ? -value : value);
    }

    constexpr SmallFloat &operator+=(float other) { return *this = *this + other; }
    constexpr SmallFloat &operator-=(float other) { return *this = *this - other; }
    constexpr SmallFloat &operator*=(float other) { return *this = *this * other; }
    constexpr SmallFloat &operator/=(float other) { return *this = *this / other; }

  private:
    static constexpr int fraction_bits = 15 - ExponentBits, bias = (1 << (ExponentBits - 1)) - 1;
    static constexpr int sign_bit = 0x8000, leading_one = 1 << fraction_bits, infinity = sign_bit - leading_one;
    static constexpr int double_bias = 1023, double_fraction_bits = 52;

    // The distance between neighbours that have this biased exponent.
    static constexpr double unit(int exponent)
    {
        const int biased = exponent - bias - fraction_bits + double_bias;
        return __builtin_bit_cast(double, static_cast<uint64_t>(biased) << double_fraction_bits);
    }

    // Rounds once, to the nearest, with ties to even. A carry out of the fraction rightly raises the exponent.
    static constexpr int encode_magnitude(uint64_t double_bits)
    {
        const double value = __builtin_bit_cast(double, double_bits);
        const int natural = static_cast<int>(double_bits >> double_fraction_bits) - double_bias + bias;
        if (__builtin_isnan(value))
            return infinity | leading_one >> 1;
        if (natural > 2 * bias)
            return infinity;
        const int exponent = natural > 1 ? natural : 1;
        const double units = value / unit(exponent);
        const int whole = static_cast<int>(units);
        const bool up = units - whole > 0.5 || (units - whole == 0.5 && whole % 2);
        return (exponent - 1) * leading_one + whole + up;
    }

    static constexpr uint16_t encode(double value)
    {
        const auto double_bits = __builtin_bit_cast(uint64_t, value);
        return static_cast<uint16_t>((double_bits >> 63 ? sign_bit : 0) | encode_magnitude(double_bits << 1 >> 1));
    }

    uint16_t bits;
};

// A byte that only instructions give a meaning to. `Dtype` is the simulator's number for its type.
template <int Dtype> struct Opaque {
    uint8_t bits;
};

} // namespace ptoc_sim
