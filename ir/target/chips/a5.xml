<?xml version="1.0" encoding="UTF-8"?>
<!-- Uncalibrated. Sizes and the clock are published; L2 varies by model. Every HBM rate is that of the one published
     copy. The rest is a 910B2's, with L2's rates scaled by the cores. Conflicts in its banks are not modelled. -->
<chip version="1" name="a5" base="910b2" arch="a5" calibrated="false">
  <soc prefix="Ascend950"/>
  <soc prefix="Ascend910_9599"/>
  <cores groups="32" megahertz="1650"/>
  <memories l2-mib="128" ub-kib="256" l0c-kib="256" bias-kib="4" scaling-kib="4"/>
  <gm uncached-read-gbps="3025" fill-gbps="3025" write-gbps="3025" mixing-factor="1" l2-read-gbps="7120"
      l2-write-gbps="5330"/>
</chip>
