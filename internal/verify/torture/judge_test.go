package torture

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"
)

// row is one write in a ledger: its place, what was written, and by which process.
type row struct {
	number      int
	value, life string
}

// operation appends a row, or with nothing to write reads the last one.
type operation struct {
	write          string
	sent, answered time.Duration
	// known is false if no answer came, or an error: a write may then take effect at any later time.
	known bool
	row   row
}

var ledger = porcupine.Model{
	Init: func() any { return row{} },
	Step: func(state, input, output any) (bool, any) {
		last, write, got := state.(row), input.(string), output.(row)
		if write == "" {
			return got == last, last
		}
		return got.number == last.number+1 && got.value == write, got
	},
}

// judge checks a host's history against the rows that it ended with.
func judge(history []operation, final []row) error {
	kept, over := map[string]row{}, map[string]bool{}
	for i, r := range final {
		if _, twice := kept[r.value]; twice {
			return fmt.Errorf("applied twice: %s", r.value)
		}
		if i > 0 && r.life != final[i-1].life {
			over[final[i-1].life] = true
		}
		kept[r.value] = r
		if over[r.life] {
			return fmt.Errorf("two writers: process %s wrote row %d after another had taken over", r.life, r.number)
		}
	}
	var operations []porcupine.Operation
	told, accounted := map[int]row{}, 0
	for _, op := range history {
		if other, seen := told[op.row.number]; op.known && seen && other != op.row {
			return fmt.Errorf("two writers: clients were shown both %+v and %+v", other, op.row)
		} else if op.known {
			told[op.row.number] = op.row
		}
		// The final rows tell which unknown writes took effect. One that did not, and was read, fails the check below.
		stored, applied := kept[op.write]
		switch {
		case op.known && op.write != "" && stored != op.row:
			return fmt.Errorf("lost write: %+v was acknowledged at %s", op.row, op.answered)
		case op.known:
			operations = append(operations, porcupine.Operation{Input: op.write, Call: int64(op.sent), Output: op.row, Return: int64(op.answered)})
		case applied:
			operations = append(operations, porcupine.Operation{Input: op.write, Call: int64(op.sent), Output: stored, Return: math.MaxInt64})
		}
		if applied {
			accounted++
		}
	}
	if accounted != len(final) {
		return fmt.Errorf("never sent: %d rows", len(final)-accounted)
	}
	switch porcupine.CheckOperationsTimeout(ledger, operations, 5*time.Minute) {
	case porcupine.Ok:
		return nil
	case porcupine.Illegal:
		return errors.New("not linearizable")
	default:
		return errors.New("the check for linearizability ran out of time")
	}
}

func TestTheJudgeTellsGoodHistoriesFromBad(t *testing.T) {
	a, b, c := row{1, "a", "old"}, row{2, "b", "new"}, row{3, "c", "new"}
	wrote := func(at time.Duration, r row) operation {
		return operation{write: r.value, sent: at, answered: at + 1, known: true, row: r}
	}
	read := func(at time.Duration, r row) operation {
		return operation{sent: at, answered: at + 1, known: true, row: r}
	}
	unknown := operation{write: "b", sent: 2, answered: 3}
	revenant := row{3, "c", "old"}
	for _, test := range []struct {
		want    string
		history []operation
		final   []row
	}{
		{"<nil>", []operation{wrote(0, a), unknown, read(4, a), read(6, b), wrote(8, c)}, []row{a, b, c}},
		{"<nil>", []operation{wrote(0, a), unknown, read(4, a)}, []row{a}},
		{"lost write", []operation{wrote(0, a), wrote(2, b)}, []row{a}},
		{"not linearizable", []operation{wrote(0, a), wrote(2, b), read(4, a)}, []row{a, b}},
		{"not linearizable", []operation{wrote(0, a), unknown, read(4, b)}, []row{a}},
		{"two writers", []operation{wrote(0, a), wrote(2, b), wrote(4, revenant)}, []row{a, b, revenant}},
		{"two writers", []operation{wrote(0, a), wrote(2, b), wrote(4, row{2, "c", "old"})}, []row{a, b}},
		{"applied twice", []operation{wrote(0, a), unknown}, []row{a, b, {3, "b", "new"}}},
		{"never sent", []operation{wrote(0, a)}, []row{a, b}},
	} {
		if got := fmt.Sprint(judge(test.history, test.final)); !strings.HasPrefix(got, test.want) {
			t.Errorf("%+v: got %s, want %s", test.history, got, test.want)
		}
	}
}
