package api

import (
	"context"
	"net/http"
	"time"
)

// finalWriteTimeout is how long a call may still write, to report its error, after its context has ended.
const finalWriteTimeout = 5 * time.Second

// whenDone runs unblock if ctx ends before release is called, and never
// after. A context alone does not end a read or write of a stalled connection.
func whenDone(ctx context.Context, unblock func()) (release func()) {
	ran := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(ran)
		unblock()
	})
	return func() {
		if !stop() {
			<-ran
		}
	}
}

func (x *exchange) stopReading() {
	_ = http.NewResponseController(x.w).SetReadDeadline(time.Now()) // it fails only on a closed connection
}

func (x *exchange) stopWriting() {
	_ = http.NewResponseController(x.w).SetWriteDeadline(time.Now().Add(finalWriteTimeout)) // it fails only on a closed connection
}
