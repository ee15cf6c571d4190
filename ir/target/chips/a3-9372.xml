<?xml version="1.0" encoding="UTF-8"?>
<!-- An A3 with the cores of CANN's platform file for it. The rest is assumed to be the same. -->
<chip version="1" name="a3-9372" base="a3" calibrated="false">
  <soc prefix="Ascend910_9372"/>
  <cores groups="20"/>
</chip>
