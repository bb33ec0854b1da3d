package api

import (
	"context"
	"net/http"
	"strings"

	"torpor/internal/core/access"
	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

const mediaCSV = "text/csv"

// Meter is the part of a Backend that reports what hosts have used. No call wakes a host.
type Meter interface {
	// Usage calls End only if the report has succeeded.
	Usage(ctx context.Context, query wire.UsageQuery, out wire.UsageWriter) error
	// HostUsage also knows deleted hosts.
	HostUsage(ctx context.Context, name string, query wire.HostUsageQuery) (wire.HostUsage, error)
}

type usageSpanInput struct {
	Month  string `query:"month" min:"1" doc:"A calendar month in UTC, such as 2030-01; with no span at all, this month up to now"`
	From   string `query:"from" min:"1" doc:"The start, as a date in UTC or an RFC 3339 time; it is rounded down to the hour"`
	To     string `query:"to" min:"1" doc:"The end, which is not part of the span; it is rounded up to the hour"`
	Strict bool   `query:"strict" doc:"Fail rather than send a report that is incomplete"`
	Format string `query:"format" min:"1" doc:"json or csv; by default csv if the Accept header begins with text/csv"`
}

func (in usageSpanInput) span() wire.UsageSpan {
	return wire.UsageSpan{Month: in.Month, From: in.From, To: in.To, Strict: in.Strict}
}

func (in usageSpanInput) wantsCSV(r *http.Request) (bool, error) {
	switch in.Format {
	case "":
		return strings.HasPrefix(r.Header.Get("Accept"), mediaCSV), nil
	case "csv", "json":
		return in.Format == "csv", nil
	}
	return false, fault.New(fault.Invalid, "format must be json or csv, not %.40q", in.Format)
}

type usageInput struct {
	usageSpanInput
	App     string   `query:"app" min:"1" doc:"Only this app's hosts"`
	Account string   `query:"account" min:"1" doc:"Only this account's hosts"`
	Labels  []string `query:"label" doc:"Only the hosts with this label at the end of the span: key=value, or key for any value. If it is repeated, all must match"`
	By      string   `query:"by" min:"1" doc:"Only the hosts with the most of this figure, such as cpu_seconds, the heaviest first"`
	Top     int      `query:"top" min:"1" max:"1000" doc:"How many hosts a report with by has; 20 by default"`
}

type hostUsageInput struct {
	hostPath
	usageSpanInput
	Incarnation string `query:"incarnation" min:"1" doc:"The life of the hostname; by default the host that exists, or else the last deleted one"`
	Step        string `query:"step" min:"1" doc:"Also give the usage of each hour or day"`
}

func usageRoutes(b Meter) []endpoint {
	return []endpoint{
		newRoute("GET /v1/usage", "getUsage", "Report what every host has used, deleted ones included",
			func(ctx context.Context, in usageInput, x *exchange) error {
				asCSV, err := in.wantsCSV(x.r)
				if err != nil {
					return err
				}
				defer whenDone(ctx, x.stopWriting)()
				out := &usageAnswer{UsageWriter: wire.NewUsageJSON(x.w), x: x, asCSV: asCSV}
				if asCSV {
					out.UsageWriter = wire.NewUsageCSV(x.w)
				}
				return b.Usage(ctx, wire.UsageQuery{UsageSpan: in.span(), App: in.App, Account: in.Account, Labels: in.Labels, By: in.By, Top: in.Top}, out)
			}).sends(mediaJSON, wire.UsageReport{}).orCSV().needs(access.ReadUsage, onControl),
		newRoute("GET /v1/hosts/{name}/usage", "getHostUsage", "Report what one host has used, without waking it",
			func(ctx context.Context, in hostUsageInput, x *exchange) error {
				asCSV, err := in.wantsCSV(x.r)
				if err != nil {
					return err
				}
				host, err := b.HostUsage(ctx, in.Name, wire.HostUsageQuery{UsageSpan: in.span(), Incarnation: in.Incarnation, Step: in.Step})
				if err != nil {
					return err
				}
				if !asCSV {
					return writeJSON(x.w, x.route.status, host)
				}
				x.startCSV(host.Incomplete)
				return wire.NewUsageCSV(x.w).WriteHost(host)
			}).sends(mediaJSON, wire.HostUsage{}).orCSV().needs(access.ReadUsage, onControl),
	}
}

// orCSV says that the route can also answer with CSV.
func (rt route) orCSV() route {
	rt.csv = true
	return rt
}

func (x *exchange) startCSV(incomplete []string) {
	for _, note := range incomplete {
		x.w.Header().Add(wire.HeaderIncomplete, strings.Join(strings.Fields(note), " "))
	}
	x.route.media = mediaCSV + "; charset=utf-8"
	x.start()
}

// usageAnswer sends the status when the report begins.
type usageAnswer struct {
	wire.UsageWriter
	x     *exchange
	asCSV bool
	// notes counts those that were known at the beginning.
	notes int
}

func (a *usageAnswer) Begin(report wire.UsageReport) error {
	if a.asCSV {
		a.x.startCSV(report.Incomplete)
	}
	a.x.start()
	a.notes = len(report.Incomplete)
	if err := a.x.flush(); err != nil {
		return err
	}
	return a.UsageWriter.Begin(report)
}

func (a *usageAnswer) End(report wire.UsageReport) error {
	if a.asCSV && len(report.Incomplete) > a.notes {
		return fault.New(fault.DataDamaged, "CSV has no place to say that the report is incomplete: %s", strings.Join(report.Incomplete, "; "))
	}
	return a.UsageWriter.End(report)
}
