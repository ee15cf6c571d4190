// Gives the host's pass the macros of a vector core's. pto-isa's own kernels use tiles outside any guard and launch
// under __DAV_C220_VEC__, so some bisheng does this.
#if !defined(__CCE_AICORE__)
#include <pto/pto-inst.hpp>
#define __CCE_AICORE__ 220
#define __DAV_VEC__
#endif
