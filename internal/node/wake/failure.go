package wake

import (
	"errors"
	"fmt"
	"strings"

	"torpor/internal/core/fault"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/names"
	"torpor/internal/core/timeline"
)

func failure(reason lifecycle.Reason, format string, args ...any) error {
	return lifecycle.Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// explain turns err into a failure for the operator. An error that names no reason is the node's fault.
func (r *Run) explain(err error) lifecycle.Failure {
	f, ok := errors.AsType[lifecycle.Failure](r.orAborted(err))
	if !ok {
		f = lifecycle.Failure{Reason: lifecycle.NodeError, Message: fmt.Sprintf("the node could not wake %s: %v", r.name, err)}
		if code := fault.CodeOf(err); code == fault.NotSaved || code == fault.DataDamaged || code == fault.StoreUnavailable || code == fault.NoQuorum {
			f.Reason = lifecycle.Reason(code)
		}
	}
	f.Message = names.ShortApp(r.config.Name) + ": " + f.Message
	return f
}

// noteFailure counts and logs a failure, and returns it. The app's output stays
// out of the node's log, since it may contain secrets.
func (r *Run) noteFailure(failure lifecycle.Failure) lifecycle.Failure {
	r.services.Failures.WithLabelValues(string(failure.Reason)).Inc()
	r.log.Warn("host failed", "host", r.name, "reason", failure.Reason)
	r.recordFailure(failure)
	return failure
}

func (r *Run) recordFailure(failure lifecycle.Failure) {
	event := timeline.Event{Kind: timeline.Failure, Text: failure.Message, Build: r.spec.Start.ID()}
	// A full node is no failure of the host, and must not hide its last one.
	if failure.Reason != lifecycle.TooManyAwake {
		event.Reason = failure.Reason
	}
	r.Timeline.Record(event)
}

// died describes the exit of c.
func (r *Run) died(c *child, reason lifecycle.Reason, when, advice string) error {
	c.output.Close()
	r.data.BlameIfFiller(r.alive)
	if r.tree.OutOfMemory() {
		reason, advice = lifecycle.OutOfMemory, "it went over [limits] memory"
		if r.config.Limits.Memory == 0 {
			advice = "the node ran out of memory, and the kernel chose it"
		}
	}
	return c.failure(reason, strings.TrimSpace(fmt.Sprintf("exited with %s %s", c.Exit(), when)), advice)
}

func (c *child) failure(reason lifecycle.Reason, what, advice string) error {
	subject := c.role
	if c.role == "init" || c.role == "migrate" {
		subject += " hook"
	}
	lines := []string{fmt.Sprintf("the %s %s", subject, what)}
	if advice != "" {
		lines = append(lines, advice)
	}
	switch last := c.output.Last(); len(last) {
	case 0:
		lines = append(lines, "it printed nothing")
	case 1:
		lines = append(lines, fault.LastOutput+" "+last[0])
	default:
		lines = append(lines, fault.LastOutput+"\n    "+strings.Join(last, "\n    "))
	}
	return lifecycle.Failure{Reason: reason, Message: strings.Join(lines, "\n  ")}
}
