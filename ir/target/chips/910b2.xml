<?xml version="1.0" encoding="UTF-8"?>
<!-- The other descriptions start from this one. "Published" values come from pto-isa's cost model and kernels, from
     npu-skillyard's probes, and from Huawei's msopmodeling 1.0.9 (MindStudio, MulanPSL-2.0); "fitted" ones were set
     against the calibration tables; "assumed" ones have no measurement. -->
<chip version="1" name="910b2" arch="a2a3" calibrated="true">
  <soc prefix="Ascend910B2"/>
  <cores groups="24" vectors-per-group="2" megahertz="1800"/>
  <memories l2-mib="192" ub-kib="192" ub-reserved-kib="8" l1-kib="512" l0a-kib="64" l0b-kib="64" l0c-kib="128"
            bias-kib="1" scaling-kib="2"/>

  <!-- Fitted to the busy times of the published GEMM. -->
  <path name="gm-to-l1" startup-cycles="20" bytes-per-cycle="88"/>
  <path name="l0c-to-gm" startup-cycles="20" bytes-per-cycle="74"/>
  <path name="l1-to-l0a" startup-cycles="40" bytes-per-cycle="256"/>
  <path name="l1-to-l0b" startup-cycles="40" bytes-per-cycle="128"/>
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

  <!-- Published fits to a 910B3. A latency is the published fixed cost less the scalar unit's issue. The rates
       without a conflict are from msopmodeling's cost model; every published sample had conflicts. -->
  <vector name="add" cycles-per-repeat="2" cycles-without-conflict="1" latency-cycles="18"/>
  <vector name="multiply" cycles-per-repeat="2" cycles-without-conflict="1" latency-cycles="19"/>
  <vector name="with-scalar" cycles-per-repeat="1" latency-cycles="19"/>
  <vector name="divide" cycles-per-repeat="4" cycles-without-conflict="2" latency-cycles="25"/>
  <vector name="exp" cycles-per-repeat="2" latency-cycles="25"/>
  <vector name="log" cycles-per-repeat="2" latency-cycles="27"/>
  <vector name="rsqrt" cycles-per-repeat="1" latency-cycles="18"/>
  <vector name="reduce-repeat" cycles-per-repeat="7" latency-cycles="34"/>
  <vector name="merge" cycles-per-repeat="78" latency-cycles="14"/>
  <!-- Parameters of pto-isa's and msopmodeling's cost models, without a measurement. A latency is msopmodeling's
       "interval", which agrees with the fits above. The two differ on conversions: pto-isa has 2 cycles a repeat. -->
  <vector name="multiply-add" cycles-per-repeat="2" latency-cycles="19"/>
  <vector name="sqrt" cycles-per-repeat="2" latency-cycles="25"/>
  <vector name="copy" cycles-per-repeat="1" latency-cycles="13"/>
  <vector name="convert" cycles-per-repeat="1" latency-cycles="16"/>
  <vector name="compare" cycles-per-repeat="2" latency-cycles="22"/>
  <vector name="select" cycles-per-repeat="2" latency-cycles="14"/>
  <vector name="reduce-block" cycles-per-repeat="1" latency-cycles="21"/>
  <vector name="pattern-gather" cycles-per-repeat="14" latency-cycles="20"/>
  <!-- Assumed: no faster than UB can be read and written, and a gather no faster than one by a pattern. -->
  <vector name="spread" cycles-per-repeat="1" latency-cycles="12"/>
  <vector name="gather" cycles-per-repeat="14" latency-cycles="18"/>
  <vector name="transpose" cycles-per-repeat="4" latency-cycles="18"/>
  <!-- Fitted to the vector unit's busy time in the published top-k. -->
  <vector name="sort" cycles-per-repeat="82" latency-cycles="18"/>

  <!-- Published. -->
  <banks groups="16" bank-bytes="4096"/>

  <!-- Published. -->
  <cube f16-macs-per-cycle="4096" f32-macs-per-cycle="1024" i8-macs-per-cycle="8192" startup-cycles="6"/>

  <!-- The count mode's cost and the vector unit's start are published, and the issue is the start in pto-isa's model.
       The access and the depth are assumed. -->
  <scalar issue-cycles="6" access-cycles="8" count-mode-cycles="16" queue-depth="32" vector-start-cycles="14"/>

  <!-- The flag is assumed, and the rest is published. The queued launch is the usual wait between tasks in
       msopmodeling's longest profile. -->
  <sync flag-cycles="8" cross-core-cycles="1000" all-core-cycles="3400" dispatch-cycles="2000" launch-ns="6000"
        queued-launch-ns="1200"/>

  <!-- Fitted to CANN's smallest elementwise operators. -->
  <start first-block-ns="800" next-block-ns="100"/>

  <!-- HBM's three rates, L2's read rate, the line and the hit latency are published. The write-behind and the
       transfers in flight are assumed. So is L2's write rate, which the published attention shows to be over 2640.
       The rest is fitted: the cost of an unaligned row only to two of CANN's matmuls, with K = 144 and 538. -->
  <gm uncached-read-gbps="1530" fill-gbps="920" write-gbps="1456" mixing-factor="1.15" burst-overhead-bytes="150"
      write-behind-bytes="4194304" miss-latency-ns="300" l2-read-gbps="5341" l2-write-gbps="4000" hit-latency-ns="115"
      l2-line-bytes="128" transfers-in-flight="4" unaligned-row-cycles="12"/>
</chip>
