package replica

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/zeebo/xxh3"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/claim"
	"torpor/internal/machine/disk"
	"torpor/internal/storage/blocks"
	"torpor/internal/storage/history"
	"torpor/messages/stored"
)

// ErrChanged says that a folder is not as its last clean stop left it.
var ErrChanged = errors.New("the folder is not as it was left")

var errNoState = fmt.Errorf("%w: its list of files is missing, damaged or out of date", ErrChanged)

// The state is what Close leaves on disk, so that a wake needs no call to the store. It is the
// length and the checksum of a stored.Copy, that message, and the files' block hashes, which a wake does not read.
const stateHeader = 16

func statePath(work string) string { return filepath.Join(work, "state") }

// storedBlocks is what the state has of a file's content.
type storedBlocks struct {
	offset, size int64
	sum          uint64
	// walPages are the pages that came from the WAL.
	walPages []uint32
}

var storedKinds = []history.Kind{stored.Kind_KIND_FILE: history.File, stored.Kind_KIND_FOLDER: history.Folder, stored.Kind_KIND_SYMLINK: history.Symlink}

func (r *Replica) saveState() error {
	old, _ := os.ReadFile(statePath(r.opts.Work)) // hashes that are lost only cost an upload
	s := &stored.Copy{Epoch: r.position.Epoch, Round: r.position.Round, HostUid: r.hostUID(), Meta: history.StoredMeta(r.Meta())}
	var hashes []byte
	for _, name := range slices.Sorted(maps.Keys(r.files)) {
		f := r.files[name]
		out := &stored.File{
			Path: []byte(name), Kind: stored.Kind(slices.Index(storedKinds, f.kind)), Mode: history.UnixMode(f.mode), Stamp: storedStamp(f.stamp),
			Size: uint64(f.size), Target: []byte(f.target), Database: f.database, WalMode: f.walMode, Owner: history.StoredOwner(f.owner),
			BlocksOffset: uint64(len(hashes)), BlocksSum: f.stored.sum, Xattrs: history.StoredXattrs(f.xattrs), Link: []byte(f.link),
		}
		if f.folded() {
			out.Wal = storedStamp(f.wal)
		}
		if f.hasCommits {
			out.WalPages = f.stored.walPages
		}
		if f.blocks != nil {
			hashes = f.blocks.Append(hashes)
			out.BlocksSum = xxh3.Hash(hashes[out.BlocksOffset:])
		} else if end := f.stored.offset + f.stored.size; end <= int64(len(old)) {
			hashes = append(hashes, old[f.stored.offset:end]...)
		}
		out.BlocksSize = uint64(len(hashes)) - out.BlocksOffset
		s.Files = append(s.Files, out)
	}
	body, err := proto.Marshal(s)
	if err != nil {
		return err
	}
	header := binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(len(body))), xxh3.Hash(body))
	err = disk.WriteFile(statePath(r.opts.Work), slices.Concat(header, body, hashes), 0o600)
	r.stateStale = err != nil
	return err
}

func (r *Replica) loadState(at claim.Position) error {
	s, hashesAt, err := readState(statePath(r.opts.Work))
	if errors.Is(err, fs.ErrNotExist) {
		return r.loadFirstFormat(at)
	}
	if err != nil || (claim.Position{Epoch: s.Epoch, Round: s.Round}) != at {
		return errNoState
	}
	r.position, r.meta = at, history.ReadMeta(s.Meta)
	for _, in := range s.Files {
		xattrs, err := history.ReadXattrs(in.Xattrs)
		if err != nil || int(in.Kind) >= len(storedKinds) {
			return errNoState
		}
		r.set(string(in.Path), &file{
			attributes: attributes{
				kind: storedKinds[in.Kind], mode: history.FileMode(in.Mode), stamp: readStamp(in.Stamp), target: string(in.Target),
				database: in.Database, walMode: in.WalMode, wal: readStamp(in.Wal), hasCommits: len(in.WalPages) > 0, owner: history.ReadOwner(in.Owner),
				xattrs: xattrs,
			},
			link:   string(in.Link),
			size:   int64(in.Size),
			stored: storedBlocks{offset: hashesAt + int64(in.BlocksOffset), size: int64(in.BlocksSize), sum: in.BlocksSum, walPages: in.WalPages},
		})
	}
	return r.resumeOwners(s.HostUid)
}

func readState(path string) (s *stored.Copy, hashesAt int64, err error) {
	source, err := os.Open(path)
	if err != nil {
		return nil, 0, err
	}
	defer func() { _ = source.Close() }()
	var header [stateHeader]byte
	if _, err := io.ReadFull(source, header[:]); err != nil {
		return nil, 0, err
	}
	body, err := io.ReadAll(io.LimitReader(source, int64(binary.BigEndian.Uint64(header[:]))))
	if err != nil || xxh3.Hash(body) != binary.BigEndian.Uint64(header[8:]) {
		return nil, 0, errNoState
	}
	s = &stored.Copy{}
	return s, stateHeader + int64(len(body)), proto.Unmarshal(body, s)
}

// loadBlocks reads the hashes of a file that is about to be compared. If they are damaged, all of the file is saved anew.
func (r *Replica) loadBlocks(f *file) {
	if f.blocks != nil {
		return
	}
	data := make([]byte, f.stored.size)
	source, err := os.Open(statePath(r.opts.Work))
	if err == nil {
		_, err = source.ReadAt(data, f.stored.offset)
		_ = source.Close() // it was only read
	}
	if err == nil && xxh3.Hash(data) == f.stored.sum {
		f.blocks, _ = blocks.Parse(data) // nil is handled below
	}
	if f.blocks == nil {
		f.blocks, f.size, f.patch = &blocks.Table{}, 0, newPatch("")
	}
}

func storedStamp(s disk.Stamp) *stored.Stamp {
	when := func(t unix.Timespec) *stored.Time { return &stored.Time{Seconds: t.Sec, Nanoseconds: uint32(t.Nsec)} }
	return &stored.Stamp{Size: uint64(s.Size), Modified: when(s.Modified), Changed: when(s.Changed), Inode: s.Inode}
}

func readStamp(s *stored.Stamp) disk.Stamp {
	when := func(t *stored.Time) unix.Timespec {
		return unix.Timespec{Sec: t.GetSeconds(), Nsec: int64(t.GetNanoseconds())}
	}
	return disk.Stamp{Size: int64(s.GetSize()), Modified: when(s.GetModified()), Changed: when(s.GetChanged()), Inode: s.GetInode()}
}
