package edge

import (
	"context"
	"testing"
)

func TestALeashEndsWithItsRequestOrItsCutWheneverItIsWaitedOn(t *testing.T) {
	for _, byCut := range []bool{false, true} {
		for _, early := range []bool{false, true} {
			request, leave := context.WithCancel(t.Context())
			l := &leash{Context: request}
			derived, cancel := context.Context(l), func() {}
			if early {
				derived, cancel = context.WithCancel(l)
			}
			if l.Err() != nil {
				t.Fatal("it has ended by itself")
			}
			if byCut {
				l.end()
			} else {
				leave()
			}
			if l.Err() == nil || request.Err() != nil == byCut {
				t.Errorf("by a cut: %t; it has %v, and its request %v", byCut, l.Err(), request.Err())
			}
			<-derived.Done()
			cancel()
			leave()
		}
	}
}
