<?xml version="1.0" encoding="UTF-8"?>
<chip version="1" name="whole" arch="a2a3" calibrated="true">
  <soc prefix="Ascend910B2"/>
  <cores groups="24" vectors-per-group="2" megahertz="1800"/>
  <memories l2-mib="192" ub-kib="192" ub-reserved-kib="8" l1-kib="512" l0a-kib="64" l0b-kib="64" l0c-kib="128"
            bias-kib="1" scaling-kib="2"/>

  <path name="gm-to-l1" startup-cycles="20" bytes-per-cycle="88"/>
  <path name="l0c-to-gm" startup-cycles="20" bytes-per-cycle="74"/>
  <path name="l1-to-l0a" startup-cycles="45" bytes-per-cycle="256"/>
  <path name="l1-to-l0b" startup-cycles="45" bytes-per-cycle="128"/>
  <path name="gm-to-ub" startup-cycles="20" bytes-per-cycle="128"/>
  <path name="ub-to-gm" startup-cycles="20" bytes-per-cycle="109"/>
  <path name="l1-to-gm" startup-cycles="20" bytes-per-cycle="19"/>
  <path name="l1-to-table" startup-cycles="20" bytes-per-cycle="19"/>
  <path name="l0c-to-l1" startup-cycles="20" bytes-per-cycle="74"/>
  <path name="l1-fill" startup-cycles="20" bytes-per-cycle="19"/>
  <path name="l0c-to-ub" startup-cycles="20" bytes-per-cycle="128"/>
  <path name="ub-to-l1" startup-cycles="20" bytes-per-cycle="128"/>

  <vector name="add" cycles-per-repeat="2" latency-cycles="18"/>
  <vector name="multiply" cycles-per-repeat="2" latency-cycles="19"/>
  <vector name="with-scalar" cycles-per-repeat="1" latency-cycles="19"/>
  <vector name="divide" cycles-per-repeat="4" latency-cycles="25"/>
  <vector name="exp" cycles-per-repeat="2" latency-cycles="25"/>
  <vector name="log" cycles-per-repeat="2" latency-cycles="27"/>
  <vector name="rsqrt" cycles-per-repeat="1" latency-cycles="18"/>
  <vector name="reduce-repeat" cycles-per-repeat="7" latency-cycles="34"/>
  <vector name="merge" cycles-per-repeat="78" latency-cycles="14"/>
  <vector name="multiply-add" cycles-per-repeat="2" latency-cycles="19"/>
  <vector name="sqrt" cycles-per-repeat="2" latency-cycles="33"/>
  <vector name="copy" cycles-per-repeat="1" latency-cycles="18"/>
  <vector name="convert" cycles-per-repeat="2" latency-cycles="26"/>
  <vector name="compare" cycles-per-repeat="2" latency-cycles="30"/>
  <vector name="select" cycles-per-repeat="2" latency-cycles="21"/>
  <vector name="reduce-block" cycles-per-repeat="1" latency-cycles="29"/>
  <vector name="pattern-gather" cycles-per-repeat="14" latency-cycles="28"/>
  <vector name="spread" cycles-per-repeat="1" latency-cycles="12"/>
  <vector name="gather" cycles-per-repeat="14" latency-cycles="18"/>
  <vector name="transpose" cycles-per-repeat="4" latency-cycles="18"/>
  <vector name="sort" cycles-per-repeat="82" latency-cycles="18"/>

  <cube f16-macs-per-cycle="4096" f32-macs-per-cycle="1024" i8-macs-per-cycle="8192" startup-cycles="13"/>

  <scalar issue-cycles="6" access-cycles="8" count-mode-cycles="16" queue-depth="32"/>

  <sync flag-cycles="8" cross-core-cycles="1000" all-core-cycles="3400" dispatch-cycles="2000" launch-ns="6000"
        queued-launch-ns="2000"/>

  <gm uncached-read-gbps="1530" fill-gbps="920" write-gbps="1456" mixing-factor="1.15" burst-overhead-bytes="150"
      write-behind-bytes="4194304" miss-latency-ns="300" l2-read-gbps="5341" l2-write-gbps="4000" hit-latency-ns="115"
      l2-line-bytes="128" transfers-in-flight="4"/>
</chip>
