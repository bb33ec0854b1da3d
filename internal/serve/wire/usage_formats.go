package wire

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// UsageCSV writes a report as CSV, with a row for each host.
type UsageCSV struct {
	w        *csv.Writer
	from, to time.Time
}

// NewUsageCSV returns a writer that has written nothing yet.
func NewUsageCSV(w io.Writer) *UsageCSV { return &UsageCSV{w: csv.NewWriter(w)} }

// Begin implements UsageWriter.
func (c *UsageCSV) Begin(report UsageReport) error {
	c.from, c.to = report.From, report.To
	return c.w.Write([]string{
		"name", "incarnation", "app", "account", "labels", "created_at", "deleted_at", "from", "to",
		"requests", "bytes_in", "bytes_out", "awake_seconds", "cpu_seconds", "memory_byte_seconds", "data_bytes", "stored_bytes",
	})
}

// Row implements UsageWriter.
func (c *UsageCSV) Row(row UsageRow) error {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(row.Labels)) {
		// The value is escaped so that a customer's own text cannot pose as another label.
		labels = append(labels, key+"="+labelEscaper.Replace(row.Labels[key]))
	}
	whole := func(n int64) string { return strconv.FormatInt(n, 10) }
	seconds := func(n float64) string { return strconv.FormatFloat(n, 'f', 3, 64) }
	return c.w.Write([]string{
		textCell(row.Name), textCell(row.Incarnation), textCell(row.App), textCell(row.Account), textCell(strings.Join(labels, "&")),
		timeCell(row.CreatedAt), timeCell(row.DeletedAt), timeCell(c.from), timeCell(c.to),
		whole(row.Requests), whole(row.BytesIn), whole(row.BytesOut), seconds(row.AwakeSeconds), seconds(row.CPUSeconds),
		whole(row.MemoryByteSeconds), whole(row.DataBytes), whole(row.StoredBytes),
	})
}

// labelEscaper also covers the separators of other dialects of CSV, after which a spreadsheet would begin a new cell.
var labelEscaper = strings.NewReplacer("%", "%25", "&", "%26", "+", "%2B", ";", "%3B", "\t", "%09")

// End implements UsageWriter.
func (c *UsageCSV) End(UsageReport) error {
	c.w.Flush()
	return c.w.Error()
}

// WriteHost writes a whole report on one host: a row for each of its steps, or without steps one row.
func (c *UsageCSV) WriteHost(host HostUsage) error {
	steps := host.Steps
	if len(steps) == 0 {
		steps = []UsageStep{{From: host.From, To: host.To, Usage: host.Usage}}
	}
	if err := c.Begin(UsageReport{}); err != nil {
		return err
	}
	for _, step := range steps {
		c.from, c.to, host.Usage = step.From, step.To, step.Usage
		if err := c.Row(host.UsageRow); err != nil {
			return err
		}
	}
	return c.End(UsageReport{})
}

// textCell puts an apostrophe before what a spreadsheet would run as a formula.
func textCell(text string) string {
	if strings.IndexAny(text, "=+-@\t\r") == 0 {
		return "'" + text
	}
	return text
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// UsageJSON writes a UsageReport with one host a line. What it has written is valid JSON only after End.
type UsageJSON struct {
	w         *bufio.Writer
	separator string
}

// NewUsageJSON returns a writer that has written nothing yet.
func NewUsageJSON(w io.Writer) *UsageJSON { return &UsageJSON{w: bufio.NewWriter(w), separator: "\n"} }

// Begin implements UsageWriter.
func (j *UsageJSON) Begin(report UsageReport) error {
	_, err := fmt.Fprintf(j.w, `{"from":%q,"to":%q,"hosts":[`, timeCell(report.From), timeCell(report.To))
	return err
}

// Row implements UsageWriter.
func (j *UsageJSON) Row(row UsageRow) error {
	text, err := json.Marshal(row)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(j.w, "%s%s", j.separator, text)
	j.separator = ",\n"
	return err
}

// End implements UsageWriter.
func (j *UsageJSON) End(report UsageReport) error {
	notes, err := json.Marshal(append([]string{}, report.Incomplete...))
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(j.w, "\n],\"incomplete\":%s}\n", notes) // Flush repeats its error
	return j.w.Flush()
}
