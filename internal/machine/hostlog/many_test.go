package hostlog

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// fleet is some hosts' logs on one feed.
type fleet struct {
	Feed
	t    *testing.T
	logs []*Log
}

func newFleet(t *testing.T, hosts int, maxBytes int64) *fleet {
	f, root := &fleet{t: t}, t.TempDir()
	for i := range hosts {
		name := fmt.Sprint("h", i)
		origin := Origin{Host: name, Dir: filepath.Join(root, name)}
		must(t, os.Mkdir(origin.Dir, 0o700))
		f.logs = append(f.logs, f.Log(origin, maxBytes))
	}
	return f
}

// selection leaves out the host "other".
func (f *fleet) selection() Selection {
	var origins []Origin
	for _, l := range f.logs {
		origins = append(origins, l.origin)
	}
	return Selection{Kept: slices.Values(origins), Includes: func(o Origin) bool { return o.Host != "other" }}
}

var errEnough = errors.New("enough")

// read returns the lines up to one with the text "end". It calls between after each batch.
func (f *fleet) read(q Query, between func(Batch)) (lines []HostLine) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	err := f.Read(ctx, f.selection(), q, func(batch Batch) error {
		for _, line := range batch.Lines {
			if line.Text == "end" {
				return errEnough
			}
			lines = append(lines, line)
		}
		if between != nil {
			between(batch)
		}
		return nil
	})
	if !errors.Is(err, errEnough) {
		must(f.t, err)
	}
	return lines
}

func shown(lines []HostLine) (texts []string) {
	for _, line := range lines {
		texts = append(texts, line.Host+" "+line.Text)
	}
	return texts
}

func sameLines(t *testing.T, got []HostLine, want ...string) {
	t.Helper()
	if texts := shown(got); !slices.Equal(texts, want) {
		t.Fatalf("got %d lines, want %d\n got %.40q\nwant %.40q", len(texts), len(want), texts[:min(len(texts), 20)], want[:min(len(want), 20)])
	}
}

func TestLogsAreMergedByTimeThroughRotationsLongLinesAndDamage(t *testing.T) {
	f := newFleet(t, 3, 48<<10)
	var want []string
	for i := range 90 {
		l, text := f.logs[i%5%3], fmt.Sprint(i, strings.Repeat("x", i%9*200))
		l.Note(text + "\nmore")
		want = append(want, l.origin.Host+" "+text, l.origin.Host+" more")
		if i%30 == 29 {
			file, err := os.OpenFile(filepath.Join(l.origin.Dir, currentFile), os.O_APPEND|os.O_WRONLY, 0)
			must(t, err)
			_, err = file.WriteString("2026-01-0")
			must(t, errors.Join(err, file.Close()))
		}
	}
	if !slices.ContainsFunc(f.logs, func(l *Log) bool { return exists(filepath.Join(l.origin.Dir, olderFile)) }) {
		t.Fatal("no log was rotated")
	}
	all := f.read(Query{}, nil)
	sameLines(t, all, want...)
	sameLines(t, f.read(Query{From: all[40].Time}, nil), want[40:]...)
	for _, tail := range []int{1, 2, 7, 179, 180, 1 << 40} {
		count := 0
		got := f.read(Query{Tail: tail}, func(batch Batch) { count += batch.Count })
		sameLines(t, got, want[max(len(want)-tail, 0):]...)
		if count != len(got) {
			t.Errorf("a tail of %d announced %d lines and had %d", tail, count, len(got))
		}
	}
}

func TestFollowingBegunAmidWritesHasEachLineOnce(t *testing.T) {
	const each = 400
	f := newFleet(t, 4, 1<<20)
	var writers, begun sync.WaitGroup
	begun.Add(len(f.logs))
	other := f.Log(Origin{Host: "other", Dir: t.TempDir()}, 1<<20)
	for _, l := range f.logs {
		writers.Go(func() {
			for i := range each {
				l.Note(strconv.Itoa(i))
				other.Note("private")
				if i == each/10 {
					begun.Done()
				}
			}
		})
	}
	begun.Wait()
	go func() {
		writers.Wait()
		f.logs[0].Note("end")
	}()
	next := map[string]int{}
	lines := f.read(Query{Follow: true}, nil)
	for _, line := range lines {
		if line.Text != strconv.Itoa(next[line.Host]) {
			t.Fatalf("%s: got %q, want %d", line.Host, line.Text, next[line.Host])
		}
		next[line.Host]++
	}
	if len(lines) != each*len(f.logs) {
		t.Errorf("got %v, want %d of each", next, each)
	}
}

// The writes happen inside the reader's own call, so a writer that waited for the reader would never return.
func TestAFollowerThatFallsBehindCatchesUpFromTheDiskAndHearsOfWhatIsGone(t *testing.T) {
	f := newFleet(t, 3, 8<<20)
	var want []string
	got := f.read(Query{Follow: true}, func(batch Batch) {
		if batch.NewFrom.IsZero() {
			return
		}
		f.logs[1].Note("before it leaves")
		want = append(want, "h1 before it leaves")
		for i := range 2 * maxPending / 4000 {
			text := fmt.Sprint(i, strings.Repeat("x", 4000))
			f.logs[i%2*2].Note(text)
			want = append(want, fmt.Sprint("h", i%2*2, " ", text))
		}
		f.logs[1].Note("lost")
		must(t, os.RemoveAll(f.logs[1].origin.Dir))
		want = append(want, "h1 "+goneNotice)
		f.logs[0].Note("end")
	})
	sameLines(t, got, want...)
}

func TestLinesThatARotationDropsLeaveANotice(t *testing.T) {
	f := newFleet(t, 1, 2000)
	fill := func() {
		for range 100 {
			f.logs[0].Note("filler")
		}
	}
	fill()
	if first := f.read(Query{}, nil)[0]; first.Text != cutNotice {
		t.Errorf("all that is kept begins with %q", first.Text)
	}
	m, err := f.merge(t.Context(), func(yield func(Origin, time.Time) bool) { yield(f.logs[0].origin, time.Time{}) }, f.now(), noGaps)
	must(t, err)
	fill()
	sameLines(t, slices.Collect(m.lines), "h0 "+goneNotice, "h0 "+goneNotice)
}

func TestManyLogsAreReadInBoundedMemoryWithNoDescriptorEach(t *testing.T) {
	// The hosts share one file, since making thousands takes seconds.
	const hosts, each = 10_000, 4
	f := newFleet(t, 1, 1<<20)
	for range each {
		f.logs[0].Note(strings.Repeat("x", 1000))
	}
	for i := 1; i < hosts; i++ {
		f.logs = append(f.logs, f.Log(Origin{Host: strconv.Itoa(i), Dir: f.logs[0].origin.Dir}, 1<<20))
	}
	measure := func() (heap int64, descriptors int) {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		open, err := os.ReadDir("/dev/fd")
		must(t, err)
		return int64(stats.HeapAlloc), len(open)
	}
	heapBefore, openBefore := measure()
	err := f.Read(t.Context(), f.selection(), Query{}, func(batch Batch) error {
		heap, open := measure()
		if heap-heapBefore > 2*windowBytes || open > openBefore || len(batch.Lines) == 0 {
			t.Errorf("a batch of %d lines took %d bytes and %d descriptors", len(batch.Lines), heap-heapBefore, open-openBefore)
		}
		return errEnough
	})
	if !errors.Is(err, errEnough) {
		t.Fatal(err)
	}
}
