#!/usr/bin/env bash
# validate.sh PROGRAM KERNEL OPTION...: checks an example in each way that it can be built and launched.
set -euxo pipefail
program=$1 kernel=$2
shift 2

defines=() options=("$@")
for i in "${!options[@]}"; do
    [[ ${options[i]} != -D ]] || defines+=(-D "${options[i + 1]}")
done

ptoc "$program" "${defines[@]}" --target sim -o "$kernel" 2>&1 | count 0
for blocks in 1 7 20; do
    ptoc validate "$program" --kernel "$kernel" --blocks $blocks "$@"
done
ptoc validate "$program" --target sim "$@"
ptoc validate "$program" --target sim --chain-only --compose single --blocks 7 "$@"
ptoc validate "$program" --target sim --chain-only --chip a5 "$@"
