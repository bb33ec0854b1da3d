package store

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

// bucket is a store under a prefix of an S3 bucket.
type bucket struct {
	client    *s3.Client
	transport *http.Transport
	name      string
	prefix    string
	keys      *keySource
	throttle  time.Duration
	stall     time.Duration
	closed    atomic.Bool
	// versioned is set once a delete has left a delete marker.
	versioned atomic.Bool
	// givesVersions is set once a write was given a version id, and listsNoVersions once the server has said that it cannot list them.
	givesVersions, listsNoVersions atomic.Bool
}

func (b *bucket) Close() error {
	b.closed.Store(true)
	b.transport.CloseIdleConnections()
	return nil
}

func (b *bucket) Put(ctx context.Context, key string, data []byte) error {
	ctx, cancel := withTimeout(ctx, putTimeout(len(data)))
	defer cancel()
	sum := md5.Sum(data)
	return b.try(ctx, func(a *attempt) error {
		// The last megabytes leave the socket's buffer and reach the server's
		// disk with no sign of progress.
		a.stall += time.Duration(len(data)>>20) * time.Second
		body := &upload{data: bytes.NewReader(data), attempt: a}
		defer body.withdraw()
		out, err := b.client.PutObject(a.ctx, &s3.PutObjectInput{
			Bucket: &b.name, Key: aws.String(b.prefix + key), Body: body,
			ContentLength: aws.Int64(int64(len(data))),
			ContentMD5:    aws.String(base64.StdEncoding.EncodeToString(sum[:])),
		})
		if err == nil && out.ETag == nil {
			return errNotS3 // any web server can answer 200, but only S3 adds an ETag
		}
		if err == nil && out.VersionId != nil && *out.VersionId != "null" {
			b.givesVersions.Store(true)
		}
		return err
	})
}

func (b *bucket) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	in := &s3.GetObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + key)}
	if length >= 0 {
		// HTTP has no empty range.
		in.Range = aws.String(fmt.Sprintf("bytes=%d-%d", offset, offset+max(length-1, 0)))
	} else if offset > 0 {
		in.Range = aws.String(fmt.Sprintf("bytes=%d-", offset))
	}
	var body io.ReadCloser = http.NoBody
	err := b.try(ctx, func(a *attempt) error {
		out, err := b.client.GetObject(a.ctx, in)
		switch {
		case codeOf(err) == "NoSuchKey":
			return ErrNotFound
		case statusOf(err) == http.StatusRequestedRangeNotSatisfiable:
			return nil
		case err != nil:
			return err
		case aws.ToString(out.ETag) == `""` && out.ContentLength != nil && *out.ContentLength == 0:
			// SeaweedFS serves a folder as an empty object with a blank tag.
			_ = out.Body.Close()
			return ErrNotFound
		case offset > 0 && !strings.HasPrefix(aws.ToString(out.ContentRange), fmt.Sprintf("bytes %d-", offset)):
			_ = out.Body.Close()
			return fmt.Errorf("a ranged read came back without its range: %w", errNotS3)
		}
		a.timer.Stop()
		a.kept = true
		got := &download{Reader: out.Body, body: out.Body, attempt: a}
		if length >= 0 {
			got.Reader = io.LimitReader(out.Body, length)
		}
		body = got
		return nil
	})
	if errors.Is(err, ErrNotFound) {
		if err := b.checkBucket(ctx, key); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	return body, nil
}

// checkBucket follows a miss: some servers say NoSuchKey when it is the bucket that is missing.
func (b *bucket) checkBucket(ctx context.Context, key string) error {
	_, err := b.page(ctx, &s3.ListObjectsV2Input{Prefix: aws.String(b.prefix + key), MaxKeys: aws.Int32(1)})
	return err
}

func (b *bucket) Exists(ctx context.Context, keys ...string) ([]bool, error) {
	found := make([]bool, len(keys))
	err := b.try(ctx, func(a *attempt) error {
		var group errgroup.Group
		for i, key := range keys {
			group.Go(func() (err error) {
				found[i], err = b.has(a.ctx, key)
				return err
			})
		}
		return group.Wait()
	})
	// One object that is found shows that the bucket is there.
	if err == nil && !slices.Contains(found, true) {
		err = b.checkBucket(ctx, keys[0])
	}
	if err != nil {
		return nil, err
	}
	return found, nil
}

// has uses GET, since the answer to a HEAD has no error code to tell a missing key from a proxy's 404.
func (b *bucket) has(ctx context.Context, key string) (bool, error) {
	out, err := b.client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: aws.String(b.prefix + key)})
	if codeOf(err) == "NoSuchKey" {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_ = out.Body.Close()
	if out.ETag == nil {
		return false, errNotS3
	}
	return true, nil
}

func (b *bucket) Delete(ctx context.Context, keys ...string) (err error) {
	if b.givesVersions.Load() && !b.listsNoVersions.Load() {
		keys, err = b.deleteWithVersions(ctx, keys)
		if err != nil {
			return err
		}
	}
	for batch := range slices.Chunk(keys, deleteBatch) {
		objects := make([]types.ObjectIdentifier, len(batch))
		for i, key := range batch {
			objects[i].Key = aws.String(b.prefix + key)
		}
		if err := b.try(ctx, func(a *attempt) error { return b.deleteObjects(a, objects) }); err != nil {
			return err
		}
	}
	return nil
}

func (b *bucket) deleteObjects(a *attempt, objects []types.ObjectIdentifier) error {
	a.timer.Reset(3 * a.stall) // the server answers only after the whole batch
	in := &s3.DeleteObjectsInput{Bucket: &b.name, Delete: &types.Delete{Objects: objects, Quiet: aws.Bool(true)}}
	out, err := b.client.DeleteObjects(a.ctx, in, s3.WithAPIOptions(withContentMD5))
	if err != nil {
		return err
	}
	// The answer is 200 even if no key could be deleted.
	for _, failed := range out.Errors {
		code := aws.ToString(failed.Code)
		if code != "NoSuchKey" && code != "NoSuchVersion" {
			return &smithy.GenericAPIError{Code: code, Message: aws.ToString(failed.Key) + ": " + aws.ToString(failed.Message)}
		}
	}
	return nil
}

// withContentMD5 swaps the CRC that the SDK puts on a batch delete for the
// checksum that every S3 server knows.
func withContentMD5(stack *middleware.Stack) error {
	if _, err := stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum"); err != nil {
		return err
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}
