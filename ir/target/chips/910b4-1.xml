<?xml version="1.0" encoding="UTF-8"?>
<!-- The cores and L2 are those of CANN's platform file. The clock is msopmodeling's: at the platform file's 1500 MHz,
     measured matmuls would run at 99% of the peak. L2's rates are scaled by the clock. HBM is a 910B2's, but for the
     cost of mixing reads and writes, which is fitted to CANN's five longest streams. -->
<chip version="1" name="910b4-1" base="910b2" calibrated="true">
  <soc prefix="Ascend910B4-1"/>
  <cores groups="20" megahertz="1650"/>
  <memories l2-mib="168"/>
  <gm mixing-factor="1.22" l2-read-gbps="4896" l2-write-gbps="3667"/>
</chip>
