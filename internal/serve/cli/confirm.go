package cli

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
)

func (c *console) confirm(ctx context.Context, question string) bool {
	return Confirm(ctx, c.stdin, c.stderr, question)
}

// Confirm asks a question on out. It is true only for a clear yes, and false as soon as ctx ends.
func Confirm(ctx context.Context, in io.Reader, out io.Writer, question string) bool {
	if _, err := fmt.Fprintf(out, "%s [y/N] ", visible(question, "")); err != nil {
		return false
	}
	// A read cannot be cancelled, and an interrupt must not wait for it.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(in).ReadString('\n') // a failed read counts as no
		answers <- strings.ToLower(trim(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
