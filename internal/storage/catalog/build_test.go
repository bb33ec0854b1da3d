package catalog

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/machine/crypt"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// begin writes data to an upload that began at the given second.
func (r *rig) begin(id string, second int, data []byte) *Upload {
	u, err := r.NewUpload(r.ctx, id)
	r.must(err)
	u.folder = fmt.Sprintf("%s%013d-x/", u.build, second*1000)
	_, err = u.Write(data)
	r.must(err)
	return u
}

func (r *rig) fetch(id string) ([]byte, error) {
	body, err := r.OpenBuild(r.ctx, id)
	if err != nil {
		return nil, err
	}
	defer func() { r.must(body.Close()) }()
	return io.ReadAll(body)
}

func (r *rig) has(id string) bool {
	ok, err := r.HasBuild(r.ctx, id)
	r.must(err)
	return ok
}

func keepAll(string) bool { return true }

func TestABuildAppearsAtCommitAndIsReadWithNoKeyOrWrite(t *testing.T) {
	for size, objects := range map[int]int{0: 1, partSize: 2, partSize + 7: 3} {
		r, data, before := newRig(t), noise(size), time.Now().Truncate(time.Millisecond)
		u, err := r.NewUpload(r.ctx, "b")
		r.must(err)
		_, err = io.CopyBuffer(u, io.LimitReader(bytes.NewReader(data), int64(size)), make([]byte, 100_003))
		r.must(err)
		_, err = r.fetch("b")
		r.is(err, ErrNoBuild)
		r.must(u.Commit())
		u.Abort()

		r.Catalog = New(r.faulty, crypt.Key{})
		r.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
			return map[storetest.Op]error{storetest.Put: errInjected, storetest.Delete: errInjected}[call.Op]
		})
		if got, err := r.fetch("b"); err != nil || !bytes.Equal(got, data) || len(r.keys()) != objects {
			t.Errorf("%d bytes of %d, %v, from %q", len(got), size, err, r.keys())
		}
		if a, _, err := r.findBuild(r.ctx, "b"); err != nil || a.began.Before(before) {
			t.Error(a, err)
		}
	}
}

func TestAFailedUploadCannotBeCommittedAndIsRemoved(t *testing.T) {
	r := newRig(t)
	u := r.begin("b", 1, nil)
	r.once(storetest.Put, true, func(string) error { return errInjected })
	_, err := u.Write(noise(partSize))
	r.is(err, errInjected)
	r.is(u.Commit(), errInjected)
	u.Abort()
	r.wantKeys()
}

func TestAbortLeavesAnUploadThatOthersMayHaveSeenFinished(t *testing.T) {
	r := newRig(t)
	u := r.begin("b", 1, []byte("data"))
	r.once(storetest.List, false, func(string) error { return errInjected })
	r.is(u.Commit(), errInjected)
	u.Abort()
	if !r.has("b") {
		t.Error("the build is gone")
	}
}

func TestAnUploadThatWasSweptMidwayDoesNotCommit(t *testing.T) {
	r := newRig(t)
	u := r.begin("b", 1, noise(partSize+1))
	r.must(r.SweepBuilds(r.ctx, keepAll, time.Unix(2, 0)))
	if u.Commit() == nil {
		t.Error("it committed")
	}
	r.wantKeys()
}

func TestADamagedBuildIsAnError(t *testing.T) {
	const folder = "builds/b/0000000001000-x/"
	for _, c := range []struct {
		name, text string
		code       fault.Code
	}{
		{"00000000", "dada", fault.DataDamaged},
		{"00000000", "da", fault.DataDamaged},
		{"done", "rot", fault.DataDamaged},
		{"done", `{"format":3,"parts":[]}`, fault.Conflict},
	} {
		r := newRig(t)
		r.must(r.begin("b", 1, []byte("data")).Commit())
		r.must(r.store.Put(r.ctx, folder+c.name, []byte(c.text)))
		if _, err := r.fetch("b"); fault.CodeOf(err) != c.code {
			t.Errorf("%v: %v", c, err)
		}
	}
	r := newRig(t)
	r.must(r.begin("b", 1, []byte("data")).Commit())
	body, err := r.OpenBuild(r.ctx, "b")
	r.must(err)
	r.must(r.store.Delete(r.ctx, folder+"00000000"))
	if _, err := io.ReadAll(body); fault.CodeOf(err) != fault.DataDamaged || r.has("b") {
		t.Errorf("without a part: %v", err)
	}
}

func TestASweepRemovesOnlyOldAttemptsThatNobodyNeeds(t *testing.T) {
	r := newRig(t)
	for id, seconds := range map[string][]int{"twice": {1, 2}, "unwanted": {1}, "young": {10}, "retried": {1, 2, 10}, "broken": {1, 2}} {
		for _, second := range seconds {
			r.must(r.begin(id, second, []byte("data")).Commit())
		}
	}
	r.must(r.store.Delete(r.ctx, "builds/retried/0000000002000-x/done", "builds/retried/0000000010000-x/done", "builds/broken/0000000002000-x/00000000"))
	r.must(r.SweepBuilds(r.ctx, func(id string) bool { return id != "unwanted" && id != "young" }, time.Unix(10, 0)))
	left := strings.NewReplacer("builds/", "", "/00000000 ", "/part ", "00000000", "", "000-x", "").Replace(strings.Join(r.keys(), " ") + " ")
	if want := "broken/01/part broken/01/done broken/02/done retried/01/part retried/01/done retried/10/part " +
		"twice/02/part twice/02/done young/10/part young/10/done "; left != want {
		t.Errorf("left %s", left)
	}
}

func TestAnInterruptedSweepLeavesNoDamagedBuild(t *testing.T) {
	r := newRig(t)
	r.must(r.begin("b", 1, []byte("data")).Commit())
	body, err := r.OpenBuild(r.ctx, "b")
	r.must(err)
	r.once(storetest.Delete, true, func(string) error { return errInjected })
	r.is(r.SweepBuilds(r.ctx, func(string) bool { return false }, time.Unix(2, 0)), errInjected)
	_, err = r.fetch("b")
	r.is(err, ErrNoBuild)
	r.must(r.SweepBuilds(r.ctx, keepAll, time.Unix(2, 0)))
	r.wantKeys()
	_, err = io.ReadAll(body)
	r.is(err, errSwept)
}

func TestAnEncryptedBuildIsSmallHiddenAndBoundToItsKeyAndPlace(t *testing.T) {
	const secret = "a line of the app's source\n"
	r := newRig(t)
	data := append(noise(partSize), strings.Repeat(secret, 100_000)...)
	u, err := r.newUpload(r.ctx, "b", FilesFormat, scopeOf("app"))
	r.must(err)
	_, err = u.Write(data)
	r.must(errors.Join(err, u.Commit()))
	got, err := r.fetch("b")
	if err != nil || !bytes.Equal(got, data) {
		t.Fatalf("%d bytes of %d, %v", len(got), len(data), err)
	}
	read := func(name string) []byte {
		stored, err := store.Read(r.ctx, r.store, u.folder+name, 0, -1)
		r.must(err)
		return stored
	}
	first, second := read(partName(0)), read(partName(1))
	if bytes.Contains(first, data[:64]) || bytes.Contains(second, []byte(secret)) || len(second) > 10_000 {
		t.Errorf("the parts are readable or large: %d and %d bytes", len(first), len(second))
	}
	// The first release refuses by this field, before it looks at any other.
	if !bytes.HasPrefix(read(doneName), []byte(`{"format":2,`)) {
		t.Errorf("the last object is %s", read(doneName))
	}

	own := r.Catalog
	r.Catalog = New(r.faulty, crypt.NewKey())
	_, err = r.fetch("b")
	r.is(err, crypt.ErrWrongKey)
	r.Catalog = own
	r.must(errors.Join(r.store.Put(r.ctx, u.folder+partName(0), second), r.store.Put(r.ctx, u.folder+partName(1), first)))
	got, err = r.fetch("b")
	if fault.CodeOf(err) != fault.DataDamaged || len(got) > 0 {
		t.Errorf("swapped parts gave %d bytes, %v", len(got), err)
	}
}
