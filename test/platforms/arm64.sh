#!/bin/bash
# arm64.sh FOLDER PACKAGE...
# Makes FOLDER a virtual environment whose Python is Debian's for arm64, run by qemu-user, with those packages.
# It needs no binfmt_misc and no chroot: each Arm program that is started has a wrapper.
set -euo pipefail
folder=$(realpath --canonicalize-missing "$1")
root=$folder/root
shift

rm -rf "$folder"
/usr/bin/python3 -m venv --system-site-packages "$folder"
"$folder/bin/pip" install -q --no-deps --no-build-isolation -e "$(dirname "$0")/../.."
mmdebstrap --quiet --variant=extract --architectures=arm64 --include="pocl-opencl-icd $*" bookworm "$root"

# qemu looks for a path under the root first, and then on this machine. But the kernel follows the links.
rm -rf "$root/dev" "$root/tmp"
find "$root/usr/lib" -lname '/*' | while read -r link; do
    ln --symbolic --relative --force --no-dereference "$root$(readlink "$link")" "$link"
done
# The packages' install scripts, which do not run, would make these links.
(cd "$root/usr/lib/aarch64-linux-gnu" && ln --symbolic blas/libblas.so.3 lapack/liblapack.so.3 .)

# qemu 7 shows the host's /proc/cpuinfo. LLVM reads the processor there, so this describes the emulated one.
mkdir "$root/proc"
printf '%s\t: %s\n' processor 0 Features 'fp asimd aes pmull sha1 sha2 crc32 cpuid' \
    'CPU implementer' 0x41 'CPU part' 0xd08 > "$root/proc/cpuinfo"

# PoCL looks for its built-ins beside its library, with a call that qemu does not redirect. So it gets a whole path.
wrap() {
    rm -f "$folder/bin/$1"
    cat > "$folder/bin/$1" <<SCRIPT
#!/bin/sh
export COMPILER_PATH="$folder/bin" PYTHONPYCACHEPREFIX="$folder/pycache"
export OCL_ICD_VENDORS="$root/usr/lib/aarch64-linux-gnu/libpocl.so.2"
exec qemu-aarch64 -cpu cortex-a72 -L "$root" -0 "\$0" "$root/usr/bin/$1" "\$@"
SCRIPT
    chmod +x "$folder/bin/$1"
}
wrap python3
wrap ld  # PoCL links each kernel with the ld on COMPILER_PATH.
