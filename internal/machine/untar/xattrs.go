package untar

import (
	"archive/tar"
	"errors"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/machine/xattr"
)

// xattrRecord begins the key of a PAX record that has an extended attribute.
const xattrRecord = "SCHILY.xattr."

// A key cannot contain "=". GNU tar escapes it in this way.
var (
	escapeName   = strings.NewReplacer("%", "%25", "=", "%3D")
	unescapeName = strings.NewReplacer("%25", "%", "%3D", "=")
)

// XattrRecords returns the PAX records from which Walk reads the given attributes.
func XattrRecords(set xattr.Set) map[string]string {
	records := map[string]string{}
	for name, value := range set.All() {
		records[xattrRecord+escapeName.Replace(name)] = value
	}
	return records
}

// takeXattrs returns the attributes of an entry, if the rules keep them, and counts them toward the limits.
func (w *walker) takeXattrs(header *tar.Header) (xattr.Set, error) {
	if !w.Xattrs || len(header.PAXRecords) == 0 {
		return "", nil
	}
	values := map[string]string{}
	for key, value := range header.PAXRecords {
		if name, found := strings.CutPrefix(key, xattrRecord); found && xattr.IsUser(name) {
			values[unescapeName.Replace(name)] = value
		}
	}
	set, err := xattr.New(values)
	w.xattrs += len(set)
	if w.xattrs > xattr.MaxTotal {
		err = xattr.ErrTooMany
	}
	switch {
	case errors.Is(err, xattr.ErrTooLarge), errors.Is(err, xattr.ErrTooMany):
		return "", fault.New(fault.TooLarge, "the archive is refused at %.120q: %v; remove some", header.Name, err)
	case err != nil:
		return "", w.Refuse(header.Name, "has a bad attribute: "+err.Error())
	}
	return set, nil
}
