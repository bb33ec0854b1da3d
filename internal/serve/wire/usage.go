package wire

import "time"

// HeaderIncomplete has one of the notes of a report in CSV, and is repeated for each.
const HeaderIncomplete = "Torpor-Incomplete"

// The steps of a host's usage.
const (
	StepHour = "hour"
	StepDay  = "day"
)

// UsageSpan chooses the time of a report: a Month such as 2030-01, or From and To. Each may be empty.
type UsageSpan struct {
	Month, From, To string
	// Strict makes a report that is incomplete fail.
	Strict bool
}

// UsageQuery chooses the hosts of a report. An empty filter lets all through.
type UsageQuery struct {
	UsageSpan
	App, Account string
	Labels       []string
	// By names a figure of Usage as JSON does. The report then has only the Top hosts with the most of it.
	By  string
	Top int
}

// HostUsageQuery asks about one host. An empty Step asks for the total alone.
type HostUsageQuery struct {
	UsageSpan
	Incarnation, Step string
}

// Usage is what a host used in a span. DataBytes and StoredBytes are its sizes at the end of the span.
type Usage struct {
	Requests          int64   `json:"requests"`
	BytesIn           int64   `json:"bytes_in"`
	BytesOut          int64   `json:"bytes_out"`
	AwakeSeconds      float64 `json:"awake_seconds"`
	CPUSeconds        float64 `json:"cpu_seconds"`
	MemoryByteSeconds int64   `json:"memory_byte_seconds"`
	DataBytes         int64   `json:"data_bytes"`
	StoredBytes       int64   `json:"stored_bytes"`
}

// UsageRow is the usage of one life of a hostname. Labels and DeletedAt are as at the end of the span.
type UsageRow struct {
	Name        string            `json:"name"`
	Incarnation string            `json:"incarnation"`
	App         string            `json:"app"`
	Account     string            `json:"account"`
	Labels      map[string]string `json:"labels"`
	CreatedAt   time.Time         `json:"created_at,omitzero"`
	DeletedAt   time.Time         `json:"deleted_at,omitzero"`
	Usage
}

// UsageStep is a host's usage in one hour or day.
type UsageStep struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	Usage
}

// HostUsage is the report on one host.
type HostUsage struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
	UsageRow
	Steps []UsageStep `json:"steps,omitempty"`
	// Incomplete says what the report lacks, and is empty if it lacks nothing.
	Incomplete []string `json:"incomplete"`
}

// UsageReport is the report on many hosts, which are in name order, or else the heaviest first.
type UsageReport struct {
	From       time.Time  `json:"from"`
	To         time.Time  `json:"to"`
	Hosts      []UsageRow `json:"hosts"`
	Incomplete []string   `json:"incomplete"`
}

// UsageWriter takes a report as it is made: Begin, each Row, and End. The reports that it is given have no Hosts.
// That of Begin lacks the notes that come up later.
type UsageWriter interface {
	Begin(UsageReport) error
	Row(UsageRow) error
	End(UsageReport) error
}
