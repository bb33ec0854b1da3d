package client

import (
	"context"
	"encoding/json"
	"net/http"
	"net/url"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

func spanQuery(span wire.UsageSpan) url.Values {
	query := url.Values{}
	setText(query, "month", span.Month)
	setText(query, "from", span.From)
	setText(query, "to", span.To)
	setFlag(query, "strict", span.Strict)
	return query
}

// HostUsage reports what one host has used.
func (c *Client) HostUsage(ctx context.Context, name string, q wire.HostUsageQuery) (wire.HostUsage, error) {
	ctx, cancel := context.WithTimeout(ctx, wire.DefaultTimeout)
	defer cancel()
	query := spanQuery(q.UsageSpan)
	setText(query, "incarnation", q.Incarnation)
	setText(query, "step", q.Step)
	return exchange[wire.HostUsage](ctx, c, request{method: http.MethodGet, path: hostPath(name) + "/usage", query: query})
}

// Usage gives out the report on many hosts as it arrives, and returns the report without them. It calls End only if all has arrived.
func (c *Client) Usage(ctx context.Context, q wire.UsageQuery, out wire.UsageWriter) (wire.UsageReport, error) {
	query := spanQuery(q.UsageSpan)
	setText(query, "app", q.App)
	setText(query, "account", q.Account)
	query["label"] = q.Labels
	resp, err := c.send(ctx, request{method: http.MethodGet, path: "/v1/usage", query: query})
	if err != nil {
		return wire.UsageReport{}, err
	}
	defer func() { _ = resp.Body.Close() }()
	r := usageReader{decoder: json.NewDecoder(resp.Body), out: out}
	if err := r.read(); err != nil {
		return r.report, err
	}
	return r.report, out.End(r.report)
}

// usageReader decodes a wire.UsageReport one host at a time.
type usageReader struct {
	decoder *json.Decoder
	out     wire.UsageWriter
	report  wire.UsageReport
}

func (r *usageReader) read() error {
	return r.each(func() error {
		key, err := r.decoder.Token()
		if err != nil {
			return cutShort(err)
		}
		switch key {
		case "from":
			return cutShort(r.decoder.Decode(&r.report.From))
		case "to":
			return cutShort(r.decoder.Decode(&r.report.To))
		case "incomplete":
			return cutShort(r.decoder.Decode(&r.report.Incomplete))
		case "hosts":
			return r.readHosts()
		}
		return cutShort(r.decoder.Decode(new(json.RawMessage)))
	})
}

func (r *usageReader) readHosts() error {
	if err := r.out.Begin(r.report); err != nil {
		return err
	}
	return r.each(func() error {
		var row wire.UsageRow
		if err := r.decoder.Decode(&row); err != nil {
			return cutShort(err)
		}
		return r.out.Row(row)
	})
}

// each reads the brackets of an object or a list, and calls readItem for each of its items.
func (r *usageReader) each(readItem func() error) error {
	if _, err := r.decoder.Token(); err != nil {
		return cutShort(err)
	}
	for r.decoder.More() {
		if err := readItem(); err != nil {
			return err
		}
	}
	_, err := r.decoder.Token()
	return cutShort(err)
}

func cutShort(err error) error {
	if err != nil {
		return fault.New(fault.Unavailable, "the report was cut short: %w\nif the node cut it, its log says why; try again", err)
	}
	return nil
}
