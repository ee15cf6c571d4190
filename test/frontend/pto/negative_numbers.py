# A negative number counts from the end in a write, where a negative tensor index is skipped.
# RUN: rm -rf %t && mkdir %t && cd %t && %{python} %s
import subprocess
from pathlib import Path

import numpy

Path("write.pto").write_text("""
input bounds: i32[2]
inout by_number: f32[10]
inout by_tensor: f32[10]
for i in range(bounds[0], bounds[1]) {
  by_number[i] = i
}
by_tensor[bounds[1]] = 1
""")
numpy.save("bounds.npy", numpy.array([-12, -7], numpy.int32))
numpy.save("zeros.npy", numpy.zeros(10, numpy.float32))
arguments = ["bounds=bounds.npy", "by_number=zeros.npy", "by_tensor=zeros.npy"]
subprocess.run(["ptoc", "run", "write.pto", *arguments, "--target", "sim", "-o", "out"], check=True)
assert numpy.load("out/by_number.npy").tolist() == [-10, -9, -8, 0, 0, 0, 0, 0, 0, 0]
assert not numpy.load("out/by_tensor.npy").any()
