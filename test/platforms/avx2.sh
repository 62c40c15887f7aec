#!/usr/bin/env bash
# avx2.sh COMMAND...: runs a command on a processor that has AVX-512, with our kernels and OpenCV held to AVX2.
#
# We choose PoCL's target from /proc/cpuinfo, and PoCL chooses its built-in functions from the processor
# itself. It has no setting for that, so a private mount namespace replaces both. Only the wheel's PoCL is held.
set -euo pipefail

built_ins=$(find "$(dirname "$0")/../../.venv" -name 'kernel-x86_64-*-avx512.bc')
cpuinfo=$(mktemp)
trap 'rm "$cpuinfo"' EXIT
sed -E 's/ avx512\w*//g' /proc/cpuinfo >"$cpuinfo"

export OPENCV_CPU_DISABLE=AVX512-SKX,AVX512-CLX OPENCV_IPP=avx2
unshare --map-root-user --mount bash -ec '
    mount --bind "$1" /proc/cpuinfo
    mount --bind "${2/avx512.bc/avx2.bc}" "$2"
    exec "${@:3}"' - "$cpuinfo" "$built_ins" "$@"
