package daemon

import (
	"math"
	"strings"
	"testing"
)

func TestTheDefaultLimitsOnConnectionsLeaveAFifthOfTheDescriptors(t *testing.T) {
	for _, descriptors := range []int{256, 1024, 4096, 20_000, 1 << 20, math.MaxInt32} {
		l, err := connectionLimits{}.within(descriptors)
		if err != nil {
			t.Fatal(err)
		}
		if left := descriptors - 2*l.edge - l.outbound - l.api; left < descriptors/5 {
			t.Errorf("%+v leaves %d of %d", l, left, descriptors)
		}
		if l.edgePerHost >= l.edge || l.outboundPerHost >= l.outbound || min(l.edgePerHost, l.outboundPerHost, l.api) < 1 {
			t.Errorf("of %d descriptors, a host gets all or nothing: %+v", descriptors, l)
		}
	}
}

func TestLimitsThatWouldLeaveTooFewDescriptorsAreRefused(t *testing.T) {
	for _, l := range []connectionLimits{{edge: 400}, {outbound: 200}, {edge: math.MaxInt}, {outbound: math.MaxInt}} {
		if _, err := l.within(1024); err == nil || !strings.Contains(err.Error(), "ulimit -n") {
			t.Errorf("%+v: %v", l, err)
		}
	}
}
