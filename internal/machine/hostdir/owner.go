package hostdir

import (
	"os"

	"torpor/internal/core/config"
)

// Owner is a user and a group on the disk.
type Owner struct{ UID, GID int }

// SavedOwner is a user and a group of an image. The zero value is no owner: the entry belongs to whichever user runs the host.
type SavedOwner struct {
	UID, GID uint16
	Valid    bool
}

// Owners has the entries that have a saved owner, by path.
type Owners map[string]SavedOwner

// ImageOwner returns no owner for ids that an image cannot have.
func ImageOwner(uid, gid uint32) SavedOwner {
	if uid >= config.ImageIDs || gid >= config.ImageIDs {
		return SavedOwner{}
	}
	return SavedOwner{UID: uint16(uid), GID: uint16(gid), Valid: true}
}

// Saved returns what is saved for an entry with these ids on the disk, if host is the host's own user.
func (host Owner) Saved(uid, gid uint32) SavedOwner {
	if int(uid) == host.UID {
		return SavedOwner{}
	}
	return ImageOwner(uid, gid)
}

// Or returns who must own the entry on the disk, if host is the host's own user.
func (o SavedOwner) Or(host Owner) Owner {
	if !o.Valid {
		return host
	}
	return Owner{UID: int(o.UID), GID: int(o.GID)}
}

// MakeData makes an empty data folder for the host's own user or, given nil, for the daemon's.
// A folder that is left to root would be saved as that of an image's root.
func (d Dir) MakeData(host *Owner) error {
	if err := os.Mkdir(d.Data(), 0o700); err != nil || host == nil {
		return err
	}
	return os.Lchown(d.Data(), host.UID, host.GID)
}
