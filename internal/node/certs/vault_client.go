package certs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"torpor/internal/core/fault"
	"torpor/internal/core/issuance"
	"torpor/internal/core/state"
	"torpor/internal/network/rpc"
)

const (
	// maxCalls keeps a flood of handshakes or false challenges from crowding hosts' data out of the store.
	maxCalls    = 16
	callTimeout = 5 * time.Second
	// longTimeout is for the calls that read or write many objects.
	longTimeout = time.Minute

	hostsFolder     = "hosts/"
	wildcardsFolder = "wildcards/"
	failuresFolder  = "failures/"
	budgetKey       = "budget"
	dutyKey         = "renewer"
)

// errSharing is in the chain of an error that came from the store or the leader.
var errSharing = errors.New("share with the cluster")

func certificateKey(name string) string {
	if domain, ok := strings.CutPrefix(name, issuance.WildcardPrefix); ok {
		return wildcardsFolder + domain
	}
	return hostsFolder + name
}

func failureKey(name string) string { return failuresFolder + certificateKey(name) }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:16])
}

// vaultSender takes a call to a node that serves the Vault.
type vaultSender func(context.Context, vaultAsk) (vaultAnswer, error)

// vaultClient is an edge's client of the Vault. It uses the folder of one authority.
type vaultClient struct {
	send   vaultSender
	folder string
	calls  chan struct{}
}

func newVaultClient(send vaultSender, directory string) *vaultClient {
	return &vaultClient{send: send, folder: digest(directory) + "/", calls: make(chan struct{}, maxCalls)}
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

func (s *vaultClient) getJSON(ctx context.Context, key string, into any) error {
	data, err := s.get(ctx, key)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

func (s *vaultClient) putJSON(ctx context.Context, key string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return s.put(ctx, key, data)
}

// list returns the names in a folder.
func (s *vaultClient) list(ctx context.Context, folder string) (names []string, err error) {
	for after := ""; ; after = names[len(names)-1] {
		answer, err := s.call(ctx, vaultAsk{Op: opList, Key: folder, Data: []byte(after)})
		if err != nil {
			return nil, err
		}
		page := strings.Fields(string(answer.Data))
		names = append(names, page...)
		if len(page) < listPage {
			return names, nil
		}
	}
}

func (s *vaultClient) call(ctx context.Context, ask vaultAsk) (vaultAnswer, error) {
	leave, err := enter(ctx, s.calls)
	if err != nil {
		return vaultAnswer{}, err
	}
	defer leave()
	ask.Key = s.folder + ask.Key
	answer, err := s.send(ctx, ask)
	if err != nil {
		return answer, fmt.Errorf("%w: %w", errSharing, err)
	}
	return answer, nil
}

// sendToVault asks the region's store nodes in turn, this node first, and needs no leader.
// Every operation is safe to repeat on the next node.
func sendToVault(cluster Cluster, peers *rpc.Exchange, self string) vaultSender {
	return func(ctx context.Context, ask vaultAsk) (answer vaultAnswer, err error) {
		now := cluster.State()
		region := now.MainRegion()
		nodes := now.StoreNodes(region)
		if i := slices.IndexFunc(nodes, func(n state.Node) bool { return n.ID == self && !n.Pulse.StoreDown }); i > 0 {
			nodes[0], nodes[i] = nodes[i], nodes[0]
		}
		timeout := callTimeout
		if ask.Op == opFailures || ask.Op == opForgive {
			timeout = longTimeout
		}
		var failures error
		for _, node := range nodes {
			asking, cancel := context.WithTimeout(ctx, timeout)
			answer, err = vaultCall.Call(asking, peers, node.ID, ask)
			cancel()
			if err == nil || ctx.Err() != nil {
				return answer, err
			}
			failures = errors.Join(failures, err)
		}
		return answer, cmp.Or(failures, fault.New(fault.Unavailable, "no control node or worker of region %s is up; see: torpor node list", region))
	}
}
