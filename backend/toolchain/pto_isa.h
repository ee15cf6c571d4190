/* Copies of pto-isa: whether one has what ptoc emits, and cloning one that does. */
#ifndef PTOC_BACKEND_TOOLCHAIN_PTO_ISA_H
#define PTOC_BACKEND_TOOLCHAIN_PTO_ISA_H

#include "backend/toolchain/toolchain.h"

/* The emitted C++ was checked against this commit. It is a merge on GitHub, which mirrors may not have. */
#define PTOC_PTO_ISA_REPOSITORY "https://github.com/hw-native-sys/pto-isa.git"
#define PTOC_PTO_ISA_COMMIT "3186c381bd49e1164092e67ff1b3564302754e76"
#define PTOC_PTO_ISA_CLONE "third_party/pto-isa"

bool ptoc_has_pto_isa(ptoc_context *context, const char *folder);

/* What the copy in `folder` lacks of that which ptoc emits, as a list for people, or NULL. Given a C++ source, only
 * what that names counts. */
const char *ptoc_pto_isa_lacks(ptoc_context *context, const char *folder, const char *source);

/* What to do about a copy that lacks something. */
const char *ptoc_pto_isa_remedy(ptoc_context *context, const ptoc_toolchain *toolchain);

/* If CANN is there, and pto-isa is missing or CANN's copy is too old, clones it and updates the toolchain. Only for
 * `doctor --fix` and `pipeline`, and only when the target is `npu`. Returns false, with an error, if there is then no
 * copy at all. */
bool ptoc_fetch_pto_isa(ptoc_context *context, ptoc_toolchain *toolchain);

#endif
