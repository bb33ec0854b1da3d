//go:build bench

package bench

import (
	"os"
	"strconv"
	"testing"

	"torpor/internal/verify/rig"
)

const (
	megabyte = 1_000_000
	gigabyte = 1000 * megabyte
)

// scaled divides a size or a count by BENCH_SHRINK, for a quick run that shows only that a benchmark works.
func scaled(t *testing.T, full int) int {
	text := os.Getenv("BENCH_SHRINK")
	if text == "" {
		return full
	}
	divisor, err := strconv.Atoi(text)
	rig.Must(t, err)
	if divisor < 1 {
		t.Fatalf("BENCH_SHRINK is %d; it must be 1 or more", divisor)
	}
	return max(full/divisor, 1)
}

func inMegabytes(size int) string {
	return strconv.FormatFloat(float64(size)/megabyte, 'f', -1, 64) + " MB"
}
