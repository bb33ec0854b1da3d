#!/usr/bin/env bash
# Builds the release files: an archive for each platform, a .deb for each Linux one, and SHA256SUMS.
#
#   VERSION      such as v1.0.0 or v1.1.0-rc1 (default: from git)
#   PLATFORMS    such as "linux/amd64 darwin/arm64" (default: all four)
#   DIST         the folder to write (default: dist)
#   MAINTAINER   the .deb's Maintainer field
#   BUILD_FLAGS  for "go build" (default: -trimpath)
set -euo pipefail
umask 022
cd "$(dirname "${BASH_SOURCE[0]}")/../../.."

readonly here=cmd/torpor/packaging
readonly platforms=${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}
readonly dist=${DIST:-dist}
read -ra build_flags <<<"${BUILD_FLAGS--trimpath}"

fail() {
	echo "make dist: $*" >&2
	exit 1
}

# A commit after a tag sorts after that tag, and after the commits before it.
version_from_git() {
	local dirty=
	git rev-parse --quiet --verify HEAD >/dev/null || fail 'this is no git checkout, so give VERSION, as in VERSION=v1.0.0'
	git diff --quiet HEAD || dirty=.dirty
	if [[ -z $dirty ]] && git describe --tags --match 'v[0-9]*' --exact-match 2>/dev/null; then
		return
	fi
	printf '%s+%s%s\n' "$(git describe --tags --match 'v[0-9]*' --abbrev=0 2>/dev/null || echo v0.0.0)" \
		"$(TZ=UTC git log -1 --abbrev=12 --date=format-local:%Y%m%d%H%M%S --format=%cd.%h)" "$dirty"
}

# compile leaves the program for a platform in $work/OS/ARCH.
compile() {
	[[ -e $work/$1/torpor ]] || CGO_ENABLED=0 GOOS=${1%/*} GOARCH=${1#*/} go build "${build_flags[@]}" -buildvcs=false \
		-ldflags "-s -w -X torpor/internal/serve/cli.stamp=$version" -o "$work/$1/torpor" ./cmd/torpor
}

# gather puts together what is the same on every platform.
gather() {
	local native shell
	native=$(go env GOHOSTOS)/$(go env GOHOSTARCH)
	compile "$native"
	mkdir -p "$work/common/completions"
	for shell in bash zsh fish; do
		"$work/$native/torpor" completion "$shell" >"$work/common/completions/torpor.$shell"
	done
	cp -R README.md CHANGELOG.md docs "$work/common"
	chmod -R u=rwX,go=rX "$work/common"
}

archive() {
	local folder=$work/$1
	cp -R "$work/common/." "$folder"
	if [[ $1 == linux/* ]]; then
		install -D -m 644 "$here/torpor.service" "$folder/systemd/torpor.service"
		install -D -m 600 "$here/torpor.env" "$folder/systemd/torpor.env"
	fi
	(cd "$folder" && tar --create --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -- *) |
		gzip --no-name >"$work/out/torpor_${version#v}_${1/\//_}.tar.gz"
}

package() {
	local arch=${1#*/} number=${version#v}
	local root=$work/deb/$arch completions=$work/common/completions
	install -D -m 755 "$work/$1/torpor" "$root/usr/bin/torpor"
	install -D -m 644 "$here/torpor.service" "$root/lib/systemd/system/torpor.service"
	install -D -m 600 "$here/torpor.env" "$root/etc/torpor/torpor.env"
	install -D -m 644 "$completions/torpor.bash" "$root/usr/share/bash-completion/completions/torpor"
	install -D -m 644 "$completions/torpor.zsh" "$root/usr/share/zsh/vendor-completions/_torpor"
	install -D -m 644 "$completions/torpor.fish" "$root/usr/share/fish/vendor_completions.d/torpor.fish"
	mkdir -p "$root/usr/share/doc/torpor"
	cp -R "$work/common/README.md" "$work/common/CHANGELOG.md" "$work/common/docs" "$root/usr/share/doc/torpor"

	install -D -m 755 -t "$root/DEBIAN" "$here"/debian/{postinst,prerm,postrm}
	echo /etc/torpor/torpor.env >"$root/DEBIAN/conffiles"
	(cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum) >"$root/DEBIAN/md5sums"
	{
		cat "$here/debian/control"
		# To dpkg, only a tilde sorts a release candidate before its release.
		echo "Version: $(tr - '~' <<<"$number")"
		echo "Architecture: $arch"
		echo "Maintainer: ${MAINTAINER:-Torpor}"
		echo "Installed-Size: $(du --summarize --apparent-size --block-size=1K --exclude=DEBIAN "$root" | cut -f1)"
	} >"$root/DEBIAN/control"
	dpkg-deb --root-owner-group -Zgzip -z6 --build "$root" "$work/out/torpor_${number}_$arch.deb" >/dev/null
}

export LC_ALL=C
version=${VERSION:-$(version_from_git)}
version=v${version#v}
[[ $version =~ ^v[0-9]+\.[0-9]+\.[0-9]+([-+][0-9A-Za-z.+-]+)?$ ]] || fail "the version $version is not like v1.0.0 or v1.1.0-rc1"
for platform in $platforms; do
	[[ $platform =~ ^(linux|darwin)/(amd64|arm64)$ ]] || fail "the platform $platform is not linux or darwin on amd64 or arm64, such as linux/amd64"
done
[[ $(tar --version) == *GNU* ]] || fail 'it needs GNU tar'
[[ $platforms != *linux/* ]] || command -v dpkg-deb >/dev/null || fail 'it needs dpkg-deb, from the package dpkg'
# With the commit's time on every file, one commit always gives the same bytes.
export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir "$work/out"
gather
for platform in $platforms; do
	echo "torpor $version for $platform"
	compile "$platform"
	archive "$platform"
	if [[ $platform == linux/* ]]; then
		package "$platform"
	fi
done
(cd "$work/out" && sha256sum torpor_* >SHA256SUMS)

# The last release stays until this one is whole.
mkdir -p "$dist"
rm -f "$dist"/torpor_*.tar.gz "$dist"/torpor_*.deb
mv "$work"/out/* "$dist"
