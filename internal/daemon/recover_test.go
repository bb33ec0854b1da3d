package daemon

import (
	"context"
	"io"
	"testing"

	"github.com/creack/pty"
	"github.com/spf13/cobra"

	"torpor/internal/core/fault"
)

func TestAnInterruptAtTheQuestionEndsARecovery(t *testing.T) {
	person, program, err := pty.Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _, _ = person.Close(), program.Close() })

	interrupted, interrupt := context.WithCancel(t.Context())
	interrupt()
	cmd := &cobra.Command{}
	cmd.SetContext(interrupted)
	cmd.SetIn(program)
	cmd.SetErr(io.Discard)
	if err := (recoverOptions{}).confirm(cmd); fault.CodeOf(err) != fault.Cancelled {
		t.Errorf("got %v, want the code %s", err, fault.Cancelled)
	}
}
