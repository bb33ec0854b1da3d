package service

import (
	"cmp"
	"context"
	"strings"
	"time"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/names"
	"torpor/internal/core/usage"
	"torpor/internal/serve/wire"
)

// Usage implements api.Backend.
func (s *Service) Usage(ctx context.Context, query wire.UsageQuery, out wire.UsageWriter) error {
	span, err := usage.ParseSpan(query.Month, query.From, query.To, usage.At(time.Now()))
	if err != nil {
		return err
	}
	filter, err := s.usageFilter(ctx, query)
	if err != nil {
		return err
	}
	out, err = ranked(out, query.By, query.Top)
	if err != nil {
		return err
	}
	report, err := s.Meter.Report(ctx, span, "")
	if err != nil {
		return err
	}
	frame := wire.UsageReport{From: span.From.Time(), To: span.To.Time(), Incomplete: report.Incomplete()}
	if err := refuseIncomplete(query.UsageSpan, frame.Incomplete); err != nil {
		return err
	}
	if err := out.Begin(frame); err != nil {
		return err
	}
	for r, err := range report.Records(ctx) {
		if err == nil && r.LivedIn(span) && filter.takes(r, span) {
			err = out.Row(usageRow(r, span))
		}
		if err != nil {
			return err
		}
	}
	frame.Incomplete = report.Incomplete()
	if err := refuseIncomplete(query.UsageSpan, frame.Incomplete); err != nil {
		return err
	}
	return out.End(frame)
}

// HostUsage implements api.Backend.
func (s *Service) HostUsage(ctx context.Context, spelling string, query wire.HostUsageQuery) (view wire.HostUsage, err error) {
	now := usage.At(time.Now())
	span, err := usage.ParseSpan(query.Month, query.From, query.To, now)
	if err != nil {
		return view, err
	}
	step, known := map[string]usage.Instant{"": 0, wire.StepHour: usage.OneHour, wire.StepDay: usage.OneDay}[query.Step]
	if !known {
		return view, fault.New(fault.Invalid, "step must be hour or day, not %.40q", query.Step)
	}
	r, incomplete, err := s.findUsage(ctx, spelling, query.Incarnation, span)
	if err := cmp.Or(err, refuseIncomplete(query.UsageSpan, incomplete)); err != nil {
		return view, err
	}
	view = wire.HostUsage{From: span.From.Time(), To: span.To.Time(), UsageRow: usageRow(r, span), Incomplete: incomplete}
	if step > 0 {
		for _, part := range span.Steps(step, now) {
			view.Steps = append(view.Steps, wire.UsageStep{From: part.From.Time(), To: part.To.Time(), Usage: usageView(r.Total(part))})
		}
	}
	return view, nil
}

// findUsage returns the record of one life of a hostname. With no incarnation that is the
// host that exists, or else the last one that lived in the span. Only lives that the token reaches count.
func (s *Service) findUsage(ctx context.Context, spelling, incarnation string, span usage.Span) (found usage.Record, incomplete []string, err error) {
	name, err := names.Host(spelling)
	if err != nil {
		return found, nil, err
	}
	filter, err := s.usageFilter(ctx, wire.UsageQuery{})
	if err != nil {
		return found, nil, err
	}
	var present string
	if c, err := s.resolve(ctx, name); err == nil && (incarnation == "" || incarnation == c.Incarnation) {
		name, present, incarnation = c.Name, c.Incarnation, c.Incarnation
	}
	report, err := s.Meter.Report(ctx, span, name)
	if err != nil {
		return found, nil, err
	}
	for r, err := range report.Records(ctx) {
		if err != nil {
			return found, nil, err
		}
		wanted := r.Incarnation == present || allows(incarnation, r.Incarnation) && r.LivedIn(span) && filter.takes(r, span)
		if wanted && r.Created >= found.Created {
			found = r
		}
	}
	incomplete = report.Incomplete()
	if found.Name != "" {
		return found, incomplete, nil
	}
	lacking := strings.Join(append([]string{""}, incomplete...), "\n")
	return found, nil, fault.New(fault.NotFound, "there is no host %s, and no usage of a deleted one in that span; see: torpor usage%s", name, lacking)
}

func refuseIncomplete(span wire.UsageSpan, notes []string) error {
	if span.Strict && len(notes) > 0 {
		return fault.New(fault.Unavailable, "the report is incomplete:\n%s", strings.Join(notes, "\n"))
	}
	return nil
}

// usageFilter picks the hosts of a report. An app or an account that it names need not exist any more.
type usageFilter struct {
	app, account string
	// since is when the account was created. An older host belonged to an earlier
	// account of that name, unless it was adopted into this one.
	since  usage.Instant
	labels claim.Selector
}

func (s *Service) usageFilter(ctx context.Context, query wire.UsageQuery) (f usageFilter, err error) {
	grant := grantOf(ctx)
	f = usageFilter{account: cmp.Or(query.Account, grant.Account), labels: query.Labels}
	if query.App != "" {
		f.app, err = appName(ctx, query.App)
	}
	if query.Account != "" {
		err = cmp.Or(err, names.Label("account", query.Account))
	}
	if grant.Account != "" && f.account != grant.Account {
		err = cmp.Or(err, grant.Outside())
	}
	if account, found := s.Cluster.State().Account(f.account); found {
		f.since = usage.At(account.CreatedAt)
	}
	return f, cmp.Or(err, f.labels.Check())
}

func (f usageFilter) takes(r usage.Record, span usage.Span) bool {
	owned := allows(f.account, names.AccountOf(r.App)) && max(r.Created, r.AccountCreated) >= f.since
	return owned && allows(f.app, r.App) && f.labels.Matches(r.LabelsBefore(span.To))
}

func usageRow(r usage.Record, span usage.Span) wire.UsageRow {
	return wire.UsageRow{
		Name: r.Name, Incarnation: r.Incarnation, App: names.ShortApp(r.App), Account: names.AccountOf(r.App), Labels: r.LabelsBefore(span.To).Map(),
		CreatedAt: timeIfKnown(r.Created), DeletedAt: timeIfKnown(r.DeletedAt(span.To)), Usage: usageView(r.Total(span)),
	}
}

func timeIfKnown(at usage.Instant) time.Time {
	if at == 0 {
		return time.Time{}
	}
	return at.Time()
}

func usageView(total usage.Total) wire.Usage {
	return wire.Usage{
		Requests: total.Requests, BytesIn: total.BytesIn, BytesOut: total.BytesOut,
		AwakeSeconds: float64(total.AwakeMillis) / 1e3, CPUSeconds: float64(total.CPUMicros) / 1e6, MemoryByteSeconds: total.MemoryByteSeconds,
		DataBytes: total.DataBytes, StoredBytes: total.StoredBytes,
	}
}
