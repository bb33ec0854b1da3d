package edge

import (
	"bytes"
	"io"
	"math/rand/v2"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/gobwas/ws"

	"torpor/internal/network/admission"
)

// withDozer gives test a dozer on a fake clock. Its queue opens again when a request waits.
func withDozer(t *testing.T, test func(d *dozer, queue *admission.Queue, sent *bytes.Buffer)) {
	synctest.Test(t, func(t *testing.T) {
		var queue *admission.Queue
		target := admission.Target{StreamsDoze: true}
		queue = admission.NewLimiter(admission.Limits{}).NewQueue(func() { queue.Open(target) })
		queue.Open(target)
		ticket, _ := queue.TryEnter(false)
		sent := new(bytes.Buffer)
		d := newDozer(t.Context(), ticket, []byte("beat"), sent.Write)
		defer d.stop()
		test(d, queue, sent)
	})
}

func pauses(queue *admission.Queue) bool {
	time.Sleep(2 * messageLinger)
	_, held := queue.HoldIfIdle(0)
	return held
}

func TestFramesPassUnchangedHoweverTheyAreCut(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var stream []byte
	for range 200 {
		op := []ws.OpCode{ws.OpText, ws.OpContinuation, ws.OpPing, ws.OpPong}[rng.IntN(4)]
		payload := make([]byte, []int{0, 5, 125, 126, 70_000}[rng.IntN(5)])
		stream = append(stream, ws.MustCompileFrame(ws.MaskFrame(ws.NewFrame(op, rng.IntN(2) == 0, payload)))...)
	}
	for _, cut := range []func(io.Reader) io.Reader{iotest.HalfReader, iotest.DataErrReader} {
		withDozer(t, func(d *dozer, _ *admission.Queue, _ *bytes.Buffer) {
			got, err := io.ReadAll(d.frames(cut(bytes.NewReader(stream)), true))
			if err != nil || !bytes.Equal(got, stream) {
				t.Errorf("%d bytes became %d others: %v", len(stream), len(got), err)
			}
		})
	}
}

func TestOnlyMessagesThawAndHeartbeatsNeverSplitALine(t *testing.T) {
	withDozer(t, func(d *dozer, queue *admission.Queue, sent *bytes.Buffer) {
		e := &events{dozer: d}
		for _, step := range []struct {
			text          string
			thaws, beaten bool
		}{{": ping\r\n\r\n", false, true}, {"data: a", true, false}, {": b\n\n", true, true}, {":half", false, false}} {
			if !pauses(queue) {
				t.Fatalf("the host is active before %q", step.text)
			}
			say(e, step.text)
			synctest.Wait()
			thawed := !d.ticket.Paused()
			pauses(queue)
			time.Sleep(keepAliveEvery)
			d.mu.Lock()
			beaten := bytes.HasSuffix(sent.Bytes(), []byte("beat"))
			d.mu.Unlock()
			if thawed != step.thaws || beaten != step.beaten {
				t.Errorf("after %q: thawed %t, heartbeat %t", step.text, thawed, beaten)
			}
		}
	})
}
