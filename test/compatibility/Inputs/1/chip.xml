<chip version="1" name="small" base="910b2" arch="a2a3" calibrated="false">
  <cores groups="5"/>
  <memories ub-kib="128"/>
</chip>
