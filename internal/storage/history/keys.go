package history

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	hostsFolder  = "hosts/"
	roundsFolder = "rounds/"
	basesFolder  = "bases/"
	packsFolder  = "packs/"
	liveName     = "live"
	sealSuffix   = ".seal"
	// byWriter stands for the attempt in the name of a pack that came with a round.
	byWriter = "w"
)

var (
	roundName = regexp.MustCompile(`^([0-9a-f]{16})-([0-9]{1,18})$`)
	baseName  = regexp.MustCompile(`^([0-9a-f]{16})-([0-9]{1,18})-([0-9a-f]{16})$`)
	packName  = regexp.MustCompile(`^([0-9a-f]{16})-(w|[0-9a-f]{16})-[0-9a-f]{8}-(?:[0-9a-f]{16}|[0-9a-f]{64})$`)
)

// object is what a key and its listing say.
type object struct {
	key          string
	size         int64
	epoch, round uint64
	// millis is the time of a round or a base.
	millis int64
	// attempt names the compaction that wrote a base or a pack.
	attempt string
	isPack  bool
}

func (o *object) time() time.Time { return time.UnixMilli(o.millis).UTC() }

func (o *object) hour() int64 { return o.millis / time.Hour.Milliseconds() }

func (o *object) compare(other *object) int {
	return cmp.Or(cmp.Compare(o.round, other.round), cmp.Compare(o.attempt, other.attempt))
}

// Prefix returns the folder that contains all of an incarnation's data.
func Prefix(incarnation string) string { return hostsFolder + incarnation + "/" }

func (h *History) prefix() string { return Prefix(h.incarnation) }

func (h *History) epochPrefix(epoch uint64) string {
	return fmt.Sprintf("%s%016x/", h.prefix(), epoch)
}

func (h *History) roundKey(epoch, round uint64, millis int64) string {
	return fmt.Sprintf("%s%s%016x-%d", h.epochPrefix(epoch), roundsFolder, round, millis)
}

func (h *History) baseKey(epoch, round uint64, millis int64, attempt string) string {
	return fmt.Sprintf("%s%s%016x-%d-%s", h.epochPrefix(epoch), basesFolder, round, millis, attempt)
}

func nameOf(key string) string { return key[strings.LastIndexByte(key, '/')+1:] }

func parseEpoch(name string) (uint64, bool) {
	epoch, err := strconv.ParseUint(name, 16, 64)
	return epoch, err == nil && name == fmt.Sprintf("%016x", epoch)
}

var namesIn = map[string]*regexp.Regexp{roundsFolder: roundName, basesFolder: baseName, packsFolder: packName}

// parseObject reads the key of one of the incarnation's rounds, bases or packs, or returns nil.
func (h *History) parseObject(key string, size int64) *object {
	name, rest, _ := strings.Cut(strings.TrimPrefix(key, h.prefix()), "/")
	epoch, ok := parseEpoch(name)
	pattern := namesIn[strings.TrimSuffix(rest, nameOf(rest))]
	if !ok || pattern == nil {
		return nil
	}
	o := parseKey(pattern, key, size)
	if o != nil {
		o.epoch = epoch
	}
	return o
}

// parseKey reads a key whose name has one of the three patterns, or returns nil.
func parseKey(pattern *regexp.Regexp, key string, size int64) *object {
	parts := pattern.FindStringSubmatch(nameOf(key))
	if parts == nil {
		return nil
	}
	// The patterns admit only numbers that fit.
	o := &object{key: key, size: size, isPack: pattern == packName}
	o.round, _ = strconv.ParseUint(parts[1], 16, 64)
	if pattern != packName {
		o.millis, _ = strconv.ParseInt(parts[2], 10, 64)
	}
	if pattern != roundName {
		o.attempt = parts[len(parts)-1]
	}
	return o
}

// newAttempt returns a name for a compaction of the round. The count sorts it
// after the earlier attempts that left a trace; the random part keeps it from
// reusing the keys of those that left none, or were cleaned up.
func newAttempt(round uint64, traces []*object) string {
	var count uint16
	for _, o := range traces {
		if o.round == round && o.attempt != byWriter {
			n, _ := strconv.ParseUint(o.attempt[:4], 16, 16)
			count = max(count, uint16(n)+1)
		}
	}
	var random [6]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return fmt.Sprintf("%04x%x", count, random)
}

func (o *object) isBase() bool { return o.attempt != "" && !o.isPack }
