<?xml version="1.0" encoding="UTF-8"?>
<chip version="1" name="910b1" base="910b2" calibrated="true">
  <soc prefix="Ascend910B1"/>
  <cores megahertz="1850"/>
</chip>
