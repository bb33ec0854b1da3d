package datafolder

import (
	"bufio"
	"fmt"
	"maps"
	"os"
	"slices"

	"torpor/internal/core/fault"
	"torpor/internal/machine/hostdir"
)

const (
	// ownerList has a line for each saved owner of an export. An import believes it and not the tar's
	// headers, which cannot tell root from no owner, and which change when an export is unpacked and packed again.
	ownerList = reserved + "/OWNERS"
	ownerLine = "%d:%d %q\n"
	// maxOwnerList bounds what is kept in memory, as for the paths of an archive.
	maxOwnerList = 256 << 20
)

func formatOwners(owners hostdir.Owners) (text []byte) {
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		text = fmt.Appendf(text, ownerLine, owners[name].UID, owners[name].GID, name)
	}
	return text
}

// takeOwners reads and removes the list of owners, if there is one.
func takeOwners(root *os.Root, name string, limits Limits) (hostdir.Owners, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, unlessAbsent(err)
	}
	if !info.Mode().IsRegular() || info.Size() > maxOwnerList {
		return nil, badOwnerList(fmt.Sprintf("is not a file of at most %d MiB", maxOwnerList>>20))
	}
	f, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	owners, rules := hostdir.Owners{}, limits.rules()
	lines := bufio.NewScanner(f)
	for number := 1; lines.Scan(); number++ {
		if number > rules.MaxFiles {
			return nil, rules.TooMany
		}
		var path string
		owner := hostdir.SavedOwner{Valid: true}
		if _, err := fmt.Sscanf(lines.Text(), ownerLine, &owner.UID, &owner.GID, &path); err != nil {
			return nil, badOwnerList(fmt.Sprintf(`has a line %d that is not UID:GID "PATH" with ids below 65536`, number))
		}
		owners[path] = owner
	}
	if err := lines.Err(); err != nil {
		return nil, badOwnerList("cannot be read: " + err.Error())
	}
	return owners, root.Remove(name)
}

func badOwnerList(why string) error {
	return fault.New(fault.Invalid, "the import is refused: %s %s; mend it, or remove it to import without owners", ownerList, why)
}
