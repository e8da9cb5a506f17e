#!/bin/sh
# Builds the source package that is unpacked here, and leaves what an image's package would.
# The argument is the settings that differ from `make allnoconfig`.
set -eu
top=$PWD
export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu-

mkdir -p source boot
tar -xf usr/src/linux-source-*.tar.xz -C source --strip-components=1 --exclude='*/drivers/gpu/drm/amd/include'
cd source
make -s KCONFIG_ALLCONFIG="$1" allnoconfig
if grep '^CONFIG' "$1" | grep -vxFf .config; then
    echo 'this source does not take the settings above' >&2
    exit 1
fi
make -s -j"$(nproc)" Image modules
make -s INSTALL_MOD_PATH="$top" INSTALL_MOD_STRIP=1 modules_install
cp arch/arm64/boot/Image "$top/boot/vmlinuz-$(make -s kernelrelease)"
cd "$top"
rm -r source usr
