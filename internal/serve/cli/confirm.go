package cli

import (
	"bufio"
	"context"
	"fmt"
	"strings"
)

// confirm is true only for a clear yes.
func (c *console) confirm(ctx context.Context, question string) bool {
	if _, err := fmt.Fprintf(c.stderr, "%s [y/N] ", visible(question, "")); err != nil {
		return false
	}
	// A read cannot be cancelled, and an interrupt must not wait for it.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(c.stdin).ReadString('\n') // a failed read counts as no
		answers <- strings.ToLower(trim(line))
	}()
	select {
	case answer := <-answers:
		return answer == "y" || answer == "yes"
	case <-ctx.Done():
		return false
	}
}
