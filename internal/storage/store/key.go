package store

import (
	"context"
	"strings"

	"torpor/internal/core/fault"
)

const (
	maxPart = 255 // a file name
	maxKey  = 768 // leaves space for a bucket's prefix within S3's limit of 1,024 bytes
)

func validPart(part string) bool {
	if part == "" || part == "." || part == ".." || len(part) > maxPart {
		return false
	}
	return !strings.ContainsFunc(part, func(r rune) bool {
		letter, digit := 'a' <= r && r <= 'z', '0' <= r && r <= '9'
		return !letter && !digit && !strings.ContainsRune("._-", r)
	})
}

func validKey(key string) bool {
	for part := range strings.SplitSeq(key, "/") {
		if !validPart(part) {
			return false
		}
	}
	return len(key) <= maxKey
}

func checkKey(key string) error {
	if !validKey(key) {
		return fault.New(fault.Invalid, "%q is not a store key: use parts of [a-z0-9._-] joined by slashes", key)
	}
	return nil
}

func checkPrefix(prefix string) error {
	if folder, ok := strings.CutSuffix(prefix, "/"); prefix != "" && (!ok || !validKey(folder)) {
		return fault.New(fault.Invalid, "%q is not a store prefix: use a key and a final slash", prefix)
	}
	return nil
}

func byKey(a, b Object) int { return strings.Compare(a.Key, b.Key) }

// Keys returns the keys below a prefix, in order.
func Keys(ctx context.Context, s Store, prefix string) (keys []string, err error) {
	for object, err := range s.List(ctx, prefix, "") {
		if err != nil {
			return nil, err
		}
		keys = append(keys, object.Key)
	}
	return keys, nil
}
