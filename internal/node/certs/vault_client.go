package certs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"slices"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

const (
	// maxCalls keeps a flood of handshakes or false challenges from crowding hosts' data out of the store.
	maxCalls    = 16
	callTimeout = 5 * time.Second
	hostsFolder = "hosts/"
)

func hostKey(name string) string { return hostsFolder + name }

// issuerKey maps one of certmagic's keys to a store key, which allows fewer characters.
func issuerKey(key string) string { return "acme/" + digest(key) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// vaultClient is an edge's client of the Vault. It uses the folder of one authority.
type vaultClient struct {
	cluster      Cluster
	peers        *rpc.Exchange
	self, folder string
	calls        chan struct{}
}

func newVaultClient(cluster Cluster, peers *rpc.Exchange, self, directory string) *vaultClient {
	return &vaultClient{cluster: cluster, peers: peers, self: self, folder: digest(directory) + "/", calls: make(chan struct{}, maxCalls)}
}

func (s *vaultClient) get(ctx context.Context, key string) ([]byte, error) {
	answer, err := s.call(ctx, vaultAsk{Op: opGet, Key: key})
	if err == nil && answer.Missing {
		err = fs.ErrNotExist
	}
	return answer.Data, err
}

func (s *vaultClient) put(ctx context.Context, key string, data []byte) error {
	_, err := s.call(ctx, vaultAsk{Op: opPut, Key: key, Data: data})
	return err
}

func (s *vaultClient) delete(ctx context.Context, key string) error {
	_, err := s.call(ctx, vaultAsk{Op: opDelete, Key: key})
	return err
}

// call asks the region's store nodes in turn, this node first, and needs no leader.
// Every operation is safe to repeat on the next node.
func (s *vaultClient) call(ctx context.Context, ask vaultAsk) (answer vaultAnswer, err error) {
	select {
	case s.calls <- struct{}{}:
		defer func() { <-s.calls }()
	case <-ctx.Done():
		return answer, ctx.Err()
	}
	ask.Key = s.folder + ask.Key
	now := s.cluster.State()
	region := vaultRegion(now)
	nodes := now.StoreNodes(region)
	if i := slices.IndexFunc(nodes, func(n state.Node) bool { return n.ID == s.self && !n.Pulse.StoreDown }); i > 0 {
		nodes[0], nodes[i] = nodes[i], nodes[0]
	}
	var failures error
	for _, node := range nodes {
		asking, cancel := context.WithTimeout(ctx, callTimeout)
		answer, err = vaultCall.Call(asking, s.peers, node.ID, ask)
		cancel()
		if err == nil || ctx.Err() != nil {
			return answer, err
		}
		failures = errors.Join(failures, err)
	}
	return answer, cmp.Or(failures, fault.New(fault.Unavailable, "no control node or worker of region %s is up; see: torpor node list", region))
}

// vaultRegion is the first node's region for as long as that has members that can use its store.
func vaultRegion(now *state.State) (region string) {
	for node := range now.Nodes() {
		usesStore := node.Is(state.Control) || node.Is(state.Worker)
		if usesStore && node.Region == now.Meta().Home {
			return node.Region
		}
		if usesStore && (region == "" || node.Region < region) {
			region = node.Region
		}
	}
	return region
}
