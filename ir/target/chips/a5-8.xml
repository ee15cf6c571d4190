<?xml version="1.0" encoding="UTF-8"?>
<!-- An A5 with 8 groups, as in CANN's platform files. The memory's rates are scaled by the cores. -->
<chip version="1" name="a5-8" base="a5" calibrated="false">
  <soc prefix="Ascend950DT_950x"/>
  <soc prefix="Ascend950DT_950y"/>
  <cores groups="8"/>
  <memories l2-mib="32"/>
  <gm uncached-read-gbps="756" fill-gbps="756" write-gbps="756" l2-read-gbps="1780" l2-write-gbps="1332"/>
</chip>
