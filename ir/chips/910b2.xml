<?xml version="1.0" encoding="UTF-8"?>
<!-- The other descriptions start from this one. "Published" values come from pto-isa's cost model and kernels and from
     npu-skillyard's probes; "fitted" ones were set against the calibration table; "assumed" ones have no measurement. -->
<chip version="1" name="910b2" arch="a2a3" calibrated="true">
  <soc prefix="Ascend910B2"/>
  <cores groups="24" vectors-per-group="2" megahertz="1800"/>
  <memories l2-mib="192" ub-kib="192" ub-reserved-kib="8" l1-kib="512" l0a-kib="64" l0b-kib="64" l0c-kib="128"
            bias-kib="1" scaling-kib="2"/>

  <!-- Fitted to the busy times of the published GEMM. -->
  <path name="gm-to-l1" startup-cycles="20" bytes-per-cycle="88"/>
  <path name="l0c-to-gm" startup-cycles="20" bytes-per-cycle="74"/>
  <path name="l1-to-l0a" startup-cycles="45" bytes-per-cycle="256"/>
  <path name="l1-to-l0b" startup-cycles="45" bytes-per-cycle="128"/>
  <!-- Published rates; assumed start-ups. -->
  <path name="gm-to-ub" startup-cycles="20" bytes-per-cycle="128"/>
  <path name="ub-to-gm" startup-cycles="20" bytes-per-cycle="109"/>
  <path name="l1-to-gm" startup-cycles="20" bytes-per-cycle="19"/>
  <path name="l1-to-table" startup-cycles="20" bytes-per-cycle="19"/>
  <path name="l0c-to-l1" startup-cycles="20" bytes-per-cycle="74"/>
  <path name="l1-fill" startup-cycles="20" bytes-per-cycle="19"/>
  <!-- Only A5 has these two. Assumed. -->
  <path name="l0c-to-ub" startup-cycles="20" bytes-per-cycle="128"/>
  <path name="ub-to-l1" startup-cycles="20" bytes-per-cycle="128"/>

  <!-- Published fits to a 910B3. A latency is the published fixed cost less the scalar unit's issue. -->
  <vector name="add" cycles-per-repeat="2" latency-cycles="18"/>
  <vector name="multiply" cycles-per-repeat="2" latency-cycles="19"/>
  <vector name="with-scalar" cycles-per-repeat="1" latency-cycles="19"/>
  <vector name="divide" cycles-per-repeat="4" latency-cycles="25"/>
  <vector name="exp" cycles-per-repeat="2" latency-cycles="25"/>
  <vector name="log" cycles-per-repeat="2" latency-cycles="27"/>
  <vector name="rsqrt" cycles-per-repeat="1" latency-cycles="18"/>
  <vector name="reduce-repeat" cycles-per-repeat="7" latency-cycles="34"/>
  <vector name="merge" cycles-per-repeat="78" latency-cycles="14"/>
  <!-- Published without a measurement. -->
  <vector name="multiply-add" cycles-per-repeat="2" latency-cycles="19"/>
  <vector name="sqrt" cycles-per-repeat="2" latency-cycles="33"/>
  <vector name="copy" cycles-per-repeat="1" latency-cycles="18"/>
  <vector name="convert" cycles-per-repeat="2" latency-cycles="26"/>
  <vector name="compare" cycles-per-repeat="2" latency-cycles="30"/>
  <vector name="select" cycles-per-repeat="2" latency-cycles="21"/>
  <vector name="reduce-block" cycles-per-repeat="1" latency-cycles="29"/>
  <vector name="pattern-gather" cycles-per-repeat="14" latency-cycles="28"/>
  <!-- Assumed: no faster than UB can be read and written, and a gather no faster than one by a pattern. -->
  <vector name="spread" cycles-per-repeat="1" latency-cycles="12"/>
  <vector name="gather" cycles-per-repeat="14" latency-cycles="18"/>
  <vector name="transpose" cycles-per-repeat="4" latency-cycles="18"/>
  <!-- Fitted to the vector unit's busy time in the published top-k. -->
  <vector name="sort" cycles-per-repeat="82" latency-cycles="18"/>

  <!-- Published rates; the start-up is fitted to the GEMM's busy time. -->
  <cube f16-macs-per-cycle="4096" f32-macs-per-cycle="1024" i8-macs-per-cycle="8192" startup-cycles="13"/>

  <!-- The count mode's cost is published. An issue and an access add up to the published cost of a row of TROWEXPAND.
       The depth is assumed. -->
  <scalar issue-cycles="6" access-cycles="8" count-mode-cycles="16" queue-depth="32"/>

  <!-- The flag and the queued launch are assumed, and the rest is published. -->
  <sync flag-cycles="8" cross-core-cycles="1000" all-core-cycles="3400" dispatch-cycles="2000" launch-ns="6000"
        queued-launch-ns="2000"/>

  <!-- HBM's three rates, L2's read rate, the line and the hit latency are published. The write-behind and the
       transfers in flight are assumed. So is L2's write rate, which the published attention shows to be over 2640.
       The rest is fitted. -->
  <gm uncached-read-gbps="1530" fill-gbps="920" write-gbps="1456" mixing-factor="1.15" burst-overhead-bytes="150"
      write-behind-bytes="4194304" miss-latency-ns="300" l2-read-gbps="5341" l2-write-gbps="4000" hit-latency-ns="115"
      l2-line-bytes="128" transfers-in-flight="4"/>
</chip>
