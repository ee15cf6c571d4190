<?xml version="1.0" encoding="UTF-8"?>
<!-- An A5 with 4 groups, as in CANN's platform files. The memory's rates are scaled by the cores. -->
<chip version="1" name="a5-4" base="a5" calibrated="false">
  <soc prefix="Ascend950PR_950z"/>
  <cores groups="4"/>
  <memories l2-mib="16"/>
  <gm uncached-read-gbps="378" fill-gbps="378" write-gbps="378" l2-read-gbps="890" l2-write-gbps="666"/>
</chip>
