package hostdata

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	_ "modernc.org/sqlite"

	"torpor/internal/core/buildid"
	"torpor/internal/core/claim"
	"torpor/internal/core/config"
	"torpor/internal/core/lifecycle"
	"torpor/internal/core/state"
	"torpor/internal/machine/crypt"
	"torpor/internal/machine/hostdir"
	"torpor/internal/node/leaseguard"
	"torpor/internal/storage/history"
	"torpor/internal/storage/store"
	"torpor/internal/storage/store/storetest"
)

const (
	app                       = "default/notes"
	clusterID                 = "c"
	emptied   lifecycle.Proof = "emptied"
)

var (
	ada         = state.HostRef{Name: "ada.test", Incarnation: "life-a"}
	profile     = state.Profile{Capacity: 10}
	clusterKey  = crypt.NewKey()
	errInjected = errors.New("an injected failure")
)

// rig is one node with one host, whose app keeps numbered notes.
type rig struct {
	*Manager
	*world
	t          *testing.T
	node       string
	leaseGuard *leaseguard.Guard
	root       string
	store      *storetest.Faulty
	boot       int
	config     config.Config
	host       hostdir.Dir
}

// world is what the nodes of a test have in common.
type world struct {
	written int
	stores  map[string]*storetest.Faulty
	// sqlite makes the app keep each note in a database as well as in a file.
	sqlite bool

	mu    sync.Mutex
	state *state.State
	// fail is asked before and after each store call and each proposal.
	fail func(ctx context.Context, what string) error
	// rounds has the key that each round was sent under, and reused the rounds that had two.
	rounds map[string]string
	reused []string
}

func newRig(t *testing.T) *rig {
	r := (&world{state: &state.State{}, stores: map[string]*storetest.Faulty{}, rounds: map[string]string{}}).join(t, "n1", "east")
	r.do(state.Found{ClusterID: clusterID}, state.Deploy{ID: "r1", Build: state.Build{ID: buildid.Parse("b1"), Config: r.config}})
	r.deployed()
	r.do(state.CreateHost{Host: ada, App: app}, state.CompleteCreate{Host: ada})
	return r
}

// join starts a node, and its region if that is new.
func (c *world) join(t *testing.T, node, region string) *rig {
	r := &rig{world: c, t: t, node: node, root: t.TempDir(), leaseGuard: leaseguard.New()}
	r.config = config.Config{Name: app, Durability: config.Sync, Data: config.Data{Retention: time.Hour}}
	r.host = hostdir.In(filepath.Join(r.root, "hosts"), ada.Incarnation)
	if c.stores[region] == nil {
		c.stores[region] = &storetest.Faulty{Store: storetest.Dir(t)}
		c.stores[region].SetHook(r.onCall)
	}
	r.store = c.stores[region]
	roles := []string{state.Worker}
	r.do(state.AddRegion{Name: region, Store: state.Store{ID: region, URL: region}},
		state.AddInvite{Invite: state.Invite{Hash: node, Roles: roles, Expires: time.Now().Add(time.Hour)}},
		state.Enroll{Invite: node, Name: node, ID: node, Region: region, Roles: roles, Profile: profile})
	r.announce()
	r.start()
	t.Cleanup(func() {
		r.kill()
		if len(r.reused) > 0 {
			t.Errorf("rounds were written twice: %v", r.reused)
		}
	})
	return r
}

// announce begins the node's newest enrollment.
func (r *rig) announce() {
	lease := leaseguard.NewLease(clusterID, r.self())
	r.must(store.Enroll(r.t.Context(), r.store, lease.Enrollment))
	r.do(state.Announce{By: r.self(), Profile: profile})
	lease.Alone()
	r.leaseGuard.Begin(lease)
}

// deployed gives the app its build, as a finished rollout does.
func (r *rig) deployed() {
	var err error
	before := r.state
	r.state, err = state.Restore(func(yield func(state.Record, error) bool) {
		for record := range before.Records() {
			if _, isApp := record.(state.App); isApp {
				record = state.App{Name: app, Build: buildid.Parse("b1"), Builds: []buildid.ID{buildid.Parse("b1")}}
			}
			if !yield(record, nil) {
				return
			}
		}
	})
	r.must(err)
}

func (r *rig) must(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func (r *rig) State() *state.State {
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	return r.state
}

func (r *rig) Propose(ctx context.Context, cmd state.Command) (*state.State, error) {
	what := fmt.Sprintf("%T", cmd)
	if err := r.inject(ctx, what); err != nil {
		return nil, err
	}
	after, err := r.apply(cmd)
	if err != nil {
		return nil, err
	}
	return after, r.inject(ctx, "the reply to "+what)
}

func (r *rig) apply(cmd state.Command) (_ *state.State, err error) {
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	r.state, _, err = r.state.Apply(r.state.Meta().Index+1, time.Now(), cmd)
	return r.state, err
}

func (r *rig) do(cmds ...state.Command) {
	r.t.Helper()
	for _, cmd := range cmds {
		_, err := r.apply(cmd)
		r.must(err)
	}
}

func (r *rig) onCall(ctx context.Context, call storetest.Call) error {
	what := string(call.Op) + " " + call.Key
	if call.After {
		return r.inject(ctx, "the reply to "+what)
	}
	if call.Op == storetest.Put && strings.Contains(call.Key, "/rounds/") {
		round := call.Key[:strings.LastIndex(call.Key, "-")]
		r.world.mu.Lock()
		if key, sent := r.rounds[round]; sent && key != call.Key {
			r.reused = append(r.reused, round)
		}
		r.rounds[round] = call.Key
		r.world.mu.Unlock()
	}
	return r.inject(ctx, what)
}

func (r *rig) inject(ctx context.Context, what string) error {
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	if r.fail == nil {
		return nil
	}
	return r.fail(ctx, what)
}

func (r *rig) setFail(fail func(context.Context, string) error) {
	r.world.mu.Lock()
	defer r.world.mu.Unlock()
	r.fail = fail
}

// failAt fails the calls whose description starts with any of the prefixes.
func (r *rig) failAt(prefixes ...string) {
	r.setFail(func(_ context.Context, what string) error {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(what, prefix) }) {
			return errInjected
		}
		return nil
	})
}

func (r *rig) self() claim.Holder {
	node, _ := r.State().Node(r.node)
	return node.Holder()
}

func (r *rig) claim() *claim.Claim {
	r.t.Helper()
	c, err := r.State().Find(ada)
	r.must(err)
	return c
}

func (r *rig) start() {
	node, err := r.State().FindNode(r.node)
	r.must(err)
	scratch := filepath.Join(r.root, "scratch")
	r.must(os.MkdirAll(scratch, 0o700))
	r.Manager, err = NewManager(Config{
		Repository: history.NewRepository(r.store, clusterKey, scratch), RemoteStore: func(region string) store.Store { return r.stores[region] },
		Cluster: r, Guard: r.leaseGuard, Region: node.Region, Store: r.store, Boot: "boot-" + strconv.Itoa(r.boot), Limits: DefaultLimits,
		Hosts: filepath.Join(r.root, "hosts"), Aside: filepath.Join(r.root, "aside"), Scratch: scratch,
		SureTime: time.Now, Spares: filepath.Join(r.root, "spares"), Owner: func(uint64) *history.Owner { return nil },
		Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(),
	})
	r.must(err)
}

// kill ends the daemon without saving or recording anything more.
func (r *rig) kill() {
	for _, d := range r.opened() {
		d.detach()
	}
	r.must(r.Close())
}

func (r *rig) restart() { r.kill(); r.start() }
func (r *rig) reboot()  { r.boot++; r.restart() }

// snapshot copies the host's folder, and returns the function that reboots on the copy.
func (r *rig) snapshot(withRaft bool) (rollBack func()) {
	r.quiet()
	kept, raft := filepath.Join(r.t.TempDir(), "copy"), r.State()
	r.must(os.MkdirAll(string(r.host), 0o700))
	r.must(exec.Command("cp", "-a", string(r.host), kept).Run())
	return func() {
		r.kill()
		r.must(errors.Join(os.RemoveAll(string(r.host)), os.Rename(kept, string(r.host))))
		if withRaft {
			r.state = raft
		}
		r.boot++
		r.start()
	}
}

// quiet waits until no history is being compacted.
func (r *rig) quiet() {
	r.Manager.mu.Lock()
	job := r.compactions[ada.Incarnation]
	r.Manager.mu.Unlock()
	if job != nil {
		<-job.done
	}
}

// keys lists the host's objects whose keys contain part.
func (r *rig) keys(part string) (keys []string) {
	for object, err := range r.store.Store.List(r.t.Context(), "hosts/", "") {
		r.must(err)
		if strings.Contains(object.Key, part) {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

func (r *rig) roundKey(round uint64) string {
	r.t.Helper()
	keys := r.keys(fmt.Sprintf("/%016x/rounds/%016x-", r.claim().Source.Epoch, round))
	equal(r.t, "objects of the round", len(keys), 1)
	return keys[0]
}

func (r *rig) lose(keys ...string) { r.must(r.store.Store.Delete(r.t.Context(), keys...)) }

func (r *rig) corrupt(key string) {
	r.must(r.store.Store.Put(r.t.Context(), key, []byte("this is not what was written")))
}

func (r *rig) aside() int {
	entries, _ := os.ReadDir(r.cfg.Aside)
	return len(entries)
}

func (r *rig) file(name string) string { return filepath.Join(r.host.Data(), name) }

func (r *rig) database() *sql.DB {
	db, err := sql.Open("sqlite", "file:"+r.file("notes.db")+"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	r.must(err)
	return db
}

func (r *rig) execute(statement string) {
	db := r.database()
	_, err := db.Exec(statement)
	r.must(errors.Join(err, db.Close()))
}

func (r *rig) seed() (history.Meta, error) {
	if r.sqlite {
		r.execute("CREATE TABLE notes (n)")
	}
	return history.Meta{Migrated: []string{"b1"}}, os.WriteFile(r.file("seed"), []byte("seed"), 0o600)
}

// jot writes the next note, and waits for nothing.
func (r *rig) jot() {
	r.written++
	r.must(os.WriteFile(r.file(fmt.Sprint("note-", r.written)), fmt.Append(nil, r.written), 0o600))
	if r.sqlite {
		r.execute(fmt.Sprintf("INSERT INTO notes VALUES (%d)", r.written))
	}
}

// hasNotes checks that the folder has the seed and exactly the first count notes.
func (r *rig) hasNotes(count int) {
	r.t.Helper()
	_, err := os.Stat(r.file("seed"))
	r.must(err)
	for n := 1; n <= max(count, r.written); n++ {
		text, _ := os.ReadFile(r.file(fmt.Sprint("note-", n)))
		equal(r.t, fmt.Sprint("the folder has note ", n), string(text) == strconv.Itoa(n), n <= count)
	}
	if r.sqlite {
		var rows int
		db := r.database()
		r.must(errors.Join(db.QueryRow("SELECT count(*) FROM notes").Scan(&rows), db.Close()))
		equal(r.t, "rows", rows, count)
	}
}
