package edge

import (
	"context"
	"testing"
)

func TestALazyContextEndsWithItsRequestOrItsCutWheneverItIsWaitedOn(t *testing.T) {
	for _, byCut := range []bool{false, true} {
		for _, early := range []bool{false, true} {
			request, leave := context.WithCancel(t.Context())
			l := &lazyContext{Context: request}
			derived, cancel := context.Context(l), func() {}
			if early {
				derived, cancel = context.WithCancel(l)
			}
			if l.Err() != nil {
				t.Fatal("the context has ended by itself")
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
