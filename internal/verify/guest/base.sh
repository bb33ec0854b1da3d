#!/bin/sh
# Makes the guest's base in the folder $1: a Debian 12 disk with systemd, and the kernel and initrd that boot it.
# The packages come from this machine's apt sources. The disk has nothing of Torpor's, so it outlasts changes to the code.
set -eu

base=$1
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT
root=$work/root

find /etc/apt/sources.list /etc/apt/sources.list.d -type f \( -name '*.list' -o -name '*.sources' \) -print0 2>/dev/null |
	xargs -0 mmdebstrap --variant=minbase --include=systemd-sysv,udev,linux-image-cloud-amd64 \
		--dpkgopt=force-unsafe-io bookworm "$root"

echo guest >"$root/etc/hostname"
echo '127.0.0.1 localhost guest' >"$root/etc/hosts"
: >"$root/etc/resolv.conf"

# The disk named "payload" brings the programs of one run. Its script "run" starts at each boot.
mkdir "$root/payload"
cat >"$root/etc/fstab" <<'END'
/dev/vda / ext4 defaults 0 0
/dev/vdb /payload ext4 ro 0 0
END
cat >"$root/etc/systemd/system/payload.service" <<'END'
[Service]
ExecStart=/payload/run
Delegate=yes
OOMPolicy=continue
TasksMax=infinity
StandardOutput=tty
TTYPath=/dev/ttyS1
END
ln -s ../payload.service "$root/etc/systemd/system/multi-user.target.wants/"

rm -rf "$base"
mkdir -p "$base"
mv "$root"/boot/vmlinuz-* "$base/kernel"
mv "$root"/boot/initrd.img-* "$base/initrd"
# The disk gets its name last, so a base that has one is whole.
mkfs.ext4 -q -d "$root" "$base/disk.new" 2G
mv "$base/disk.new" "$base/disk"
