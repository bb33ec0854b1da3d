package ledger

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/usage"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// book is a ledger in a directory, with one writer.
type book struct {
	*Ledger
	t      *testing.T
	faulty *storetest.Faulty
	writer *Writer
}

func newBook(t *testing.T) book {
	faulty := &storetest.Faulty{Store: storetest.Dir(t)}
	return book{Ledger: New(faulty, crypt.NewKey()), t: t, faulty: faulty, writer: NewWriter(january)}
}

func (b book) write(now usage.Instant, records ...usage.Record) {
	b.t.Helper()
	set := usage.Set{}
	for _, r := range records {
		set.Add(r)
	}
	batches, err := b.writer.Cut(usage.Each(set.Sorted()), now)
	must(b.t, err)
	for _, batch := range batches {
		must(b.t, b.Put(b.t.Context(), batch))
	}
}

func (b book) read(now usage.Instant, span usage.Span, name string) (usage.Set, []string) {
	b.t.Helper()
	all, gaps, err := readAll(b.Ledger, now, span, name)
	must(b.t, err)
	return all, gaps
}

func (b book) keys(prefix string) []string {
	b.t.Helper()
	keys, err := store.Keys(b.t.Context(), b.store, prefix)
	must(b.t, err)
	return keys
}

func request(name string, at usage.Instant) usage.Record {
	return usage.Record{Host: usage.Host{Name: name, Incarnation: name}, Hours: []usage.Hour{{Start: at.Hour(), Counts: usage.Counts{Requests: 1}}}}
}

func TestEveryFieldOfARecordSurvivesAFold(t *testing.T) {
	b := newBook(t)
	want := usage.Record{
		Host: usage.Host{Name: "a", Incarnation: "1", App: "x/y", Created: 5, AccountCreated: 6}, Measured: claim.Position{Epoch: 2, Round: 3},
		Hours: []usage.Hour{
			{Start: january, Counts: usage.Counts{Requests: 1, BytesIn: 2, BytesOut: 3, AwakeMillis: 4, CPUMicros: 5, MemoryByteSeconds: 6}},
			{Start: january + usage.OneDay, Counts: usage.Counts{Requests: 7}},
		},
		Data: usage.Read[int64](january+1, 8), Stored: usage.Read[int64](january+2, 9), Deleted: usage.Read(january+3, true),
		Labels: usage.Read(january+4, claim.Labels{{Key: "plan", Value: "pro"}}),
	}
	b.write(january, want)
	must(t, b.Fold(t.Context(), january, january))
	if got, _ := b.read(january, always, ""); !reflect.DeepEqual(*got["1"], want) {
		t.Errorf("got %+v, want %+v", *got["1"], want)
	}
}

func TestASleeperIsCarriedOnAndOldMonthsAndEndedHostsGo(t *testing.T) {
	b := newBook(t)
	sleeper, purged := request("sleeper", january), request("purged", january)
	sleeper.Stored, purged.Deleted = usage.Read[int64](january, 42), usage.Read(january+1, true)
	b.write(january, sleeper, purged)
	must(t, b.Fold(t.Context(), january, january))

	lastKept := january.Month().To + 399*usage.OneDay
	must(t, b.Fold(t.Context(), lastKept, lastKept))
	if all, _ := b.read(lastKept, january.Month(), ""); len(all) != 2 {
		t.Fatalf("after 399 days the month has %v", all)
	}
	now := lastKept + 2*usage.OneDay
	must(t, b.Fold(t.Context(), now, now))
	must(t, b.Fold(t.Context(), now+2*retiredFor, now+2*retiredFor))
	all, _ := b.read(now, always, "")
	if len(all) != 1 || all["sleeper"].Total(always) != (usage.Total{StoredBytes: 42}) {
		t.Errorf("after 401 days the ledger has %v", all)
	}
	for month := usage.KeptFrom(now).Month(); month.From <= now; month = month.To.Month() {
		all, _ := b.read(now, month, "")
		if len(all) != 1 || all["sleeper"].Total(month).StoredBytes != 42 {
			t.Errorf("the month of %s has %v", month.From.Time(), all)
		}
	}
	if chunks := b.keys(tablesPrefix); len(chunks) != 2 {
		t.Errorf("the store has the chunks %v, want one of the oldest month and one of the present", chunks)
	}
	b.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == storetest.Put || call.Op == storetest.Delete {
			t.Errorf("a fold with nothing to do made the call %+v", call)
		}
		return nil
	})
	must(t, b.Fold(t.Context(), now+usage.OneDay, now+usage.OneDay))
}

func TestAFoldWhoseClockIsYearsAheadRemovesNothing(t *testing.T) {
	b := newBook(t)
	ahead := january + 1000*usage.OneDay
	for _, now := range []usage.Instant{january, ahead, ahead + usage.OneDay, january} {
		b.write(january, request("a", january))
		must(t, b.Fold(t.Context(), now, january))
	}
	all, gaps := b.read(january, january.Month(), "")
	if len(all) != 1 || all["a"].Total(always).Requests != 4 || len(gaps) > 0 {
		t.Errorf("the month has %v, and the gaps %q", all, gaps)
	}
}

func TestOneHostsReportReadsOneChunkAndSmallFoldsLeaveALargeTableAlone(t *testing.T) {
	b := newBook(t)
	name := func(i int) string { return fmt.Sprintf("%0200d", i) }
	var records []usage.Record
	for i := range 3000 {
		records = append(records, request(name(i), january))
	}
	b.write(january, records...)
	must(t, b.Fold(t.Context(), january, january))
	large := b.keys(tablesPrefix)
	reads := 0
	b.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == storetest.Get && !call.After && slices.Contains(large, call.Key) {
			reads++
		}
		return nil
	})
	for range 3 {
		b.write(january, request(name(1500), january))
		must(t, b.Fold(t.Context(), january, january))
	}
	all, _ := b.read(january, always, name(1500))
	if len(large) < 4 || reads != 1 || len(all) != 1 || all[name(1500)].Total(always).Requests != 4 {
		t.Errorf("%d of %d chunks were read, for %v", reads, len(large), all)
	}
	if all, _ := b.read(january, always, ""); len(all) != len(records) {
		t.Errorf("the whole report has %d hosts", len(all))
	}
}

func TestALostObjectIsNamedByEveryReportOnItsTime(t *testing.T) {
	damage := func(b book, key string) { must(b.t, b.faulty.Put(b.t.Context(), key, []byte("noise"))) }
	remove := func(b book, key string) { must(b.t, b.faulty.Delete(b.t.Context(), key)) }
	march := january + 70*usage.OneDay
	for _, prefix := range []string{batchesPrefix, tablesPrefix} {
		for _, lose := range []func(book, string){damage, remove} {
			b := newBook(t)
			b.write(january, request("lost", january))
			if prefix == tablesPrefix {
				must(t, b.Fold(t.Context(), january, january))
			}
			key := b.keys(prefix)[0]
			lose(b, key)
			b.write(january+1, request("kept", january))
			for _, stage := range []string{"before", "after"} {
				all, gaps := b.read(january, january.Month(), "")
				if len(all) != 1 || len(gaps) != 1 || !strings.Contains(gaps[0], key) {
					t.Errorf("%s a fold, the loss of %s gives %v and %q", stage, key, all, gaps)
				}
				must(t, b.Fold(t.Context(), january, january))
			}
			if _, gaps := b.read(march, march.Month(), ""); len(gaps) > 0 {
				t.Errorf("a later month has the gaps %q", gaps)
			}
		}
	}
}

func TestADamagedIndexFailsReportsAndFolds(t *testing.T) {
	b := newBook(t)
	b.write(january, request("a", january))
	must(t, b.Fold(t.Context(), january, january))
	must(t, b.faulty.Put(t.Context(), b.keys(indexPrefix)[0], []byte("noise")))
	b.write(january, request("a", january))
	_, err := b.Open(t.Context(), january)
	for _, err := range []error{err, b.Fold(t.Context(), january, january)} {
		if fault.CodeOf(err) != fault.DataDamaged {
			t.Errorf("got %v", err)
		}
	}
}
