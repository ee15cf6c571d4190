<?xml version="1.0" encoding="UTF-8"?>
<!-- One die of a 910C. Its clock is that of its cycle counters, and its memory is taken to be a 910B2's. -->
<chip version="1" name="a3" base="910b2" calibrated="true">
  <soc prefix="Ascend910_93"/>
  <cores megahertz="1800"/>
</chip>
