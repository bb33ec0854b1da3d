package catalog

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
)

// BuildsPrefix is the folder of the store that contains builds.
const BuildsPrefix = "builds/"

const (
	partSize = 4 << 20
	doneName = "done"
	maxDone  = 4 << 10
)

// BuildFormat is the form in which an upload's parts are stored.
type BuildFormat int

const (
	// PlainFormat stores an archive as it comes. The first release reads no other.
	PlainFormat BuildFormat = 1
	// FilesFormat stores a manifest, whose contents are in its app's packs. Each part is compressed with zstd, and encrypted under the cluster key.
	FilesFormat BuildFormat = 2
)

// In FilesFormat, an attempt's name has its app's scope before the random part.
var attemptObject = regexp.MustCompile(`^(builds/[^/]+/([0-9]{13})-([0-9a-f]{32})?[a-z0-9]+/)([0-9a-f]{8}|` + doneName + `)$`)

func buildFolder(id string) (string, error) { return folderOf(BuildsPrefix, "a build", id) }

func partName(n int) string { return fmt.Sprintf("%08x", n) }

// attempt is what a listing says of one upload of a build.
type attempt struct {
	folder string
	scope  string // empty in PlainFormat
	began  time.Time
	parts  []string
	size   int64
	done   bool
}

// summary is the content of an attempt's last object. Size and SHA256 are of the parts as they are stored.
type summary struct {
	Format BuildFormat `json:"format"`
	Parts  int         `json:"parts"`
	Size   int64       `json:"size"`
	SHA256 string      `json:"sha256"`
}

// attempts returns the upload attempts below a folder, each build's oldest first.
func (c *Catalog) attempts(ctx context.Context, folder string) ([]*attempt, error) {
	var all []*attempt
	for object, err := range c.store.List(ctx, folder, "") {
		if err != nil {
			return nil, err
		}
		match := attemptObject.FindStringSubmatch(object.Key)
		if match == nil {
			continue
		}
		if len(all) == 0 || all[len(all)-1].folder != match[1] {
			millis, _ := strconv.ParseInt(match[2], 10, 64) // The pattern admits only numbers that fit.
			all = append(all, &attempt{folder: match[1], scope: match[3], began: time.UnixMilli(millis)})
		}
		if a := all[len(all)-1]; match[4] == doneName {
			a.done = true
		} else {
			a.parts, a.size = append(a.parts, match[4]), a.size+object.Size
		}
	}
	return all, nil
}

// matches reports whether the listed parts have the count and total size in the summary.
func (a *attempt) matches(want summary) bool {
	return len(a.parts) == want.Parts && a.size == want.Size
}

func damagedBuild(folder, problem string) error {
	return fault.New(fault.DataDamaged, "%s in the store is damaged: %s; deploy the build again", folder, problem)
}

// summaryOf reads an attempt's last object, and checks the listing against it.
func (c *Catalog) summaryOf(ctx context.Context, a *attempt) (found summary, err error) {
	data, err := store.Read(ctx, c.store, a.folder+doneName, 0, maxDone)
	if err != nil {
		return found, err
	}
	// A newer format may give the fields other types, so the format is checked before the decoding error.
	switch err := json.Unmarshal(data, &found); {
	case found.Format > FilesFormat:
		return found, fault.New(fault.Conflict, "%s in the store has format %d, and this version of Torpor reads up to format %d; upgrade Torpor",
			a.folder, found.Format, FilesFormat)
	case err != nil || found.Format < 1:
		return found, damagedBuild(a.folder, "its last object is malformed")
	case !a.matches(found):
		return found, damagedBuild(a.folder, "a part is missing or has the wrong size")
	}
	return found, nil
}

// newestWhole returns the newest attempt that is finished and has all its
// parts. Any will do, since an id stands for one content. With none, the error
// is the damage that was met, or else ErrNoBuild.
func (c *Catalog) newestWhole(ctx context.Context, all []*attempt) (*attempt, summary, error) {
	failure := ErrNoBuild
	for i := len(all) - 1; i >= 0; i-- {
		if !all[i].done {
			continue
		}
		switch found, err := c.summaryOf(ctx, all[i]); {
		case err == nil:
			return all[i], found, nil
		case fault.CodeOf(err) == fault.DataDamaged:
			failure = err
		case errors.Is(err, store.ErrNotFound):
			failure = errSwept
		default:
			return nil, summary{}, err
		}
	}
	return nil, summary{}, failure
}

// noneWhole reports whether an error of newestWhole means that no attempt is whole,
// and not that the search failed.
func noneWhole(err error) bool {
	return errors.Is(err, ErrNoBuild) || errors.Is(err, errSwept) || fault.CodeOf(err) == fault.DataDamaged
}

// attemptsByScope returns the attempts of all builds.
func (c *Catalog) attemptsByScope(ctx context.Context) (map[string][]*attempt, error) {
	all, err := c.attempts(ctx, BuildsPrefix)
	byScope := map[string][]*attempt{}
	for _, a := range all {
		byScope[a.scope] = append(byScope[a.scope], a)
	}
	return byScope, err
}

func vanishedOrDamaged(err error) bool { return noneWhole(err) || errors.Is(err, store.ErrNotFound) }
