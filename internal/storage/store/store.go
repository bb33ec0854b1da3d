// Package store is a region's object storage: a directory, or an S3 bucket.
package store

import (
	"context"
	"errors"
	"io"
	"iter"
)

// ErrNotFound says that the store answered, and has no such key. A store that
// is itself missing gives a different error.
var ErrNotFound = errors.New("no such object")

// ErrVersionsKept says that a bucket keeps old versions, and refuses to list or delete them.
var ErrVersionsKept = errors.New("the bucket is versioned, and old versions of the deleted objects remain; " +
	"allow s3:ListBucketVersions and s3:DeleteObjectVersion, and lift any object lock")

// Object is one entry of a listing.
type Object struct {
	Key  string
	Size int64
}

// Store keeps objects under keys made of [a-z0-9._-] parts joined by slashes.
// No key is also the folder of another. It is safe for concurrent use, and
// every call has a deadline of its own.
type Store interface {
	// Put returns once the whole object is durable. No reader sees part of it.
	// After an error the object may exist, or may yet come to; after success the
	// caller may reuse data.
	Put(ctx context.Context, key string, data []byte) error
	// Get reads length bytes from offset, or to the end if length is negative.
	// A range that goes past the end gives the bytes that exist, which may be none.
	Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
	// List yields, in key order, the objects below prefix (which ends in a
	// slash, or is empty for the whole store) whose keys sort after the given
	// one. It includes every object whose Put returned before the call. It ends
	// at the first error.
	List(ctx context.Context, prefix, after string) iter.Seq2[Object, error]
	// Folders returns the names of the folders directly below prefix, sorted.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Delete removes objects, with all their versions if a versioned bucket allows that.
	// A key that does not exist is no error.
	Delete(ctx context.Context, keys ...string) error
	// Exists reports, for each of a few small objects, whether the store has it.
	// All are asked of one store at once, and a retry asks for all of them again.
	Exists(ctx context.Context, keys ...string) ([]bool, error)
	// Purge removes what a versioned bucket keeps of the deleted and replaced
	// objects below prefix, and reports whether there was any. Current objects stay.
	Purge(ctx context.Context, prefix string) (found bool, err error)
	Close() error
}

// Read returns the bytes that Get gives.
func Read(ctx context.Context, s Store, key string, offset, length int64) ([]byte, error) {
	body, err := s.Get(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(body)
	return data, errors.Join(err, body.Close())
}
