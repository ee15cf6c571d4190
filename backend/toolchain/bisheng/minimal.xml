<?xml version="1.0" encoding="UTF-8"?>
<!-- Few enough flags for an older bisheng. Nothing is linked: whoever loads the kernel loads CANN's runtime first. -->
<bisheng version="1">
  <flags arch="a2a3" cores="cube">--cce-aicore-arch=dav-c220-cube</flags>
  <flags arch="a2a3" cores="vector">--cce-aicore-arch=dav-c220-vec</flags>
  <flags arch="a2a3" cores="mixed">--cce-aicore-arch=dav-c220</flags>
  <flags arch="a5" cores="cube">--cce-aicore-arch=dav-c310-cube</flags>
  <flags arch="a5" cores="vector">--cce-aicore-arch=dav-c310-vec</flags>
  <flags arch="a5" cores="mixed">--cce-aicore-arch=dav-c310</flags>
  <flags>-fPIC -shared -xcce</flags>
  <flags arch="a2a3">-DMEMORY_BASE</flags>
  <flags arch="a5">-DREGISTER_BASE</flags>
  <flags>-O2 -std=gnu++17 -Wno-macro-redefined -Wno-ignored-attributes</flags>
  <user-flags/>
  <flags>-I{toolkit}/include</flags>
  <flags mode="print-debug">--cce-enable-print -D_DEBUG -DCCEBlockMaxSize=1048576 -DPTOAS_ENABLE_CCE_PRINT=1</flags>
  <flags>
    -I{home}/pkg_inc -I{home}/pkg_inc/runtime -I{home}/pkg_inc/profiling
    -I{home}/include/experiment/runtime -I{home}/include/experiment/msprof
    {source} -o {output}
  </flags>
</bisheng>
