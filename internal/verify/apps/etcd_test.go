//go:build full

package apps

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"

	"torpor/internal/verify/rig"
)

// keyspace is etcd, reached through its HTTP gateway.
type keyspace struct{ site }

func etcdBuild(t *testing.T, n *rig.Node) string {
	t.Helper()
	build := documentedBuild(t, n, "etcd")
	for _, program := range []string{"etcd", "etcdctl"} {
		rig.Mirror(t, rig.Tool(t, "etcd/bin/"+program), filepath.Join(build, program))
	}
	return build
}

func deployEtcd(t *testing.T, n *rig.Node, build string) keyspace {
	t.Helper()
	setAdminPassword(n, "etcd")
	return keyspace{deploy(t, n, build, "etcd.localhost")}
}

// call logs in each time, since etcd forgets its tokens when it stops. Any goroutine may call it.
func (k keyspace) call(path, body string) rig.Reply {
	reply := k.post("/v3/auth/authenticate", fmt.Sprintf(`{"name": "root", "password": %q}`, password))
	granted, ok := answeredWith[struct{ Token string }](reply, http.StatusOK)
	if !ok {
		return reply
	}
	k.header = http.Header{"Authorization": {granted.Token}}
	return k.post(path, body)
}

func (k keyspace) put(key, value string) rig.Reply {
	return k.call("/v3/kv/put", fmt.Sprintf(`{"key": %q, "value": %q}`, encode(key), encode(value)))
}

// value is empty for a key that etcd does not have.
func (k keyspace) value(key string) string {
	k.t.Helper()
	reply := k.call("/v3/kv/range", fmt.Sprintf(`{"key": %q}`, encode(key))).Is(k.t, http.StatusOK)
	found := rig.Decode[struct{ KVs []struct{ Value []byte } }](k.t, reply.Body).KVs
	if len(found) == 0 {
		return ""
	}
	return string(found[0].Value)
}

func TestEtcdRefusesStrangersAndDoesNotStartWithoutAPassword(t *testing.T) {
	t.Parallel()
	n := rig.Start(t, rig.Options{Binary: rig.Production(t)})
	build := etcdBuild(t, n)
	rig.Contains(t, n.Try("deploy", build, "--host", "etcd.localhost").Exits(t, 1).Text(), "set this secret")
	k := deployEtcd(t, n, build)
	k.put("key", "kept").Is(t, http.StatusOK)
	body := fmt.Sprintf(`{"key": %q, "TTL": 5, "revision": 1}`, encode("key"))
	for _, version := range []string{"/v3/", "/v3beta/"} {
		for _, route := range []string{"kv/put", "kv/range", "kv/deleterange", "auth/disable"} {
			rig.Contains(t, k.post(version+route, body).Is(t, http.StatusBadRequest).Body, "user name is empty")
		}
		for _, route := range []string{"kv/txn", "kv/txn:", "kv/compaction", "kv/lease/leases", "lease/grant", "maintenance/alarm", "cluster/member/list"} {
			k.post(version+route, body).Is(t, http.StatusNotFound)
		}
	}
	for _, path := range []string{"/debug/vars", "/metrics", "/config/local/log"} {
		k.get(path).Is(t, http.StatusNotFound)
	}
	rig.Equal(t, "the value", k.value("key"), "kept")
}

func TestTwoHostsOfEtcdRunSideBySideOnItsFixedPorts(t *testing.T) {
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		first := deployEtcd(t, n, etcdBuild(t, n))
		hosts := []keyspace{first, {first.sibling("etcd")}}
		for _, k := range hosts {
			k.put("owner", k.host).Is(t, http.StatusOK)
		}
		for _, k := range hosts {
			rig.Equal(t, "the state of "+k.host, n.Host(k.host).State, "awake")
		}
		for _, k := range hosts {
			k.evict()
			rig.Equal(t, "the owner", k.value("owner"), k.host)
		}
	})
}

func TestEtcdKeepsTenPutsWithoutItsLocalFolder(t *testing.T) {
	const puts = 10
	asRootAndUnprivileged(t, func(t *testing.T, n *rig.Node) {
		k := deployEtcd(t, n, etcdBuild(t, n))
		k.outlivesItsFolder(func(text string) {
			for i := range puts {
				k.put(fmt.Sprint(text, i), text).Is(t, http.StatusOK)
			}
		}, func(texts ...string) {
			for _, text := range texts {
				for i := range puts {
					key := fmt.Sprint(text, i)
					rig.Equal(t, "the value of "+key, k.value(key), text)
				}
			}
		})
	})
}
