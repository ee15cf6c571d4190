// The preamble that kernels written with npu-skillyard expect. ptoc offers it unless PTO_INCLUDE_DIR has one.
#pragma once

#include <acl/acl.h>
#include <runtime/runtime/rt_ffts.h>

#include <cmath>
#include <cstdint>

#include <pto/pto-inst.hpp>

#if defined(__CCE_AICORE__) || defined(PTOC_SIM)
using namespace pto;
#endif
