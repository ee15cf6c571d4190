<?xml version="1.0" encoding="UTF-8"?>
<chip version="1" name="910b3" base="910b2" calibrated="true">
  <soc prefix="Ascend910B3"/>
  <cores groups="20"/>
</chip>
