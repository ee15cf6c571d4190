# The README's main job, for a shell whose PATH holds only the environment that has the wheel. $1 is examples/.
set -eux
ptoc "$1/flash_attention.pto" -o kernel.so --target sim
ptoc "$1/flash_attention.pto" --emit cpp -o kernel.cpp
ptoc validate "$1/gated_mlp.pto" --target sim
ptoc bench "$1/flash_attention.pto" --target sim
ptoc-opt --through=simplify "$1/gelu.pto" >gelu.ir
ptoc-check-pass --passes=decompose gelu.ir
python -c 'import ctypes; ctypes.CDLL("./kernel.so").ptoc_launch'
