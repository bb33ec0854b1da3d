package catalog

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/storage/store"
)

// flip damages the last byte of a pack's data, or undoes that.
func (r *rig) flip(key string) {
	r.t.Helper()
	object, err := store.Read(r.ctx, r.store, key, 0, -1)
	r.must(err)
	object[len(object)-1] ^= 1
	r.must(r.store.Put(r.ctx, key, object))
}

func (r *rig) wantDamaged(f files) {
	r.t.Helper()
	if err := New(r.faulty, r.key).Supply(r.ctx, app, maps.Clone(f)); fault.CodeOf(err) != fault.DataDamaged {
		r.t.Fatalf("a fetch gave %v", err)
	}
}

func (r *rig) wantRepair(id string, want bool) {
	r.t.Helper()
	if got, err := r.NeedsRepair(r.ctx, id); err != nil || got != want {
		r.t.Errorf("%s needs repair: %t, %v", id, got, err)
	}
}

// wantGone checks that neither a pack nor its marker is left.
func (r *rig) wantGone(pack string) {
	r.t.Helper()
	if left := r.packs(); slices.ContainsFunc(left, func(key string) bool { return strings.HasPrefix(key, pack) }) {
		r.t.Errorf("%s is among %q", pack, left)
	}
}

func TestADeployRepairsAPackWhoseDataIsDamaged(t *testing.T) {
	for _, again := range []string{"one", "later"} {
		r, f := newRig(t), filesOf("a", "b")
		r.deploy("one", f)
		r.wantRepair("one", false) // The index is cached from here on.
		pack := r.packs()[0]
		r.flip(pack)
		r.wantDamaged(f)
		r.wantRepair("one", true)
		r.wantCount("written", r.deploy(again, f), 2)
		r.wantRepair("one", false)
		r.wantCount("lacking", r.lacks(f), 0)
		r.must(r.SweepBuilds(r.ctx, keepAll, time.Time{}))
		r.wantGone(pack)
		r.wantCount("packs", len(r.packs()), 1)
		r.wantCount("lacking after a sweep", r.lacks(f), 0)
	}
}

func TestADamagedPackFailsNoErasureAndStaysWhileItIsTheOnlyCopy(t *testing.T) {
	r, kept := newRig(t), filesOf("a", "b")
	r.deploy("leak", filesOf("a", "b", "secret"))
	r.deploy("kept", kept)
	pack := r.packs()[0]
	r.flip(pack)
	_, err := r.EraseBuild(r.ctx, app, "leak", false)
	r.must(err)
	r.wantCount("written", r.deploy("half", filesOf("a")), 1)
	r.must(r.SweepBuilds(r.ctx, keepAll, time.Time{}))
	r.wantDamaged(kept)

	r.flip(pack)
	r.wantCount("lacking after transient damage", r.lacks(kept), 0)
	_, err = r.EraseBuild(r.ctx, app, "leak", false)
	r.must(err)
	r.wantGone(pack)
	r.wantCount("secrets gone", r.lacks(filesOf("secret")), 1)
	r.wantCount("lacking", r.lacks(kept), 0)
}

func TestAMarkedPackOutlivesAReplacementThatIsDamagedToo(t *testing.T) {
	for _, sweep := range []bool{false, true} {
		r, f := newRig(t), filesOf("a")
		r.deploy("one", f)
		first := r.packs()[0]
		r.flip(first)
		r.wantDamaged(f)
		r.deploy("one", f)
		r.flip(first)
		r.flip(slices.DeleteFunc(r.packs(), func(key string) bool { return strings.HasPrefix(key, first) })[0])
		if sweep {
			r.must(r.SweepBuilds(r.ctx, keepAll, time.Time{}))
			r.wantCount("packs and markers", len(r.packs()), 1)
		}
		r.wantCount("lacking", r.lacks(f), 0)
	}
}

func TestAnErasureThatIsRepeatedAfterAnUploadFindsTheFiles(t *testing.T) {
	r := newRig(t)
	r.deploy("leak", filesOf("secret"))
	upload, err := r.newUpload(r.ctx, "other", FilesFormat, scopeOf(app))
	r.must(err)
	r.must(upload.send())
	_, err = r.EraseBuild(r.ctx, app, "leak", false)
	r.is(err, errUploading)
	upload.Abort()
	for _, want := range []bool{true, false} {
		if found, err := r.EraseBuild(r.ctx, app, "leak", false); err != nil || found != want {
			t.Errorf("found: %t, %v; want %t", found, err, want)
		}
	}
	r.wantKeys()
}
