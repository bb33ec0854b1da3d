package storejobs

import (
	"context"
	"errors"
	"io"
	"iter"
	"strings"

	"torpor/internal/core/claim"
	"torpor/internal/core/fault"
	"torpor/internal/core/state"
	"torpor/internal/network/mesh"
	"torpor/internal/network/rpc"
	"torpor/internal/storage/catalog"
	"torpor/internal/storage/history"
	"torpor/internal/storage/ledger"
	"torpor/internal/storage/store"
	"torpor/internal/storage/timelinestore"
)

const (
	chunkSize = 4 << 20
	pageSize  = 1000

	opGet     = "get"
	opList    = "list"
	opFolders = "folders"
)

type storeRead struct {
	Op, Key, After string
	Offset, Length int64
}

type storeData struct {
	Data    []byte
	Missing bool
	Objects []store.Object
	Folders []string
}

var readCall = rpc.Declare[storeRead, storeData]("ReadStore", rpc.Members)

// mayRead lets another region's node read builds, usage, and the data and timeline of a host that is moving to it.
func mayRead(now *state.State, from mesh.Peer, key string) bool {
	node, _ := now.NodeByID(from.ID)
	if strings.HasPrefix(key, catalog.BuildsPrefix) || strings.HasPrefix(key, catalog.ContentsPrefix) || strings.HasPrefix(key, ledger.Prefix) {
		return node.KeepsData()
	}
	for c := range now.InTransition() {
		ofHost := strings.HasPrefix(key, history.Prefix(c.Incarnation)) || strings.HasPrefix(key, timelinestore.Prefix(c.Incarnation))
		if move, moving := c.Transition.(claim.Moving); moving && move.To == node.Holder() && ofHost {
			return true
		}
	}
	return false
}

func (s *Runner) serveRead(ctx context.Context, from mesh.Peer, read storeRead) (data storeData, err error) {
	if !mayRead(s.cfg.Cluster.State(), from, read.Key) {
		return data, fault.New(fault.Forbidden, "a node may read only builds, usage, and the data of a host that is moving to it")
	}
	switch read.Op {
	case opFolders:
		data.Folders, err = s.cfg.Store.Folders(ctx, read.Key)
	case opList:
		for object, failure := range s.cfg.Store.List(ctx, read.Key, read.After) {
			err = failure
			if err != nil || len(data.Objects) == pageSize {
				break
			}
			data.Objects = append(data.Objects, object)
		}
	case opGet:
		data.Data, err = store.Read(ctx, s.cfg.Store, read.Key, read.Offset, min(max(read.Length, 0), chunkSize))
	default:
		err = fault.New(fault.Conflict, "the node cannot %.20q its store; upgrade it", read.Op)
	}
	if errors.Is(err, store.ErrNotFound) {
		return storeData{Missing: true}, nil
	}
	return data, err
}

// RemoteStore returns another region's store, to be read through one of its nodes.
func (s *Runner) RemoteStore(region string) store.Store { return remoteStore{s, region} }

type remoteStore struct {
	*Runner
	region string
}

func (r remoteStore) read(ctx context.Context, read storeRead) (data storeData, err error) {
	err = r.inRegion(ctx, r.region, func(ctx context.Context, node state.Node) (err error) {
		data, err = readCall.Call(ctx, r.cfg.Peers, node.ID, read)
		return err
	})
	if err != nil {
		return data, fault.New(fault.Unavailable, "the store of region %s: %w", r.region, err)
	}
	if data.Missing {
		return data, store.ErrNotFound
	}
	return data, nil
}

var errReadOnly = errors.New("another region's store can only be read")

func (remoteStore) Put(context.Context, string, []byte) error   { return errReadOnly }
func (remoteStore) Delete(context.Context, ...string) error     { return errReadOnly }
func (remoteStore) Purge(context.Context, string) (bool, error) { return false, errReadOnly }
func (remoteStore) Close() error                                { return nil }

func (r remoteStore) Exists(ctx context.Context, keys ...string) ([]bool, error) {
	found := make([]bool, len(keys))
	for i, key := range keys {
		_, err := r.read(ctx, storeRead{Op: opGet, Key: key})
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return nil, err
		}
		found[i] = err == nil
	}
	return found, nil
}

func (r remoteStore) Folders(ctx context.Context, prefix string) ([]string, error) {
	data, err := r.read(ctx, storeRead{Op: opFolders, Key: prefix})
	return data.Folders, err
}

func (r remoteStore) List(ctx context.Context, prefix, after string) iter.Seq2[store.Object, error] {
	return func(yield func(store.Object, error) bool) {
		for more := true; more; {
			page, err := r.read(ctx, storeRead{Op: opList, Key: prefix, After: after})
			if err != nil {
				yield(store.Object{}, err)
				return
			}
			for _, object := range page.Objects {
				after = object.Key
				if !yield(object, nil) {
					return
				}
			}
			more = len(page.Objects) == pageSize
		}
	}
}

func (r remoteStore) Get(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body := &chunks{offset: offset, left: length, get: func(offset, length int64) ([]byte, error) {
		data, err := r.read(ctx, storeRead{Op: opGet, Key: key, Offset: offset, Length: length})
		return data.Data, err
	}}
	if length < 0 {
		body.left = 1 << 62
	}
	if err := body.next(); err != nil {
		return nil, err
	}
	return io.NopCloser(body), nil
}

// chunks reads an object one call at a time.
type chunks struct {
	get          func(offset, length int64) ([]byte, error)
	offset, left int64
	buffered     []byte
}

func (c *chunks) next() (err error) {
	asked := min(c.left, chunkSize)
	c.buffered, err = c.get(c.offset, asked)
	if err != nil {
		return err
	}
	c.offset, c.left = c.offset+asked, c.left-asked
	if int64(len(c.buffered)) < asked {
		c.left = 0
	}
	return nil
}

func (c *chunks) Read(p []byte) (int, error) {
	for len(c.buffered) == 0 {
		if c.left == 0 {
			return 0, io.EOF
		}
		if err := c.next(); err != nil {
			return 0, err
		}
	}
	n := copy(p, c.buffered)
	c.buffered = c.buffered[n:]
	return n, nil
}
