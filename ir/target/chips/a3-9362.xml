<?xml version="1.0" encoding="UTF-8"?>
<!-- An A3 with the cores, clock and L2 of CANN's platform files for it. L2's rates are scaled by the clock. -->
<chip version="1" name="a3-9362" base="a3" calibrated="false">
  <soc prefix="Ascend910_9362"/>
  <soc prefix="Ascend910_9363"/>
  <cores groups="20" megahertz="1500"/>
  <memories l2-mib="168"/>
  <gm l2-read-gbps="4450" l2-write-gbps="3330"/>
</chip>
