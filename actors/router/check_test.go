package router

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

const enrollment = 7

func newChecker(t *testing.T, timeout time.Duration, isOpen func(name string) bool) *checker {
	c := &checker{enrollment: enrollment, timeout: timeout, dial: func(context.Context) (net.Conn, error) {
		near, far := net.Pipe()
		go answerChecks(far, func(asked uint64, name string) bool { return asked == enrollment && isOpen(name) })
		return near, nil
	}}
	t.Cleanup(c.close)
	return c
}

func TestRequestsThatArriveDuringACheckShareTheNextAndEachGetsItsOwnAnswer(t *testing.T) {
	asked, release := make(chan struct{}), make(chan struct{})
	var calls atomic.Int32
	c := newChecker(t, time.Minute, func(name string) bool {
		if calls.Add(1) == 1 {
			close(asked)
			<-release
		}
		return strings.HasSuffix(name, "0")
	})
	name := func(i int) string { return fmt.Sprintf("%0253d", i) }
	first, _ := c.join(name(0))
	<-asked
	second, _ := c.join(name(0))
	if second == first {
		t.Fatal("a request shares a check that was sent before it arrived")
	}
	for i := range maxChecked {
		if shared, place := c.join(name(i)); shared != second || place != i {
			t.Fatalf("host %d has place %d, or another check", i, place)
		}
	}
	if c.isOpen(name(maxChecked)) {
		t.Error("a host that did not fit in the check is open")
	}
	close(release)
	<-second.done
	if want := strings.Repeat("1000000000", maxChecked/10); string(second.answer) != want {
		t.Errorf("the answer is %q", second.answer)
	}
	if !c.isOpen(name(10)) || c.isOpen(name(11)) {
		t.Error("single checks got the wrong answers")
	}
}

func TestANodeThatFreezesIsNotOpenAndItsLateAnswerIsNotUsed(t *testing.T) {
	thawed := make(chan struct{})
	thaw := sync.OnceFunc(func() { close(thawed) })
	defer thaw()
	c := newChecker(t, 20*time.Millisecond, func(name string) bool {
		<-thawed
		return name == "open"
	})
	if c.isOpen("open") {
		t.Error("a frozen node's host is open")
	}
	thaw()
	c.pausedUntil = time.Time{}
	if c.isOpen("asleep") {
		t.Error("the late answer was taken for that of the next check")
	}
}

func TestANodeThatServesNoChecksIsNotDialedForEachRequest(t *testing.T) {
	dials := 0
	c := &checker{timeout: time.Minute, dial: func(context.Context) (net.Conn, error) {
		dials++
		return nil, errors.New("not served")
	}}
	if c.isOpen("a") || c.isOpen("b") || dials != 1 {
		t.Errorf("a host is open, or the node was dialed %d times", dials)
	}
}
