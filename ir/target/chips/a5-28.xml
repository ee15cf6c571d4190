<?xml version="1.0" encoding="UTF-8"?>
<!-- An A5 with 28 groups, as in CANN's platform files. L2's rates are scaled by the cores. -->
<chip version="1" name="a5-28" base="a5" calibrated="false">
  <soc prefix="Ascend950PR_957"/>
  <soc prefix="Ascend950DT_957"/>
  <cores groups="28"/>
  <memories l2-mib="112"/>
  <gm l2-read-gbps="6230" l2-write-gbps="4664"/>
</chip>
