package hostdir

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"

	"torpor/internal/core/claim"
	"torpor/internal/core/lifecycle"
	"torpor/internal/machine/disk"
)

// Record is what the node has saved about a host's last wake. It names no pid,
// since a saved pid may be another process's by the time it is read.
type Record struct {
	// Sequence grows with each write, and is zero if the host never launched here.
	Sequence uint64 `json:"sequence"`
	// Boot identifies the kernel that ran the wake.
	Boot string `json:"boot"`
	// Proof is empty from before the wake starts anything until it is proven over.
	Proof lifecycle.Proof `json:"proof,omitempty"`
	// Position is the point that the data folder had at the stop, or during a
	// wake at its start. With the zero value the folder is not a copy of anything.
	Position claim.Position `json:"position,omitzero"`
	// Bytes is the size of the data at the stop, and Problems lists what is not saved.
	Bytes    int64    `json:"bytes,omitempty"`
	Problems []string `json:"problems,omitempty"`
}

// ErrDamaged says that nothing of a record can be read.
var ErrDamaged = errors.New("damaged")

// The file has two slots, written in turn and in place, so that a wake pays for
// one flush of one block and a torn write spares the other slot. A slot is a
// CRC-32 of its JSON, the JSON's length, and the JSON.
const (
	slotSize   = 4096
	slotHeader = 8
)

// Read returns the record. If there is no file, the host never launched here.
func (d Dir) Read() (Record, error) {
	path := d.join("record")
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Record{Proof: lifecycle.NeverLaunched}, nil
	}
	if err != nil {
		return Record{}, err
	}
	if len(data) != 2*slotSize {
		return Record{}, fmt.Errorf("%s is %w: it has %d bytes", path, ErrDamaged, len(data))
	}
	newest, firstOK := decodeSlot(data[:slotSize])
	second, secondOK := decodeSlot(data[slotSize:])
	if !firstOK && !secondOK {
		return Record{}, fmt.Errorf("%s is %w: neither copy has a correct checksum", path, ErrDamaged)
	}
	if second.Sequence > newest.Sequence {
		newest = second
	}
	if !firstOK || !secondOK {
		// The damaged slot may have been the newer, and may have recorded a wake.
		newest.Proof = ""
	}
	return newest, nil
}

// Write makes r durable as the next record, and advances its Sequence.
func (d Dir) Write(r *Record) error {
	next := *r
	next.Sequence++
	slot, err := encodeSlot(next)
	if err != nil {
		return err
	}
	if r.Sequence == 0 {
		err = d.create(&next, slot)
	} else {
		err = overwrite(d.join("record"), slot, int64(next.Sequence%2)*slotSize)
	}
	if err == nil {
		*r = next
	}
	return err
}

// create fills both slots, each with a sequence of its own parity, so that the
// write after damage to either one goes to the damaged one.
func (d Dir) create(r *Record, odd []byte) error {
	r.Sequence++
	even, err := encodeSlot(*r)
	if err != nil {
		return err
	}
	if err := disk.MkdirAll(string(d), 0o700); err != nil {
		return err
	}
	return disk.WriteFile(d.join("record"), append(even, odd...), 0o600)
}

func overwrite(path string, slot []byte, offset int64) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteAt(slot, offset)
	if err == nil {
		err = disk.SyncData(file)
	}
	return errors.Join(err, file.Close())
}

func encodeSlot(r Record) ([]byte, error) {
	text, err := json.Marshal(r)
	// The host's log has every problem, so the record may keep only the first.
	for err == nil && len(text) > slotSize-slotHeader && len(r.Problems) > 0 {
		r.Problems = r.Problems[:len(r.Problems)/2]
		text, err = json.Marshal(r)
	}
	if err != nil {
		return nil, err
	}
	if len(text) > slotSize-slotHeader {
		return nil, fmt.Errorf("a host record of %d bytes does not fit its slot", len(text))
	}
	slot := make([]byte, slotSize)
	binary.BigEndian.PutUint32(slot, crc32.ChecksumIEEE(text))
	binary.BigEndian.PutUint32(slot[4:], uint32(len(text)))
	copy(slot[slotHeader:], text)
	return slot, nil
}

func decodeSlot(slot []byte) (Record, bool) {
	length := binary.BigEndian.Uint32(slot[4:])
	if length > slotSize-slotHeader {
		return Record{}, false
	}
	text := slot[slotHeader:][:length]
	var r Record
	if crc32.ChecksumIEEE(text) != binary.BigEndian.Uint32(slot) || json.Unmarshal(text, &r) != nil {
		return Record{}, false
	}
	return r, true
}
