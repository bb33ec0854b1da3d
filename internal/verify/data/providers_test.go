package data

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"torpor/internal/serve/wire"
	"torpor/internal/storage/store/storetest"
	"torpor/internal/verify/rig"
)

// startBehind is start with the store in a bucket that handler serves.
func startBehind(t *testing.T, handler http.HandlerFunc) *rig.Node {
	t.Helper()
	t.Parallel()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return rig.Start(t, rig.Options{Flags: []string{"--store", storetest.S3URL(server.URL)}, Env: new(storetest.FakeS3).Env()})
}

func TestPurgeLeavesNoVersionInAVersionedBucket(t *testing.T) {
	next, versions := storetest.VersionedS3Handler(t)
	s := deploy(t, startBehind(t, next.ServeHTTP), ledger(t))
	s.upload("photo", noise("photo", mib))
	folder := "hosts/" + s.n.Host(ada).Incarnation
	rig.Equal(t, "the bucket has the host", versions(folder) > 0, true)
	s.n.Run("host", "delete", ada, "--purge", "--yes")
	rig.Equal(t, "versions and delete markers left", versions(folder), 0)
}

func TestExpiredPointsLeaveNoVersionInAVersionedBucket(t *testing.T) {
	next, versions := storetest.VersionedS3Handler(t)
	s := deploy(t, startBehind(t, next.ServeHTTP), configured(ledger(t), "[data]", `retention = "2s"`))
	s.upload("film", noise("film", 2*mib))
	rig.Equal(t, "the bucket has the file's packs", versions("/packs/") > 0, true)
	s.fs("remove", "film", "")
	s.sleep()
	rig.Await(t, "the bucket to have no version of the file", func() bool {
		listing := httptest.NewRecorder()
		next.ServeHTTP(listing, httptest.NewRequest(http.MethodGet, "/"+storetest.Bucket+"?versions&prefix=cluster/hosts/", nil))
		return !largeVersion.MatchString(listing.Body.String()) && strings.Contains(listing.Body.String(), "<Size>")
	})
	s.lacksFile("film")
}

// largeVersion finds a megabyte or more in a listing.
var largeVersion = regexp.MustCompile(`<Size>\d{7}`)

func TestAWakeFromTheStoreWaitsOutThrottling(t *testing.T) {
	var refusals atomic.Int64
	next := storetest.S3Handler(t)
	s := deploy(t, startBehind(t, func(w http.ResponseWriter, r *http.Request) {
		download := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/packs/")
		if download && refusals.Add(-1) >= 0 {
			http.Error(w, "<Error><Code>SlowDown</Code></Error>", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(w, r)
	}), ledger(t))
	s.upload("photo", noise("photo", mib/2))
	s.evict()
	refusals.Store(5)
	s.hasFile("photo", noise("photo", mib/2))
	rig.Equal(t, "the wake met every refusal", refusals.Load() < 0, true)
}

func TestPurgeDoesNotSucceedWhileVersionsRemain(t *testing.T) {
	var allowed atomic.Bool
	next, versions := storetest.VersionedS3Handler(t)
	s := deploy(t, startBehind(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("versions") && !allowed.Load() {
			http.Error(w, "<Error><Code>AccessDenied</Code></Error>", http.StatusForbidden)
			return
		}
		if r.Method == http.MethodDelete {
			// Unlike S3, the test server makes no marker for a key that never existed.
			w.Header().Set("X-Amz-Delete-Marker", "true")
			w.WriteHeader(http.StatusNoContent)
			return
		}
		next.ServeHTTP(w, r)
	}), ledger(t))
	s.upload("note", "text")
	folder := "hosts/" + s.n.Host(ada).Incarnation
	purge := rig.Background(func() rig.Result { return s.n.Try("host", "delete", ada, "--purge", "--yes") })
	for _, advice := range []string{"remain; allow s3:ListBucketVersions", "add a lifecycle rule"} {
		rig.Await(t, advice+" in the log", func() bool { return strings.Contains(s.n.Log(), advice) })
	}
	operations := rig.JSON[[]wire.Operation](s.n, "op", "list")
	if len(operations) != 1 || operations[0].State != "running" {
		t.Fatalf("the purge is not running any more: %+v", operations)
	}
	allowed.Store(true)
	purge().Exits(t, 0)
	rig.Equal(t, "versions and delete markers left", versions(folder), 0)
}
