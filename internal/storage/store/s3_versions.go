package store

import (
	"context"
	"errors"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// version is one version of an object, or a delete marker.
type version struct{ key, id string }

// versionPage sorts one page of a listing of versions.
type versionPage struct {
	// old has all that is not the latest of its key.
	old []version
	// latest has the latest delete markers, and the doomed objects, of the keys that end within the page.
	latest []version
	// last is the highest key that ends within the page, or is to be left alone.
	last string
	more bool
}

func (b *bucket) Purge(ctx context.Context, prefix string) (found bool, err error) {
	return b.purge(ctx, prefix, nil)
}

// deleteWithVersions removes objects by their version ids, and returns the keys that still need a plain delete.
// An object is listed until its last version goes, so what an interruption leaves is found again by the caller.
func (b *bucket) deleteWithVersions(ctx context.Context, keys []string) (left []string, err error) {
	byFolder := map[string][]string{}
	for _, key := range keys {
		byFolder[path.Dir(key)] = append(byFolder[path.Dir(key)], key)
	}
	for _, group := range byFolder {
		prefix, doomed := group[0], map[string]bool{}
		for _, key := range group {
			doomed[b.prefix+key] = true
			for !strings.HasPrefix(key, prefix) {
				prefix = prefix[:len(prefix)-1]
			}
		}
		found, err := b.purge(ctx, prefix, doomed)
		if err != nil && !errors.Is(err, ErrVersionsKept) {
			return nil, err
		}
		if err != nil || !found {
			left = append(left, group...)
		}
	}
	return left, nil
}

// purge removes every version of the doomed keys, or with nil all that is not a current object.
//
// It lists each page again until it has nothing to remove. A key's latest version or delete marker
// goes only once a listing shows nothing behind it, since its removal would bring an older version back.
func (b *bucket) purge(ctx context.Context, prefix string, doomed map[string]bool) (found bool, err error) {
	var after string
	var removed []version
	for {
		page, err := b.versions(ctx, prefix, after, doomed)
		if err != nil {
			return found, err
		}
		unwanted := page.old
		if len(unwanted) == 0 {
			unwanted = page.latest
		}
		switch {
		case len(unwanted) == 0 && !page.more:
			return found, nil
		case len(unwanted) == 0 && page.last <= after:
			return found, errors.New("the store cut a listing of versions short and gave no way to continue")
		case len(unwanted) == 0:
			after = page.last
		case slices.Equal(unwanted, removed):
			return true, ErrVersionsKept
		default:
			found, removed = true, unwanted
			if err := b.deleteVersions(ctx, unwanted); err != nil {
				return true, err
			}
		}
	}
}

// versions gives an empty page for a bucket that has no versioning, whether or not the keys may list versions.
func (b *bucket) versions(ctx context.Context, prefix, after string, doomed map[string]bool) (page versionPage, err error) {
	in := &s3.ListObjectVersionsInput{Bucket: &b.name, Prefix: aws.String(b.prefix + prefix)}
	if after != "" {
		in.KeyMarker = &after
	}
	var refused bool
	err = b.try(ctx, func(a *attempt) error {
		out, err := b.client.ListObjectVersions(a.ctx, in)
		// A delete can do without the listing, whatever the server has against it.
		refused = denied(err) || doomed != nil && err != nil && !transient(err)
		if statusOf(err) == http.StatusNotImplemented {
			refused = true
			b.listsNoVersions.Store(true)
		}
		switch {
		case refused:
			return nil
		case err != nil:
			return err
		case out.IsTruncated == nil:
			return errNotS3
		}
		page = sortVersions(out, doomed)
		return nil
	})
	if err == nil && refused {
		err = b.checkUnversioned(ctx)
	}
	return page, err
}

func sortVersions(out *s3.ListObjectVersionsOutput, doomed map[string]bool) versionPage {
	page := versionPage{more: *out.IsTruncated}
	visit := func(v version, latest, marker bool) {
		if doomed != nil && !doomed[v.key] {
			page.last = max(page.last, v.key)
			return
		}
		if !latest {
			page.old = append(page.old, v)
			return
		}
		if page.more && v.key >= aws.ToString(out.NextKeyMarker) {
			return
		}
		page.last = max(page.last, v.key)
		if marker || doomed[v.key] {
			page.latest = append(page.latest, v)
		}
	}
	// A version that the server does not call old is taken for the current object.
	for _, v := range out.Versions {
		visit(version{aws.ToString(v.Key), aws.ToString(v.VersionId)}, v.IsLatest == nil || *v.IsLatest, false)
	}
	for _, v := range out.DeleteMarkers {
		visit(version{aws.ToString(v.Key), aws.ToString(v.VersionId)}, v.IsLatest == nil || *v.IsLatest, true)
	}
	return page
}

func (b *bucket) deleteVersions(ctx context.Context, versions []version) error {
	for batch := range slices.Chunk(versions, deleteBatch) {
		objects := make([]types.ObjectIdentifier, len(batch))
		for i, v := range batch {
			objects[i] = types.ObjectIdentifier{Key: &v.key, VersionId: &v.id}
		}
		var refused bool
		err := b.try(ctx, func(a *attempt) error {
			err := b.deleteObjects(a, objects)
			// Servers refuse a locked object with various codes.
			refused = denied(err) || codeOf(err) != "" && !transient(err)
			return err
		})
		if refused {
			return ErrVersionsKept
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkUnversioned deletes a key that does not exist, which needs no further
// permission. A versioned bucket answers that it has made a delete marker.
func (b *bucket) checkUnversioned(ctx context.Context) error {
	if b.versioned.Load() {
		return ErrVersionsKept
	}
	in := &s3.DeleteObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + probeFolder + "versioning")}
	err := b.try(ctx, func(a *attempt) error {
		out, err := b.client.DeleteObject(a.ctx, in)
		if codeOf(err) == "NoSuchKey" {
			return nil
		}
		if err == nil && aws.ToBool(out.DeleteMarker) {
			b.versioned.Store(true)
		}
		return err
	})
	if b.versioned.Load() {
		return ErrVersionsKept
	}
	return err
}

// KeepsVersions reports whether a store that has passed Check keeps versions of
// what is deleted, and refuses to remove them. It removes those that Check left.
func KeepsVersions(ctx context.Context, s Store) (bool, error) {
	_, err := s.Purge(ctx, probeFolder)
	if errors.Is(err, ErrVersionsKept) {
		return true, nil
	}
	return false, err
}
