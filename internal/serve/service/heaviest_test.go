package service

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"torpor/internal/serve/wire"
)

func TestARankedReportHasOnlyTheHeaviestByEachFigure(t *testing.T) {
	for field := range reflect.TypeFor[wire.Usage]().Fields() {
		by := field.Tag.Get("json")
		for top, want := range map[int]string{1: "[h3]", 3: "[h3 h1 h4]", 0: "[h3 h1 h4 h5 h0]"} {
			var body bytes.Buffer
			out, err := ranked(wire.NewUsageJSON(&body), by, top)
			if err != nil {
				t.Fatal(err)
			}
			report := wire.UsageReport{From: second(0), To: second(3600)}
			err = out.Begin(report)
			for i, value := range []int{1, 5, 0, 9, 5, 2} {
				var row wire.UsageRow
				err = errors.Join(err, json.Unmarshal(fmt.Appendf(nil, `{"name": "h%d", %q: %d}`, i, by, value), &row))
				err = errors.Join(err, out.Row(row))
			}
			err = errors.Join(err, out.End(report))
			err = errors.Join(err, json.Unmarshal(body.Bytes(), &report))
			var got []string
			for _, row := range report.Hosts {
				got = append(got, row.Name)
			}
			if err != nil || fmt.Sprint(got) != want {
				t.Errorf("the top %d by %s are %s (%v), want %s", top, by, got, err, want)
			}
		}
	}
	for _, by := range []string{"", "weight"} {
		if _, err := ranked(nil, by, 5); err == nil {
			t.Errorf("a top 5 by %q is accepted", by)
		}
	}
}
