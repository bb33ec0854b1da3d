package cli

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
)

// isControl reports whether a terminal would obey r instead of showing it.
func isControl(r rune) bool { return unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) }

// visible spells out every control character in text that is not in keep.
func visible(text, keep string) string {
	var out strings.Builder
	for _, r := range text {
		if isControl(r) && !strings.ContainsRune(keep, r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// indent sets a message's later lines off from its first.
func indent(message string) string {
	message = strings.TrimRight(strings.ReplaceAll(message, "\r\n", "\n"), "\n")
	return strings.ReplaceAll(message, "\n", "\n  ")
}

// Printf writes a line with its control characters spelled out.
func Printf(w io.Writer, format string, args ...any) error {
	_, err := io.WriteString(w, visible(fmt.Sprintf(format, args...), "\n\t")+"\n")
	return err
}

func (c *console) printf(format string, args ...any) error {
	return Printf(c.stdout, format, args...)
}

// notef writes a line that is not the command's result.
func (c *console) notef(format string, args ...any) {
	_ = Printf(c.stderr, format, args...) // there is nowhere left to report it
}

func (c *console) warn(warnings []string) {
	for _, warning := range warnings {
		c.notef("warning: %s", indent(warning))
	}
}

// hintf is a note for a person, which a script that captures the result does not get.
func (c *console) hintf(format string, args ...any) {
	if c.showsOutput && !c.json {
		c.notef(format, args...)
	}
}

// result prints value under --json, and otherwise the sentence.
func (c *console) result(value any, format string, args ...any) error {
	if c.json {
		return c.printJSON(value)
	}
	return c.printf(format, args...)
}

func (c *console) printJSON(value any) error     { return PrintJSON(c.stdout, value) }
func (c *console) printJSONLine(value any) error { return writeJSON(c.stdout, value, "") }

// PrintJSON writes a command's result as --json does.
func PrintJSON(w io.Writer, value any) error { return writeJSON(w, value, "  ") }

func writeJSON(w io.Writer, value any, indent string) error {
	var raw, out bytes.Buffer
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	// encoding/json escapes only the controls below the space.
	for _, r := range raw.String() {
		if r > ' ' && isControl(r) {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	_, err := out.WriteTo(w)
	return err
}

// table lines up rows, and shows an empty cell as a dash.
func table(rows [][]string) string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = visible(cell, "")
			if cell == "" {
				cells[i] = "-"
			}
		}
		_, _ = io.WriteString(w, strings.Join(cells, "\t")+"\n") // a Builder never fails
	}
	_ = w.Flush()
	return strings.TrimSuffix(out.String(), "\n")
}

// details lines up labels and values, and leaves out the empty values.
func details(pairs [][2]string) string {
	var rows [][]string
	for _, pair := range pairs {
		if pair[1] != "" {
			rows = append(rows, []string{pair[0] + ":", pair[1]})
		}
	}
	return table(rows)
}

func shortID(id string) string { return id[:min(len(id), 12)] }

const millisecondTime = "2006-01-02T15:04:05.000Z07:00"

func timestamp(t time.Time) string { return t.Local().Format(time.RFC3339) }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// deletion is what a delete prints under --json. Deleted is false when it was detached.
type deletion struct {
	Name        string `json:"name"`
	Incarnation string `json:"incarnation,omitempty"`
	Deleted     bool   `json:"deleted"`
}

func size(bytes int64) string { return humanize.IBytes(uint64(bytes)) }
