package service

import (
	"strconv"
	"testing"

	"torpor/internal/core/state"
)

func TestAFullBufferKeepsTheNewestCalls(t *testing.T) {
	var buffer trail
	for i := range state.AuditKept {
		buffer.pending = append(buffer.pending, state.AuditEntry{Key: strconv.Itoa(i)})
	}
	buffer.add(state.AuditEntry{Key: "newest"})
	buffer.add(state.AuditEntry{Key: "newest", Result: "ok"})
	all := buffer.all()
	if last := all[len(all)-1]; len(all) != state.AuditKept || all[0].Key != "1" || last.Key != "newest" || last.Result != "ok" {
		t.Errorf("it has %d entries, from %+v to %+v", len(all), all[0], last)
	}
}

func TestAResultThatComesDuringACommitStaysPending(t *testing.T) {
	var buffer trail
	buffer.add(state.AuditEntry{Key: "ends"})
	buffer.add(state.AuditEntry{Key: "runs"})
	committed := buffer.all()
	buffer.add(state.AuditEntry{Key: "ends", Result: "ok"})
	buffer.drop(committed)
	if left := buffer.all(); len(left) != 1 || left[0].Result != "ok" {
		t.Errorf("what is left is %+v", left)
	}
}
