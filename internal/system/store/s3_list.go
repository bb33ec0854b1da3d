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
)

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

func (b *bucket) List(ctx context.Context, prefix, after string) iter.Seq2[Object, error] {
	return func(yield func(Object, error) bool) {
		in := s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + prefix)}
		if after > prefix {
			in.StartAfter = aws.String(b.prefix + after)
		}
		last := after
		for page, err := range b.pages(ctx, in) {
			if err != nil {
				yield(Object{}, err)
				return
			}
			for _, entry := range page.Contents {
				key, ours := strings.CutPrefix(aws.ToString(entry.Key), b.prefix)
				// Consoles and copying tools leave placeholders for folders.
				if !ours || !strings.HasPrefix(key, prefix) || !validKey(key) {
					continue
				}
				if key <= last {
					yield(Object{}, unfit(fmt.Sprintf("a listing is not in key order: %s came after %s", key, last)))
					return
				}
				if last = key; !yield(Object{Key: key, Size: aws.ToInt64(entry.Size)}, nil) {
					return
				}
			}
		}
	}
}

func (b *bucket) Folders(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for page, err := range b.pages(ctx, s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + prefix), Delimiter: aws.String("/")}) {
		if err != nil {
			return nil, err
		}
		for _, folder := range page.CommonPrefixes {
			name, ours := strings.CutPrefix(aws.ToString(folder.Prefix), b.prefix+prefix)
			if name = strings.TrimSuffix(name, "/"); ours && validPart(name) {
				names = append(names, name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
