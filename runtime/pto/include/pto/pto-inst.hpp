// PTO-ISA over ptoc's simulator. It has the names and the static rules of the real library, and none of its code.
#pragma once

#include "pto/sim/cce.hpp"

// Each part builds on those above it.
#include "pto/sim/vocabulary.hpp"

#include "pto/sim/tile.hpp"

#include "pto/sim/event.hpp"
#include "pto/sim/global.hpp"

#include "pto/sim/transfer.hpp"

#include "pto/sim/vector.hpp"

#include "pto/sim/cube.hpp"
#include "pto/sim/fifo.hpp"
#include "pto/sim/not_modelled.hpp"
