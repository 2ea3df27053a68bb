#!/bin/bash
# base_image.sh NAME: make a Debian base image without a registry. Needs root and debootstrap.
# It gets this machine's certificates and package settings, so that the Dockerfile needs none.
set -euo pipefail

root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT
chmod 755 "$root"

# As in Debian's own images: without a sync for each file, dpkg is several times faster.
mkdir -p "$root/etc/dpkg/dpkg.cfg.d"
echo force-unsafe-io > "$root/etc/dpkg/dpkg.cfg.d/unsafe-io"
debootstrap --variant=minbase bookworm "$root"
rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/usr/share/{doc,locale}/*

for path in /usr/local/share/ca-certificates /etc/pip.conf; do
    if [ -e "$path" ]; then cp -rL --parents "$path" "$root"; fi
done
apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date Acquire::http Acquire::https \
    > "$root/etc/apt/apt.conf.d/99machine"

certificates=/etc/ssl/certs/ca-certificates.crt
tar -C "$root" -c . |
    docker import --change "ENV SSL_CERT_FILE=$certificates PIP_CERT=$certificates" - "$1"
