<?xml version="1.0" encoding="UTF-8"?>
<!-- No measurement of its memory is published. HBM is taken at half of a 910B2's, as pto-isa's attention model takes
     it, and L2 is scaled by the clock. -->
<chip version="1" name="910b4" base="910b2" calibrated="false">
  <soc prefix="Ascend910B4"/>
  <cores groups="20" megahertz="1500"/>
  <memories l2-mib="96"/>
  <gm uncached-read-gbps="765" fill-gbps="460" write-gbps="728" l2-read-gbps="4450" l2-write-gbps="3330"/>
</chip>
