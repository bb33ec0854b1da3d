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
	rig.Mirror(t, rig.Tool(t, "etcd/bin/etcd"), filepath.Join(build, "etcd"))
	return build
}

func deployEtcd(t *testing.T, n *rig.Node, build string) keyspace {
	t.Helper()
	return keyspace{deploy(t, n, build, "etcd.localhost")}
}

func (k keyspace) put(key, value string) rig.Reply {
	return k.post("/v3/kv/put", fmt.Sprintf(`{"key": %q, "value": %q}`, encode(key), encode(value)))
}

// value is empty for a key that etcd does not have.
func (k keyspace) value(key string) string {
	k.t.Helper()
	reply := k.post("/v3/kv/range", fmt.Sprintf(`{"key": %q}`, encode(key))).Is(k.t, http.StatusOK)
	found := rig.Decode[struct{ KVs []struct{ Value []byte } }](k.t, reply.Body).KVs
	if len(found) == 0 {
		return ""
	}
	return string(found[0].Value)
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
