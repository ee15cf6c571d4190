<?xml version="1.0" encoding="UTF-8"?>
<!-- The flags that CANN 9.2's own JIT compiler, PyPTO Pro, gives to bisheng. The repetitions are its own. -->
<bisheng version="1" oldest-cann="9">
  <flags arch="a2a3" cores="cube">--cce-aicore-arch=dav-c220-cube</flags>
  <flags arch="a2a3" cores="vector">--cce-aicore-arch=dav-c220-vec</flags>
  <flags arch="a2a3" cores="mixed">--cce-aicore-arch=dav-c220 --cce-fatobj-link</flags>
  <flags arch="a5" cores="cube">--cce-aicore-arch=dav-c310-cube</flags>
  <flags arch="a5" cores="vector">--cce-aicore-arch=dav-c310-vec</flags>
  <flags arch="a5" cores="mixed">--cce-aicore-arch=dav-c310 --cce-fatobj-link</flags>
  <flags>-fPIC -shared -xcce</flags>
  <flags arch="a2a3">-DMEMORY_BASE</flags>
  <flags arch="a5">-DREGISTER_BASE</flags>
  <flags>-O3 -std=c++17</flags>
  <user-flags/>
  <flags>-I{toolkit}/include</flags>
  <flags mode="print-debug">--cce-enable-print -D_DEBUG -DCCEBlockMaxSize=1048576 -DPTOAS_ENABLE_CCE_PRINT=1</flags>
  <flags>
    -I{home}/include -I{home}/pkg_inc -I{home}/pkg_inc/runtime -I{home}/pkg_inc/ -I{home}/pkg_inc/profiling
    -I{home}/include/experiment/runtime -I{home}/include/experiment/msprof -I{home}/pkg_inc/runtime/runtime
    -mllvm -cce-aicore-stack-size=0x8000 -mllvm -cce-aicore-function-stack-size=0x8000
    -mllvm -cce-aicore-record-overflow=false -mllvm -cce-aicore-addr-transform
    -mllvm -cce-aicore-dcci-insert-for-scalar=false --cce-auto-sync=off
  </flags>
  <flags arch="a2a3">
    -O3 --cce-disable-kernel-global-attr-check
    -Wno-parentheses-equality -Wno-unused-command-line-argument -Werror -Wno-cce-compat
  </flags>
  <flags arch="a5" optional="true">
    -mllvm -tile-fusion-skip-reduceop-fusion=true -mllvm -tile-fusion-skip-legality-check=false
  </flags>
  <flags arch="a5">-O3 --cce-disable-kernel-global-attr-check</flags>
  <flags arch="a5" optional="true">--enable-pto-tile-fusion</flags>
  <flags arch="a5">
    -Wno-parentheses-equality -Wno-unused-command-line-argument -Werror -Wno-c++20-extensions -Wno-cce-compat
  </flags>
  <flags>{source} -L {home}/lib64/ -lruntime -lprofapi -o {output}</flags>
</bisheng>
