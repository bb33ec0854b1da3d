package catalog

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/storage/build"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

const app = "default/notes"

// files are a build's contents, and a Receiver that wants them.
type files map[build.Content]string

func filesOf(texts ...string) files {
	all := files{}
	for _, text := range texts {
		all[build.Content{Hash: sha256.Sum256([]byte(text)), Size: int64(len(text))}] = text
	}
	return all
}

func (f files) manifest(app string) *build.Manifest {
	m := &build.Manifest{App: app, Files: build.Listing{}}
	for content := range f {
		m.Files[content.Hash.String()] = build.Entry{Kind: build.Plain, Content: content}
	}
	return m
}

func (f files) Lacking() []build.Content { return f.manifest(app).Contents() }

func (f files) Add(content build.Content, r io.Reader) error {
	got, err := io.ReadAll(r)
	if err != nil {
		return err
	}
	if string(got) != f[content] {
		return fmt.Errorf("got %.20q for %.20q", got, f[content])
	}
	delete(f, content)
	return nil
}

// deploy stores a build, and returns how many of its contents were written.
func (r *rig) deploy(id string, f files) int {
	r.t.Helper()
	written := map[build.Content]bool{}
	r.must(r.PutFiles(r.ctx, id, f.manifest(app), func(content build.Content, w io.Writer) error {
		written[content] = true
		_, err := io.WriteString(w, f[content])
		return err
	}))
	return len(written)
}

// lacks returns how many contents a node with nothing cannot fetch.
func (r *rig) lacks(f files) int {
	r.t.Helper()
	wanted := maps.Clone(f)
	r.must(New(r.faulty, r.key).Supply(r.ctx, app, wanted))
	return len(wanted)
}

func (r *rig) wantCount(what string, got, want int) {
	r.t.Helper()
	if got != want {
		r.t.Errorf("%s: %d, want %d", what, got, want)
	}
}

func (r *rig) packs() []string { return storetest.Keys(r.t, r.faulty.Store, ContentsPrefix, "") }

func only(ids ...string) func(string) bool {
	return func(id string) bool { return slices.Contains(ids, id) }
}

func TestManyFilesAreFewObjectsAndOnlyNewOnesAreStored(t *testing.T) {
	r, texts := newRig(t), []string{string(noise(packSize + pieceSize + 5)), string(noise(pieceSize))}
	for i := range 2000 {
		texts = append(texts, fmt.Sprint("a line of source ", i))
	}
	r.wantCount("written", r.deploy("one", filesOf(texts...)), 2002)
	r.wantCount("packs", len(r.packs()), 2)
	second := filesOf(append(texts[1:], "new")...)
	r.wantCount("written", r.deploy("two", second), 1)
	r.wantCount("lacking", r.lacks(filesOf(texts...))+r.lacks(second), 0)
	for _, key := range r.keys() {
		object, err := store.Read(r.ctx, r.store, key, 0, -1)
		r.must(err)
		if bytes.Contains(object, []byte("a line of source")) || bytes.Contains(object, []byte(texts[1][:32])) {
			t.Errorf("%s is readable", key)
		}
	}
	missing, err := r.Missing(r.ctx, second.manifest("other/notes"))
	r.must(err)
	r.wantCount("missing for another app", len(missing), len(second))
}

func TestErasingRemovesWhatOnlyThatBuildHas(t *testing.T) {
	r := newRig(t)
	r.deploy("leak", filesOf("shared", "secret"))
	r.deploy("clean", filesOf("shared", "new"))
	erase := func(app string, want bool) {
		if found, err := r.EraseBuild(r.ctx, app, "leak", true); err != nil || found != want {
			t.Errorf("erasing it as a build of %s: %t, %v", app, found, err)
		}
	}
	erase("default/other", false)
	r.wantCount("lacking after another app's erasure", r.lacks(filesOf("secret")), 0)
	erase(app, true)
	r.wantCount("secrets gone", r.lacks(filesOf("secret")), 1)
	r.wantCount("lacking", r.lacks(filesOf("shared", "new")), 0)
	r.must(r.SweepBuilds(r.ctx, only(), time.Now().Add(time.Second)))
	r.wantKeys()
}

func TestADeployStoresAgainWhatTheStoreHasLost(t *testing.T) {
	for _, damage := range []func(r *rig, key string) error{
		func(r *rig, key string) error { return r.store.Delete(r.ctx, key) },
		func(r *rig, key string) error { return r.store.Put(r.ctx, key, []byte("rot")) },
	} {
		r, f := newRig(t), filesOf("a", "b")
		r.deploy("one", f)
		r.must(damage(r, r.packs()[0]))
		r.wantCount("lacking", r.lacks(f), 2)
		r.wantCount("written", r.deploy("one", f), 2)
		r.wantCount("lacking", r.lacks(f), 0)
	}
}

// interleave runs inner before each store call of outer in turn, each time on a new store that has the builds "old" and "kept".
func interleave(t *testing.T, outer, inner, check func(r *rig)) {
	for step := int64(1); ; step++ {
		r := newRig(t)
		r.deploy("old", filesOf("shared", "dropped", "kept"))
		r.deploy("kept", filesOf("kept"))
		other := *r
		other.Catalog = New(r.faulty.Store, r.key)
		var calls atomic.Int64
		r.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
			if !call.After && calls.Add(1) == step {
				inner(&other)
			}
			return nil
		})
		outer(r)
		if calls.Load() < step {
			return
		}
		r.faulty.SetHook(func(context.Context, storetest.Call) error { return nil })
		check(r)
		if t.Failed() {
			t.Fatalf("at call %d", step)
		}
	}
}

func TestNoOrderOfADeployAFetchAndACollectionLosesAFile(t *testing.T) {
	next := filesOf("shared", "new")
	deploy := func(r *rig) { r.deploy("new", next) }
	drop := func(r *rig) {
		if _, err := r.EraseBuild(r.ctx, app, "old", false); fault.CodeOf(err) != fault.Conflict {
			r.must(err)
		}
	}
	hasKept := func(r *rig) { r.wantCount("lacking of the kept build", r.lacks(filesOf("kept")), 0) }
	hasBoth := func(r *rig) {
		r.wantCount("lacking", r.lacks(next), 0)
		r.must(r.SweepBuilds(r.ctx, keepAll, time.Time{}))
		r.wantCount("lacking after a sweep", r.lacks(next), 0)
		r.wantCount("dropped", r.lacks(filesOf("dropped")), 1)
		hasKept(r)
	}
	for name, c := range map[string][3]func(*rig){
		"a collection in a deploy":     {deploy, drop, hasBoth},
		"a deploy in a collection":     {drop, deploy, hasBoth},
		"a collection in a collection": {drop, drop, hasKept},
		"a collection in a fetch":      {hasKept, drop, hasKept},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			interleave(t, c[0], c[1], c[2])
		})
	}
}

func TestTheContentsOfAFailedUploadGoWithTheNextSweep(t *testing.T) {
	r, f := newRig(t), filesOf("a")
	r.faulty.SetHook(func(_ context.Context, call storetest.Call) error {
		if call.Op == storetest.Put && strings.HasSuffix(call.Key, doneName) {
			return errInjected
		}
		return nil
	})
	r.is(r.PutFiles(r.ctx, "b", f.manifest(app), func(_ build.Content, w io.Writer) error {
		_, err := io.WriteString(w, "a")
		return err
	}), errInjected)
	r.must(r.SweepBuilds(r.ctx, keepAll, time.Time{}))
	r.wantCount("packs while the upload may go on", len(r.packs()), 1)
	r.must(r.SweepBuilds(r.ctx, keepAll, time.Now().Add(time.Second)))
	r.wantKeys()
}
