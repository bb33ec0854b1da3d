package names

import "strings"

// Nearest returns the candidate that key most resembles, if any is close.
func Nearest(key string, candidates []string) (string, bool) {
	if len(key) > 64 {
		return "", false
	}
	best, limit := "", max(2, len(key)/3)+1
	for _, candidate := range candidates {
		d := distance(key, candidate)
		if len(key) >= 3 && (strings.Contains(candidate, key) || strings.HasPrefix(key, candidate)) {
			d = min(d, 2)
		}
		if d < limit {
			best, limit = candidate, d
		}
	}
	return best, best != ""
}

// distance counts the single-byte edits between a and b.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
