<?xml version="1.0" encoding="UTF-8"?>
<!-- An A5 with 36 groups, as in CANN's platform files. L2's rates are scaled by the cores. -->
<chip version="1" name="a5-36" base="a5" calibrated="false">
  <soc prefix="Ascend950PR_959"/>
  <soc prefix="Ascend950DT_959"/>
  <soc prefix="Ascend950DT_95A"/>
  <cores groups="36" megahertz="1800"/>
  <gm l2-read-gbps="8010" l2-write-gbps="5996"/>
</chip>
