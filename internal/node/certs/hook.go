package certs

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/libdns/libdns"
)

const (
	// A hook's error has the last shownOutput bytes of its output. More is kept, so that no credential is cut in two before it is redacted.
	shownOutput = 1000
	keptOutput  = 64 << 10
	// pipeTimeout is how long a hook's children may keep its output open after it has ended.
	pipeTimeout = time.Second
)

// Hook is the path of the operator's program that changes TXT records. It is
// called as lego calls one: with present or cleanup, the record's name, and its value.
type Hook string

// AppendRecords implements libdns.RecordAppender.
func (h Hook) AppendRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.each(ctx, "present", zone, records)
}

// DeleteRecords implements libdns.RecordDeleter.
func (h Hook) DeleteRecords(ctx context.Context, zone string, records []libdns.Record) ([]libdns.Record, error) {
	return records, h.each(ctx, "cleanup", zone, records)
}

func (h Hook) each(ctx context.Context, verb, zone string, records []libdns.Record) error {
	for _, record := range records {
		if err := h.run(ctx, verb, libdns.AbsoluteName(record.RR().Name, zone), record.RR().Data); err != nil {
			return err
		}
	}
	return nil
}

func (h Hook) run(ctx context.Context, verb, name, value string) error {
	var output tail
	cmd := exec.CommandContext(ctx, string(h), verb, name, value)
	// The node's own settings include its tokens, which the program has no use for.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TORPOR_") })
	cmd.Stdout = &output
	cmd.Stderr = &output
	// In a session of its own, its children can be killed with it, and the daemon collects those that it leaves.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = pipeTimeout
	err := cmd.Run()
	if err == nil || errors.Is(err, exec.ErrWaitDelay) {
		return nil
	}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = errors.New("killed after --acme-dns-timeout")
	}
	said := strings.TrimSpace(redact(string(output)))
	return fmt.Errorf("%s %s: %w; its output: %q", h, verb, err, said[max(0, len(said)-shownOutput):])
}

// tail keeps the last keptOutput bytes that are written to it.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	*t = append(*t, p...)
	*t = (*t)[max(0, len(*t)-keptOutput):]
	return len(p), nil
}
