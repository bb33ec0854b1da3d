package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"torpor/internal/core/fault"
	"torpor/internal/core/text"
	"torpor/internal/serve/wire"
)

const (
	maxEnvInput = 1 << 20
	// maxTyped is the length at which a terminal's line editor starts to drop input.
	maxTyped = 4096
)

// variables gathers what "env set" was given. If a key is repeated, the last value wins.
func (c *console) variables(ctx context.Context, file string, args []string, secret bool) (set []wire.Variable, err error) {
	var given []wire.Variable
	if file != "" {
		given, err = c.readEnvFile(ctx, file)
		if err != nil {
			return nil, err
		}
	}
	for _, arg := range args {
		key, value, ok := strings.Cut(arg, "=")
		if !ok {
			value, err = c.readSecret(ctx, key)
			if err != nil {
				return nil, err
			}
		}
		given = append(given, wire.Variable{Name: key, Value: value})
	}
	seen := map[string]bool{}
	for _, v := range slices.Backward(given) {
		// JSON would silently alter invalid UTF-8, and an environment cannot contain a NUL.
		if !utf8.ValidString(v.Value) || strings.ContainsRune(v.Value, 0) {
			return nil, fault.New(fault.Invalid, "the value of %s is not UTF-8 text; encode it, for example in base64", v.Name)
		}
		if !seen[v.Name] {
			seen[v.Name], v.Secret = true, secret
			set = append(set, v)
		}
	}
	if len(set) == 0 {
		return nil, fault.New(fault.Invalid, "%s has no variables", file)
	}
	slices.Reverse(set)
	return set, nil
}

func (c *console) readEnvFile(ctx context.Context, file string) ([]wire.Variable, error) {
	source := c.stdin
	if file == "-" {
		file = "standard input"
	} else {
		f, err := os.Open(file)
		if err != nil {
			return nil, fault.New(fault.Invalid, "%w", err)
		}
		defer func() { _ = f.Close() }()
		source = f
	}
	content, err := readText(ctx, file, source)
	if err != nil {
		return nil, err
	}
	return parseDotenv(file, content)
}

func readText(ctx context.Context, name string, r io.Reader) (string, error) {
	content, err := io.ReadAll(cancellable(ctx, io.LimitReader(r, maxEnvInput+1)))
	switch {
	case ctx.Err() != nil:
		return "", fault.New(fault.Cancelled, "interrupted; nothing was set")
	case err != nil:
		return "", fault.New(fault.Invalid, "read %s: %w", name, err)
	case len(content) > maxEnvInput:
		return "", fault.New(fault.TooLarge, "%s is over the limit of %s", name, size(maxEnvInput))
	}
	return text.Decode(content), nil
}

// readSecret takes a line from a terminal, and otherwise all input but its last line break.
func (c *console) readSecret(ctx context.Context, key string) (value string, err error) {
	if tty, ok := c.stdin.(*os.File); ok && c.canAsk {
		value, err = c.askSecret(ctx, tty, key)
	} else {
		value, err = readText(ctx, "standard input", c.stdin)
		if line, ok := strings.CutSuffix(value, "\n"); ok {
			value = strings.TrimSuffix(line, "\r")
		}
	}
	// A command that failed earlier in a pipeline must not blank a secret.
	if err == nil && value == "" {
		err = fault.New(fault.Invalid, "standard input gave no value; to set an empty one, write KEY=")
	}
	return value, err
}

func (c *console) askSecret(ctx context.Context, tty *os.File, key string) (string, error) {
	// Echo is off before the prompt shows, and is back however the read ends.
	before, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return "", err
	}
	defer func() { _ = term.Restore(int(tty.Fd()), before) }() // it fails only if the terminal has gone
	value, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{cancellable(ctx, tty), c.stderr}, "").ReadPassword("Value of " + key + ": ")
	switch {
	case err != nil && !errors.Is(err, term.ErrPasteIndicator):
		c.notef("")
		return "", fault.New(fault.Cancelled, "interrupted; nothing was set")
	case utf8.RuneCountInString(value) >= maxTyped:
		return "", fault.New(fault.TooLarge, "the value is too long to type; pipe it to standard input")
	}
	return value, nil
}
