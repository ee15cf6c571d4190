#include <lld/Common/Driver.h>
#include <llvm/Support/raw_ostream.h>

LLD_HAS_DRIVER(elf)

extern "C" int ptoc_run_lld(int count, const char **arguments)
{
    bool linked = lld::elf::link({arguments, static_cast<size_t>(count)}, llvm::outs(), llvm::errs(),
                                 /*exitEarly=*/true, /*disableOutput=*/false);
    return linked ? 0 : 1;
}
