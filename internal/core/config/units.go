package config

import (
	"math"
	"regexp"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"torpor/internal/core/fault"
)

var (
	durationForm = regexp.MustCompile(`^(\d*\.?\d+ ?(ns|us|µs|ms|s|m|h|d|w) ?)+$`)
	durationPart = regexp.MustCompile(`([\d.]+) ?([^\d. ]+)`)
	hoursIn      = map[string]time.Duration{"d": 24, "w": 7 * 24}
	// A comma is left out on purpose: "1,5GB" is 1.5 to some and 15 to the library.
	sizeForm = regexp.MustCompile(`(?i)^\d*\.?\d+ ?([kmgtpe]i?)?b?$`)
)

// ParseDuration reads a Go duration that may also have days (d) and weeks (w).
// It refuses a negative one.
func ParseDuration(s string) (time.Duration, error) {
	text := strings.TrimSpace(s)
	if text == "0" {
		return 0, nil
	}
	if !durationForm.MatchString(text) {
		return 0, fault.New(fault.Invalid, `%.80q is not a duration; write a number and a unit (ms, s, m, h, d or w), like "30s" or "1h30m"`, s)
	}
	var total time.Duration
	for _, part := range durationPart.FindAllStringSubmatch(text, -1) {
		unit, scale := part[2], time.Duration(1)
		if hours, ok := hoursIn[unit]; ok {
			unit, scale = "h", hours
		}
		d, err := time.ParseDuration(part[1] + unit)
		if err != nil || d > (math.MaxInt64-total)/scale {
			return 0, fault.New(fault.Invalid, "the duration %.80q is too long", s)
		}
		total += time.Duration(int64(d) * int64(scale))
	}
	return total, nil
}

// ParseSize reads a number of bytes. KiB, MiB and GiB are powers of 1024; KB,
// MB and GB are powers of 1000.
func ParseSize(s string) (int64, error) {
	text := strings.TrimSpace(s)
	if !sizeForm.MatchString(text) {
		return 0, fault.New(fault.Invalid, `%.80q is not a size; write a number and a unit, like "512MiB" or "1.5GB"`, s)
	}
	n, err := humanize.ParseBytes(text)
	if err != nil || n > math.MaxInt64 {
		return 0, fault.New(fault.Invalid, "the size %.80q is too large", s)
	}
	return int64(n), nil
}
