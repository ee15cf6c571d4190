// What backend/toolchain/rewrite_device_code.c puts into a source.
#pragma once

namespace ptoc_sim
{

// On a chip a pointer into UB is a small number. Here it is that number added to where the host keeps this core's UB,
// so that scalar code can follow it. `(__ubuf__ T *)x` becomes `(T *)(OnChip)x`.
class OnChip
{
  public:
    template <class Address> explicit OnChip(Address address) : bits(ptoc_pto_on_chip((uint64_t)address)) {}
    template <class T> explicit operator T *() const { return (T *)bits; }

  private:
    uint64_t bits;
};

// The chip's own address, also of a number that was made from such a pointer.
inline uint64_t offset_on_chip(uint64_t address)
{
    return address >> 32 && address >> 32 == ptoc_pto_on_chip(0) >> 32 ? static_cast<uint32_t>(address) : address;
}

// In place of a reinterpret_cast whose type is, or may be a name for, such a pointer.
template <class To, class From> To reinterpret(From &&from)
{
    if constexpr (std::is_pointer_v<To> && std::is_integral_v<std::decay_t<From>>)
        return (To)(OnChip)from;
    else
        return reinterpret_cast<To>(from);
}

// With a user's own PTO library, `TADD(...)` in a kernel becomes `(LibraryCall(), TADD(...))`. The intrinsics that it
// runs are then reported at the kernel's line.
struct LibraryCall {
    explicit LibraryCall(PTOC_HERE) { ptoc_pto_enter_library(site); }
    ~LibraryCall() { ptoc_pto_leave_library(); }
};

// Likewise `GetValue(i)` becomes `GetValue(element_access() + i)`.
inline int element_access(PTOC_HERE)
{
    ptoc_pto_expect_element_access(site);
    return 0;
}

} // namespace ptoc_sim
