package pressure

import (
	"testing"
	"time"
)

const (
	mib    = 1 << 20
	nobody = -1
)

func orNobody(index int, found bool) int {
	if !found {
		return nobody
	}
	return index
}

func TestWhoIsTheCauseOfAShortageOfMemory(t *testing.T) {
	steady := Resident{Now: 30, First: 30, InUse: true}
	for name, c := range map[string]struct {
		Memory
		want int
	}{
		"under the limit":         {Memory{Hosts: []Resident{steady, {Now: 70, First: 5, InUse: true}}}, nobody},
		"over half, and doubled":  {Memory{AnyIdle: true, Hosts: []Resident{steady, {Now: 80, First: 40, InUse: true}}}, 1},
		"large from the start":    {Memory{Hosts: []Resident{steady, {Now: 80, First: 70, InUse: true}}}, nobody},
		"doubled, but idle":       {Memory{AnyIdle: true, Hosts: []Resident{steady, {Now: 80, First: 5}}}, nobody},
		"alone over the limit":    {Memory{AnyIdle: true, Hosts: []Resident{steady, {Now: 101, First: 101}}}, 1},
		"within its own limit":    {Memory{Hosts: []Resident{steady, {Now: 120, First: 5, Declared: 120, InUse: true}}}, nobody},
		"a lone host":             {Memory{Hosts: []Resident{{Now: 500, First: 5, InUse: true}}}, nobody},
		"a lone host, and a wake": {Memory{Waiting: true, Hosts: []Resident{{Now: 500, First: 5, InUse: true}}}, 0},
		"grown, with one idle":    {Memory{AnyIdle: true, Hosts: []Resident{steady, steady, {Now: 45, First: 5, InUse: true}}}, nobody},
		"grown most, none idle":   {Memory{Hosts: []Resident{steady, {Now: 45, First: 25, InUse: true}, {Now: 40, First: 5, InUse: true}}}, 2},
		"grown a little":          {Memory{Hosts: []Resident{steady, steady, steady, {Now: 12, First: 1, InUse: true}}}, nobody},
	} {
		c.Limit = 100
		if got := orNobody(c.Cause()); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheReserveIsTheLeastOfItsThreeBounds(t *testing.T) {
	for _, c := range []struct{ size, minFree, want int64 }{{1 << 40, 1 << 50, 512 * mib}, {800 * mib, 1 << 30, 100 * mib}, {1 << 40, 2 * mib, mib}} {
		if got := NewDisk(c.size, 0, c.minFree).Reserve; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestWhoIsTheCauseOfAShortageOfDisk(t *testing.T) {
	disk := Disk{Free: 500 * mib, Reserve: 512 * mib}
	several := make([]Growth, 10)
	for i := range several {
		several[i] = Growth{Grown: int64(100+i) * mib, Lost: 3000 * mib}
	}
	for name, c := range map[string]struct {
		hosts []Growth
		want  int
	}{
		"no host":                 {nil, nobody},
		"the one that grew most":  {[]Growth{{40 * mib, 3000 * mib}, {1000 * mib, 3000 * mib}}, 1},
		"slight growth":           {[]Growth{{20 * mib, 20 * mib}}, nobody},
		"something else fills it": {[]Growth{{100 * mib, 3000 * mib}}, nobody},
		"several fill it at once": {several, 9},
	} {
		if got := orNobody(disk.Cause(c.hosts)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}

func TestTheDiskIsWatchedMoreCloselyNearItsReserve(t *testing.T) {
	for free, want := range map[int64]time.Duration{1 << 60: time.Second, 712 * mib: 100 * time.Millisecond, 0: 10 * time.Millisecond} {
		if got := (Disk{Free: free, Reserve: 512 * mib}).Pause(); got != want {
			t.Errorf("with %d free: got %s, want %s", free, got, want)
		}
	}
}

func TestUnsavedChangesAreDroppedOnlyWithTheirHost(t *testing.T) {
	for stop, want := range map[Unsaved]Fate{{}: Retry, {Blamed: true}: SetAside, {Stopped: true}: SetAside, {Blamed: true, Deleted: true}: Drop} {
		if got := stop.Fate(); got != want {
			t.Errorf("%+v: got %s, want %s", stop, got, want)
		}
	}
}

func TestAHostThatAddedAWholeReserveOfInodesIsTheCauseThoughItsCountWasCutShort(t *testing.T) {
	inodes := NewInodes(1<<30, 100_000, 1<<30)
	if got := orNobody(inodes.Cause([]Growth{{}, {Grown: inodes.Reserve, Lost: 100 * inodes.Reserve}})); got != 1 {
		t.Errorf("got %d", got)
	}
}

func TestInodesAreShortOnlyWhereTheyAreCountedAndFew(t *testing.T) {
	for _, c := range []struct {
		total, free uint64
		want        bool
	}{{0, 0, false}, {1<<64 - 1, 1<<64 - 1, false}, {8000, 1000, false}, {8000, 999, true}, {1 << 30, 131_072, false}, {1 << 30, 131_071, true}} {
		if got := NewInodes(c.total, c.free, 1<<30).Short(); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestOnlyLastingThrottlingIsAProblem(t *testing.T) {
	start := time.Unix(1000, 0)
	seen := Throttling{Since: start}
	for _, c := range []struct {
		at, total int
		want      bool
	}{{4, 4, false}, {10, 4, false}, {20, 8, false}, {25, 13, false}, {30, 13, true}, {40, 13, false}} {
		var held bool
		seen, held = seen.Next(start.Add(time.Duration(c.at)*time.Second), time.Duration(c.total)*time.Second)
		if held != c.want {
			t.Errorf("after %d s, of which %d s throttled: got %t", c.at, c.total, held)
		}
	}
}
