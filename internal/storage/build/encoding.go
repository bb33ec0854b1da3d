package build

import (
	"bufio"
	"crypto/sha256"
	"errors"
	"io"
	"path"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"torpor/internal/core/config"
	"torpor/internal/core/fault"
	"torpor/messages/stored"
)

const (
	// MaxSettings bounds an image's settings, which every node keeps in its copy of the cluster's state.
	MaxSettings = 256 << 10
	maxHead     = MaxSettings + 16<<10
	maxEntry    = 4 << 10
	// maxNames bounds all paths and targets together, which are kept in memory.
	maxNames = 256 << 20
)

var noContent = Content{Hash: sha256.Sum256(nil)}

// Encode writes the manifest as messages/stored/build.proto describes it.
func (m *Manifest) Encode(w io.Writer) error {
	head := &stored.BuildHead{
		App: m.App, Entries: uint32(len(m.Files)),
		NameOverride: m.Overrides.Name, ImageOverride: m.Overrides.Image, PortOverride: uint32(m.Overrides.Port),
	}
	if i := m.Image; i != nil {
		head.Image = &stored.BuildImage{
			Entries: uint32(len(i.Files)), Digest: i.Digest, Architecture: i.Architecture, Command: i.Command, Env: i.Env,
			WorkDir: i.WorkDir, User: i.User, StopSignal: i.StopSignal, Ports: i.Ports, Volumes: i.Volumes,
		}
	}
	buffered := bufio.NewWriterSize(w, copyBuffer)
	if _, err := protodelim.MarshalTo(buffered, head); err != nil {
		return err
	}
	for at, e := range m.all() {
		record := &stored.BuildEntry{
			Path: []byte(at.name), Kind: uint32(e.Kind), Target: []byte(e.Target), Size: e.Size,
			Mode: e.Mode, Uid: uint32(e.UID), Gid: uint32(e.GID),
		}
		if e.isFile() {
			record.Sha256 = e.Hash[:]
		}
		if !e.Modified.IsZero() {
			record.Modified, record.ModifiedNanos = new(e.Modified.Unix()), uint32(e.Modified.Nanosecond())
		}
		if _, err := protodelim.MarshalTo(buffered, record); err != nil {
			return err
		}
	}
	return buffered.Flush()
}

// DecodeManifest reads a manifest that anyone may have made. In the result every path is clean, relative
// and directly below a Folder, so that nothing can be written outside the build or through a link.
func DecodeManifest(r *bufio.Reader, limits Limits) (*Manifest, error) {
	var head stored.BuildHead
	if err := readMessage(r, &head, maxHead); err != nil {
		return nil, err
	}
	if int64(head.Entries)+int64(head.Image.GetEntries()) > int64(limits.Files) {
		return nil, limits.TooMany()
	}
	m := &Manifest{App: head.App, Overrides: config.Overrides{Name: head.NameOverride, Image: head.ImageOverride, Port: int(head.PortOverride)}}
	d := manifestDecoder{r: r, limits: limits}
	var err error
	m.Files, m.sorted[0], err = d.listing(head.Entries, false)
	if err != nil {
		return nil, err
	}
	if i := head.Image; i != nil {
		m.Image = &Image{Settings: Settings{
			Digest: i.Digest, Architecture: i.Architecture, Command: i.Command, Env: i.Env,
			WorkDir: i.WorkDir, User: i.User, StopSignal: i.StopSignal, Ports: i.Ports, Volumes: i.Volumes,
		}}
		m.Image.Files, m.sorted[1], err = d.listing(i.Entries, true)
		if err != nil {
			return nil, err
		}
	}
	return m, limits.checkConfig(m.Files)
}

func readMessage(r *bufio.Reader, message proto.Message, limit int64) error {
	err := protodelim.UnmarshalOptions{MaxSize: limit}.UnmarshalFrom(r, message)
	if err != nil {
		return unreadable(err)
	}
	if len(message.ProtoReflect().GetUnknown()) > 0 {
		return fault.New(fault.Conflict, "the build was made by a newer version of Torpor; upgrade this node")
	}
	return nil
}

// unreadable blames the upload for a failure to read it, unless the reader has given its own reason.
func unreadable(err error) error {
	switch {
	case fault.CodeOf(err) != fault.Internal:
		return err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return fault.New(fault.InvalidBuild, "the build was cut short; deploy again")
	}
	return fault.New(fault.InvalidBuild, "the build is damaged: %w", err)
}

type manifestDecoder struct {
	r      *bufio.Reader
	limits Limits
	// bytes is the size of all content so far, and names that of all paths and targets.
	bytes, names int64
}

// listing also returns the paths, which are in order.
func (d *manifestDecoder) listing(count uint32, inImage bool) (l Listing, paths []string, err error) {
	l, last := make(Listing, min(count, 1<<14)), ""
	var record stored.BuildEntry
	for range count {
		if err := readMessage(d.r, &record, maxEntry); err != nil {
			return nil, nil, err
		}
		name, e := string(record.Path), entryOf(&record)
		problem := l.problemOfPath(name, last)
		if problem == "" {
			problem = l.problemOfEntry(e, inImage)
		}
		if problem == "" && !inImage && name == ".git" {
			problem = "is never part of a build"
		}
		if problem != "" {
			return nil, nil, fault.New(fault.InvalidBuild, "the build is refused: %.120q %s", name, problem)
		}
		if e.Size > d.limits.Bytes-d.bytes {
			return nil, nil, d.limits.TooBig()
		}
		d.bytes += e.Size
		d.names += int64(len(name) + len(e.Target))
		if d.names > maxNames {
			return nil, nil, fault.New(fault.TooLarge, "the build's paths together are over the fixed limit of %d MiB; shorten them", maxNames>>20)
		}
		l[name], last = e, name
		paths = append(paths, name)
	}
	return l, paths, nil
}

func entryOf(record *stored.BuildEntry) Entry {
	e := Entry{Kind: Kind(record.Kind), Target: string(record.Target), Mode: record.Mode, UID: int(record.Uid), GID: int(record.Gid)}
	e.Size = record.Size
	copy(e.Hash[:], record.Sha256)
	if record.Modified != nil {
		e.Modified = time.Unix(*record.Modified, int64(record.ModifiedNanos%1e9))
	}
	return e
}

// problemOfPath says why name cannot come after the path last, or nothing if it can.
func (l Listing) problemOfPath(name, last string) string {
	parent, base := path.Split(name)
	switch {
	case len(name) > MaxPath, len(base) > MaxName:
		return "is too long a path; shorten it"
	case path.IsAbs(name), name == ".", config.Within(name, ".."):
		return "escapes its folder"
	case path.Clean(name) != name, strings.Contains(name, "\x00"):
		return "is not a clean path"
	case name <= last:
		return "appears twice, or out of order"
	case parent != "" && l[strings.TrimSuffix(parent, "/")].Kind != Folder:
		return "would be written through a symlink or a file"
	}
	return ""
}

func (l Listing) problemOfEntry(e Entry, inImage bool) string {
	isLink := e.Kind == Symlink || e.Kind == HardLink && inImage
	allowedMode := uint32(0o1777)
	if e.Kind == Folder {
		allowedMode = 0o7777
	}
	switch {
	case !e.isFile() && e.Kind != Folder && !isLink:
		return "is not a file, a folder or a symlink"
	case isLink != (e.Target != ""), len(e.Target) > MaxPath, strings.Contains(e.Target, "\x00"):
		return "has an empty, over-long or misplaced target"
	case e.Kind == HardLink && !l[e.Target].isFile():
		return "is a hard link to something that is not an earlier file of the image"
	case !e.isFile() && e.Content != Content{}, e.Size < 0, e.isFile() && e.Size == 0 && e.Content != noContent:
		return "has an impossible size or hash"
	case !inImage && (e.Mode != 0 || e.UID != 0 || e.GID != 0):
		return "has a mode or an owner, which only an image's files have"
	case e.Mode&^allowedMode != 0:
		return "has a mode that would let it run as another user"
	case uint(e.UID) >= config.ImageIDs, uint(e.GID) >= config.ImageIDs:
		return "has an owner past the ids that an image has"
	}
	return ""
}
