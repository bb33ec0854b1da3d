package build

import (
	"encoding/binary"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// keepSourceTimes keeps the time of each Python source whose compiled file is valid by that time.
// No other time is kept, so that a fresh checkout gives the same ID, and a stale compiled file stays stale.
func (l Listing) keepSourceTimes(dir string) error {
	for name, e := range l {
		if !e.isFile() || !strings.HasSuffix(name, ".pyc") {
			continue
		}
		source, where := l.resolve(sourceOf(name))
		if where != inside || !l[source].isFile() {
			continue
		}
		head, err := readStart(openFile, filepath.Join(dir, name), 12)
		if err != nil {
			return err
		}
		info, err := os.Lstat(filepath.Join(dir, source))
		if err != nil {
			return err
		}
		if seconds := info.ModTime().Unix(); slices.Contains(timesIn(head), uint32(seconds)) {
			timed := l[source]
			timed.Modified = time.Unix(seconds, 0)
			l[source] = timed
		}
	}
	return nil
}

func sourceOf(compiled string) string {
	folder, name := path.Split(compiled)
	if path.Base(folder) != "__pycache__" {
		return strings.TrimSuffix(compiled, "c")
	}
	module, _, _ := strings.Cut(name, ".")
	return path.Join(folder, "..", module+".py")
}

// timesIn returns the words of a compiled file's head that may be its source's time:
// the second until Python 3.6, and since then the third, after flags of zero.
func timesIn(head []byte) []uint32 {
	if len(head) < 12 || string(head[2:4]) != "\r\n" {
		return nil
	}
	second, third := binary.LittleEndian.Uint32(head[4:]), binary.LittleEndian.Uint32(head[8:])
	if second == 0 {
		return []uint32{third}
	}
	return []uint32{second}
}
