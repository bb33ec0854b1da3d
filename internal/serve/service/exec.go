package service

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"regexp"

	"torpor/internal/core/fault"
	"torpor/internal/node/wake"
	"torpor/internal/serve/wire"
)

const (
	defaultTerm = "xterm"
	// maxInputLine bounds one line of a terminal's input.
	maxInputLine = 64 << 10
)

var termName = regexp.MustCompile(`^[!-~]{1,128}$`)

// Exec implements api.Backend.
func (s *Service) Exec(ctx context.Context, name string, req wire.Exec, stdin io.Reader, stdout, stderr io.Writer) (wire.Exit, error) {
	c, err := s.find(ctx, name)
	if err != nil {
		return wire.Exit{}, err
	}
	if len(req.Command) == 0 || req.Command[0] == "" {
		return wire.Exit{}, fault.New(fault.Invalid, "there is no command to run")
	}
	ctx, refuse := context.WithCancelCause(ctx)
	defer refuse(nil)
	streams := wake.Streams{Stdin: stdin, Stdout: stdout, Stderr: stderr}
	if req.Terminal != nil {
		streams.Terminal, err = terminalOf(*req.Terminal, stdin, refuse)
		if err != nil {
			return wire.Exit{}, err
		}
	}
	code, err := s.Local.Exec(ctx, c, req.Command, streams)
	if cause := context.Cause(ctx); fault.CodeOf(cause) == fault.Invalid {
		err = cause
	}
	return wire.Exit{Code: code}, err
}

// terminalOf returns a terminal that reads input, and calls refuse at a line that is not valid.
func terminalOf(asked wire.Terminal, input io.Reader, refuse func(error)) (*wake.Terminal, error) {
	name := cmp.Or(asked.Term, defaultTerm)
	if !termName.MatchString(name) {
		return nil, fault.New(fault.Invalid, "%.80q is not the name of a kind of terminal, such as xterm-256color; check TERM", name)
	}
	feed := func(keys io.Writer, resize func(rows, columns uint16) error) {
		if err := feedTerminal(input, keys, resize); err != nil {
			refuse(fault.New(fault.Invalid, `with a terminal, each line of input is {"stdin": BASE64} or {"size": {"rows": N, "columns": N}}, in at most %d KiB: %s`,
				maxInputLine>>10, fault.Excerpt(err.Error())))
		}
	}
	return &wake.Terminal{Name: name, Rows: asked.Size.Rows, Columns: asked.Size.Columns, Feed: feed}, nil
}

// feedTerminal returns an error only for a line that is not valid.
func feedTerminal(input io.Reader, keys io.Writer, resize func(rows, columns uint16) error) error {
	lines := bufio.NewScanner(input)
	lines.Buffer(nil, maxInputLine)
	// The error is set beside a last line that was cut off.
	for lines.Scan() && lines.Err() == nil {
		if len(bytes.TrimSpace(lines.Bytes())) == 0 {
			continue
		}
		var line wire.TerminalInput
		decoder := json.NewDecoder(bytes.NewReader(lines.Bytes()))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&line); err != nil {
			return err
		}
		if len(bytes.TrimSpace(lines.Bytes()[decoder.InputOffset():])) > 0 {
			return errors.New("a line has more after its object")
		}
		// Both fail only once the command has ended.
		if line.Size != nil {
			_ = resize(line.Size.Rows, line.Size.Columns)
		}
		_, _ = keys.Write(line.Stdin)
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return errors.New("a line is too long")
	}
	return nil
}
