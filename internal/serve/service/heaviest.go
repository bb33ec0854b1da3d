package service

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/serve/wire"
)

const defaultTop = 20

// usageFigures are what a report can be ranked by.
var usageFigures = map[string]func(wire.Usage) float64{
	"requests":            func(u wire.Usage) float64 { return float64(u.Requests) },
	"bytes_in":            func(u wire.Usage) float64 { return float64(u.BytesIn) },
	"bytes_out":           func(u wire.Usage) float64 { return float64(u.BytesOut) },
	"awake_seconds":       func(u wire.Usage) float64 { return u.AwakeSeconds },
	"cpu_seconds":         func(u wire.Usage) float64 { return u.CPUSeconds },
	"memory_byte_seconds": func(u wire.Usage) float64 { return float64(u.MemoryByteSeconds) },
	"data_bytes":          func(u wire.Usage) float64 { return float64(u.DataBytes) },
	"stored_bytes":        func(u wire.Usage) float64 { return float64(u.StoredBytes) },
}

// ranked returns a writer that passes on only the top rows by a figure, or out itself if no figure is named.
func ranked(out wire.UsageWriter, by string, top int) (wire.UsageWriter, error) {
	figure, known := usageFigures[by]
	switch {
	case by == "" && top == 0:
		return out, nil
	case !known:
		return nil, fault.New(fault.Invalid, "by must name the figure to rank hosts by, one of: %s", strings.Join(slices.Sorted(maps.Keys(usageFigures)), ", "))
	}
	return &heaviest{out: out, figure: figure, top: cmp.Or(top, defaultTop)}, nil
}

// heaviest keeps at most top rows, however many hosts there are. Equal rows keep their order.
type heaviest struct {
	out    wire.UsageWriter
	figure func(wire.Usage) float64
	top    int
	rows   []wire.UsageRow
}

// Begin sends nothing, so a report that fails on the way still gets an error's status.
func (h *heaviest) Begin(wire.UsageReport) error { return nil }

func (h *heaviest) Row(row wire.UsageRow) error {
	value := h.figure(row.Usage)
	place := sort.Search(len(h.rows), func(i int) bool { return h.figure(h.rows[i].Usage) < value })
	if value > 0 && place < h.top {
		h.rows = slices.Insert(h.rows[:min(len(h.rows), h.top-1)], place, row)
	}
	return nil
}

func (h *heaviest) End(report wire.UsageReport) error {
	if err := h.out.Begin(report); err != nil {
		return err
	}
	for _, row := range h.rows {
		if err := h.out.Row(row); err != nil {
			return err
		}
	}
	return h.out.End(report)
}
