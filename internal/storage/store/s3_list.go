package store

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"golang.org/x/sync/errgroup"
)

const folderProbes = 16

func (b *bucket) page(ctx context.Context, in *s3.ListObjectsV2Input) (out *s3.ListObjectsV2Output, err error) {
	in.Bucket = &b.name
	err = b.try(ctx, func(a *attempt) (err error) {
		out, err = b.client.ListObjectsV2(a.ctx, in)
		// The SDK reads an empty answer, or a web page, as an empty listing.
		if err == nil && out.IsTruncated == nil {
			return errNotS3
		}
		return err
	})
	return out, err
}

func (b *bucket) pages(ctx context.Context, in s3.ListObjectsV2Input) iter.Seq2[*s3.ListObjectsV2Output, error] {
	return func(yield func(*s3.ListObjectsV2Output, error) bool) {
		for {
			out, err := b.page(ctx, &in)
			if !yield(out, err) || err != nil || !*out.IsTruncated {
				return
			}
			if next := aws.ToString(out.NextContinuationToken); next == "" || next == aws.ToString(in.ContinuationToken) {
				yield(nil, errors.New("the store cut a listing short and gave no way to continue; it must support ListObjectsV2"))
				return
			}
			in.ContinuationToken = out.NextContinuationToken
		}
	}
}

// List sorts what the server sends. SeaweedFS walks a tree, so it sends "a/b"
// before "a.b"; in either order no later key is below the top-level name of the
// last one, and everything up to that name can be yielded.
func (b *bucket) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		in := s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + prefix)}
		if start := safeStart(prefix, after); start != "" {
			in.StartAfter = aws.String(b.prefix + prefix + start)
		}
		var buffered []Object
		var floor, last string
		for page, err := range b.pages(ctx, in) {
			if err != nil {
				yield(Object{}, err)
				return
			}
			before := floor
			for _, entry := range page.Contents {
				if key, ok := b.keyOf(entry, prefix); ok && key > after {
					buffered = append(buffered, Object{Key: key, Size: aws.ToInt64(entry.Size)})
					top, _, _ := strings.Cut(key[len(prefix):], "/")
					floor = prefix + top
				}
			}
			if *page.IsTruncated && floor == before {
				continue
			}
			slices.SortFunc(buffered, byKey)
			for ; len(buffered) > 0 && (!*page.IsTruncated || buffered[0].Key <= floor); buffered = buffered[1:] {
				if buffered[0].Key <= last {
					yield(Object{}, unfit(fmt.Sprintf("a listing is not in key order: %s came after %s", buffered[0].Key, last)))
					return
				}
				last = buffered[0].Key
				if !yield(buffered[0], nil) {
					return
				}
			}
		}
	}
}

// safeStart returns a name below prefix that comes before every key beyond
// after, in key order and in tree order. The two differ only from a character
// that sorts before the slash, or from the end of a folder's name.
func safeStart(prefix, after string) string {
	start, ok := strings.CutPrefix(after, prefix)
	if !ok {
		return ""
	}
	if i := strings.IndexAny(start, "-."); i >= 0 {
		start = start[:i]
	}
	start = strings.TrimRight(start, "/")
	return start[:max(len(start)-1, 0)]
}

// keyOf returns an entry's key, or false if the entry is not an object of the store,
// such as the placeholders for folders that consoles and copying tools leave.
func (b *bucket) keyOf(entry types.Object, prefix string) (string, bool) {
	key, ours := strings.CutPrefix(aws.ToString(entry.Key), b.prefix)
	return key, ours && strings.HasPrefix(key, prefix) && validKey(key)
}

func (b *bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for page, err := range b.pages(ctx, s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + prefix), Delimiter: aws.String("/")}) {
		if err != nil {
			return nil, err
		}
		for _, folder := range page.CommonPrefixes {
			name, ours := strings.CutPrefix(aws.ToString(folder.Prefix), b.prefix+prefix)
			name = strings.TrimSuffix(name, "/")
			if ours && validPart(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	names = slices.Compact(names)
	// Servers that keep real folders go on naming them after they are emptied.
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(folderProbes)
	for i, name := range names {
		group.Go(func() error {
			used, err := b.hasObject(ctx, prefix+name+"/")
			if !used {
				names[i] = ""
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.DeleteFunc(names, func(name string) bool { return name == "" }), nil
}

func (b *bucket) hasObject(ctx context.Context, prefix string) (bool, error) {
	for page, err := range b.pages(ctx, s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + prefix), MaxKeys: aws.Int32(8)}) {
		if err != nil {
			return false, err
		}
		for _, entry := range page.Contents {
			if _, ok := b.keyOf(entry, prefix); ok {
				return true, nil
			}
		}
	}
	return false, nil
}
