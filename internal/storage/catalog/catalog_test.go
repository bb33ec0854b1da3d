package catalog

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"torpor/internal/core/fault"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

var errInjected = errors.New("injected")

type rig struct {
	*Catalog
	t      *testing.T
	ctx    context.Context
	faulty *storetest.Faulty
}

func newRig(t *testing.T) *rig {
	faulty := &storetest.Faulty{Store: storetest.Dir(t)}
	return &rig{Catalog: New(faulty, crypt.NewKey()), t: t, ctx: t.Context(), faulty: faulty}
}

func (r *rig) is(err, want error) {
	r.t.Helper()
	if !errors.Is(err, want) {
		r.t.Fatalf("got %v, want %v", err, want)
	}
}

func (r *rig) must(err error) { r.t.Helper(); r.is(err, nil) }

func (r *rig) keys() []string { return storetest.Keys(r.t, r.faulty.Store, "", "") }

func (r *rig) wantKeys(want ...string) {
	r.t.Helper()
	if got := r.keys(); !slices.Equal(got, want) {
		r.t.Errorf("the store has %q, want %q", got, want)
	}
}

// once runs do at the next call of that kind, and makes its error the call's.
func (r *rig) once(op storetest.Op, after bool, do func(key string) error) {
	var done atomic.Bool
	r.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == op && call.After == after && !done.Swap(true) {
			return do(call.Key)
		}
		return nil
	})
}

func (r *rig) record(version uint64, text string) error {
	return r.PutRecord(r.ctx, "h", version, []byte(text), version == 1)
}

func (r *rig) wantRecord(want string, wantErr error) {
	r.t.Helper()
	got, err := r.Record(r.ctx, "h")
	r.is(err, wantErr)
	if string(got) != want {
		r.t.Errorf("the record is %q, want %q", got, want)
	}
}

func TestTheHighestRecordCountsAndReplacesLowerOnes(t *testing.T) {
	r := newRig(t)
	r.must(r.record(1, "one"))
	if n := r.faulty.Calls(); n != 2 {
		t.Errorf("the first record took %d calls", n)
	}
	r.must(r.record(16, "sixteen"))
	r.wantKeys("records/h/0000000000000010")
	r.must(r.record(2, "late"))
	r.wantRecord("sixteen", nil)
	if names, err := r.Incarnations(r.ctx); err != nil || !slices.Equal(names, []string{"h"}) {
		t.Error(names, err)
	}
}

func TestARecordThatDoesNotReadBackReplacesNothing(t *testing.T) {
	r := newRig(t)
	r.must(r.record(1, "one"))
	for _, spoil := range []func(string) error{
		func(key string) error { return r.store.Delete(r.ctx, key) },
		func(key string) error { return r.store.Put(r.ctx, key, []byte("rot")) },
	} {
		r.once(storetest.Put, true, spoil)
		if err := r.record(2, "two"); err == nil || r.keys()[0] != "records/h/0000000000000001" {
			t.Errorf("%v, leaving %q", err, r.keys())
		}
	}
	r.wantRecord("", crypt.ErrDamaged)
}

func TestARecordIsBoundToItsKeyAndCluster(t *testing.T) {
	r := newRig(t)
	r.must(r.record(1, "one"))
	_, err := New(r.store, crypt.NewKey()).Record(r.ctx, "h")
	r.is(err, crypt.ErrWrongKey)
	encrypted, err := store.Read(r.ctx, r.store, r.keys()[0], 0, -1)
	r.must(err)
	r.must(r.store.Put(r.ctx, "records/h/0000000000000009", encrypted))
	r.wantRecord("", crypt.ErrDamaged)
	if New(r.store, crypt.Key{}).PutRecord(r.ctx, "h", 10, nil, false) == nil {
		t.Error("a record was written with no key")
	}
}

func TestReadersAndWritersOfARecordSurviveBeingOvertaken(t *testing.T) {
	r := newRig(t)
	r.once(storetest.Get, false, func(string) error { return r.record(3, "three") })
	r.must(r.record(2, "two"))
	r.once(storetest.Get, false, func(string) error { return r.record(4, "four") })
	r.wantRecord("four", nil)
}

func TestABuriedRecordNeverComesBack(t *testing.T) {
	r := newRig(t)
	r.wantRecord("", ErrNoRecord)
	r.must(r.record(2, "two"))
	r.once(storetest.Delete, true, func(string) error { return r.record(1, "late") })
	r.must(r.WriteTombstone(r.ctx, "h"))
	r.wantKeys("records/h/gone")
	r.is(r.record(3, "later"), ErrTombstoned)
	r.wantKeys("records/h/gone")

	r.must(r.record(1, "latest"))
	r.once(storetest.Delete, false, func(string) error { return errInjected })
	r.is(r.Forget(r.ctx, "h"), errInjected)
	r.wantRecord("", ErrNoRecord)
	r.must(r.Forget(r.ctx, "h"))
	r.wantKeys()
}

func TestAReplacedClusterCannotDisplaceTheIndex(t *testing.T) {
	r := newRig(t)
	_, err := r.Index(r.ctx)
	r.is(err, ErrNoIndex)
	for _, at := range [][2]uint64{{1, 8}, {1, 9}, {2, 1}, {2, 17}} {
		r.must(r.PutIndex(r.ctx, at[0], at[1], []byte("ours")))
	}
	r.once(storetest.Delete, false, func(string) error { return errInjected })
	r.is(r.PutIndex(r.ctx, 2, 18, []byte("newest")), errInjected)
	r.must(r.PutIndex(r.ctx, 1, 99, []byte("theirs")))
	r.wantKeys("catalog/0000000000000002-0000000000000001", "catalog/0000000000000002-0000000000000011", "catalog/0000000000000002-0000000000000012")
	if data, err := r.Index(r.ctx); string(data) != "newest" {
		t.Error(data, err)
	}
}

func TestADamagedOrVanishedIndexNeverGivesAnOlderOne(t *testing.T) {
	r := newRig(t)
	r.must(errors.Join(r.PutIndex(r.ctx, 1, 1, nil), r.PutIndex(r.ctx, 1, 2, nil)))
	r.must(r.store.Put(r.ctx, r.keys()[1], []byte("rot")))
	for range 2 {
		if _, err := r.Index(r.ctx); fault.CodeOf(err) != fault.DataDamaged {
			t.Error(err)
		}
		r.once(storetest.Get, false, func(key string) error { return r.store.Delete(r.ctx, key) })
	}
}

func TestABadIdNeverReachesTheStore(t *testing.T) {
	r := newRig(t)
	for _, id := range []string{"", "..", "a/b", "A", "a\n", string(slices.Repeat([]byte("a"), 129))} {
		_, upload := r.NewUpload(r.ctx, id)
		_, open := r.OpenBuild(r.ctx, id)
		_, has := r.HasBuild(r.ctx, id)
		_, record := r.Record(r.ctx, id)
		for _, err := range []error{upload, open, has, record, r.PutRecord(r.ctx, id, 1, nil, true), r.WriteTombstone(r.ctx, id), r.Forget(r.ctx, id)} {
			if fault.CodeOf(err) != fault.Invalid || r.faulty.Calls() > 0 {
				t.Errorf("%q: %v", id, err)
			}
		}
	}
}
