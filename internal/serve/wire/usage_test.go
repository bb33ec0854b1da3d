package wire

import (
	"encoding/csv"
	"strings"
	"testing"
)

func TestACellThatASpreadsheetWouldRunStaysText(t *testing.T) {
	for text, want := range map[string]string{
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@x": "'@x", "\tx": "'\tx", "\rx": "'\rx", `a,"=b"`: `a,"=b"`,
	} {
		var out strings.Builder
		row := UsageRow{Name: text, App: text, Account: text, Labels: map[string]string{text: "=2;=3&plan=free", "z": "1"}}
		if err := NewUsageCSV(&out).WriteHost(HostUsage{UsageRow: row}); err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(out.String())).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		cells, labels := rows[1], want+"==2%3B=3%26plan=free&z=1"
		if cells[0] != want || cells[2] != want || cells[3] != want || cells[4] != labels {
			t.Errorf("%q gives %q", text, cells)
		}
	}
}
